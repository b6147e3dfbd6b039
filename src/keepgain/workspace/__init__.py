"""Git, working copies, processes and the sandbox."""
