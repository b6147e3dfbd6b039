"""A command that prints a number."""

from keepgain.measures.command.measure import CommandScore

__all__ = ["CommandScore"]
