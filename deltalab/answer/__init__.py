"""The answer and its next steps, as text, HTML and JSON; and a checked export."""
