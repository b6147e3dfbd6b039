"""The loop, its stops, executors, the brief, confirmation and promotion."""
