"""Improve a prompt, an agent skill or a codebase unattended, and confirm the gain on fresh evidence."""
