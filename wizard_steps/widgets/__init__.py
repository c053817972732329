"""The widgets that steps share."""
