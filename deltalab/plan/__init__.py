"""Which columns are computed when, and where they are kept."""
