"""Step 1: what a model is, and its integer arithmetic."""
