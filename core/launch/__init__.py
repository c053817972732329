"""The plan, and the scripts that carry it out."""
