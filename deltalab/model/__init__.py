"""What a model is, and its integer arithmetic."""
