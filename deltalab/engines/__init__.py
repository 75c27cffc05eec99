"""The ways to turn a signal into decisions."""
