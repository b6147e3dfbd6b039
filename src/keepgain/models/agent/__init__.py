"""Coding agent programs, as proposers and as models."""
