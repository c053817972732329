"""From the text of logs and exceptions to their causes. All of it is pure."""
