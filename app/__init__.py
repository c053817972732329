"""The entry point, the terminal commands and the main window."""
