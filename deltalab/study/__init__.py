"""Step 7: questions put to the engines: parity, cycles, RAM, energy."""
