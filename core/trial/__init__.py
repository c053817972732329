"""Live trials with real torch, in processes that can be killed."""
