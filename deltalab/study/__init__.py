"""Step 7: parity, measurements and verdicts."""
