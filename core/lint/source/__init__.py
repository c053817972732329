"""Reads the files of a project, and finds those that a script imports."""
