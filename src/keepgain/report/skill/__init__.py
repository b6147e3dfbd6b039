"""The views of a skill's run."""
