"""Lessons across runs. They go into the brief, and never into a verdict."""

from keepgain.archive.export import record
from keepgain.archive.lookup import hints

__all__ = ["hints", "record"]
