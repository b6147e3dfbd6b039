"""A coding agent as the proposer."""
