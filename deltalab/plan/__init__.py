"""Step 3: which columns are computed when, and where they are kept."""
