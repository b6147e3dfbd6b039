"""The host's side of a field trial."""
