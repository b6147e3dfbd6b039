"""Lessons across runs. They go into the brief, and never into a verdict."""

from keepgain.archive.export import record
from keepgain.archive.lookup import hints
from keepgain.archive.objections import lift_objections, record_objection

__all__ = ["hints", "lift_objections", "record", "record_objection"]
