"""The wizard's steps, one file each, and the widgets that they share."""
