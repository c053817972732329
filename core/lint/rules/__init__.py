"""Compares what the imagined ranks do, and names the mistakes."""
