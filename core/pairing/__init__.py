"""Finding the other machines, and talking to them in private."""
