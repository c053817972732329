"""The user's own job: watch, inspect, explain and lint."""
