"""A model that edits one passage of a text."""
