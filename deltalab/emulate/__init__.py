"""C is compiled, run in Unicorn, and its cycles are counted."""
