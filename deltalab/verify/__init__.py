"""Parity, the self-test, and an export that has passed its check."""
