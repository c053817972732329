"""What each rank of a watched job records of itself. It runs in the training interpreter."""
