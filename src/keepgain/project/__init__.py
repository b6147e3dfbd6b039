"""What can be found out about a code project from its files: its language, tests, build, sources and benchmarks."""
