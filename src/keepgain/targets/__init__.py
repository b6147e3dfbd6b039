"""Targets: what answers a case under a version."""
