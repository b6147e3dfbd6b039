"""A command that prints a number."""
