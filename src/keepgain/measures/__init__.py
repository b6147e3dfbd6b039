"""Measures turn a version into samples."""
