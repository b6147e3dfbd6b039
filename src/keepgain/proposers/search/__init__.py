"""The search over declared values."""
