"""Guards check a change before anything is spent on it."""
