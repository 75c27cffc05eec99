"""Step 2: models and recordings come in, or are refused."""
