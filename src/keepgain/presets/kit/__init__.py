"""The kit: one generated instruction, screened on verified cases."""
