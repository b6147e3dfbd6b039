"""The `[models.<name>]` tables."""

from keepgain.study.base import Table


class ModelTable(Table):
    name: str
