"""Step 4: a plan as C."""
