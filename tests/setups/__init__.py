"""Seeded set-ups: a network, some harmless habits, and up to three faults."""
