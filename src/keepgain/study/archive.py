"""The `[archive]` table."""

from keepgain.study.base import Table


class Archive(Table):
    pass
