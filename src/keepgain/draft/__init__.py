"""Has a benchmark written for a project that has none, and tests it."""
