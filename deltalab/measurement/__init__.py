"""A case, its emulated figures, and what they mean on a device."""
