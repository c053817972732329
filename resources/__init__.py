"""Script templates, icons and log signatures."""
