"""A file becomes a signal: it is opened as a sheet, given its meaning, and quantised."""
