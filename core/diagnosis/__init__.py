"""Pure rules from evidence to findings, one file a subject."""
