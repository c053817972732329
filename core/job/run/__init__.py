"""One job on several machines. It belongs to them: unhang starts it, and reads their folders."""
