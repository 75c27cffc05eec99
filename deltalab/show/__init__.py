"""Step 8: tables, figures and controls."""
