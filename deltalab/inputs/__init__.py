"""Step 2: models and recordings, from files or from the builder."""
