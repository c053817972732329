"""What a launch script runs on each machine. Standard library only, Python 3.8 and later."""
