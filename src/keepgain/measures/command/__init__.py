"""A command that prints a number."""

from keepgain.measures.command.measure import CommandMeasure

__all__ = ["CommandMeasure"]
