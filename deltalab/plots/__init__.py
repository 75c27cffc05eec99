"""Figures, and the few widgets that move them."""
