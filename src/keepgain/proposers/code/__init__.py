"""A model that edits files."""
