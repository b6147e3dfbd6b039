"""The kit: one generated instruction, screened on verified cases, as a preset of the engine."""

from keepgain.measures.kit.folder import check_line
from keepgain.measures.kit.measure import KitScreen, executed_line

__all__ = ["KitScreen", "check_line", "executed_line"]
