"""Step 5: C as an ELF, run on a Cortex-M with its cycles counted."""
