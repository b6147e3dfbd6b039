"""The validated configuration."""
