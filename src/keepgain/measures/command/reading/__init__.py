"""Reading a number from a command's output."""
