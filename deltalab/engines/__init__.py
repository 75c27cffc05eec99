"""Step 6: the ways to turn a signal into decisions."""
