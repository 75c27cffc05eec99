"""Step 8: tables, figures and widgets for the notebooks."""
