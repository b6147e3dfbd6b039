"""The `[measure]` table that a kit folder stands for."""

from keepgain.study.base import Table


class KitMeasure(Table):
    kit: str
