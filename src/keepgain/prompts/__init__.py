"""Prompts where an app keeps them: strings in its files, their placeholders, and the request that they go into."""
