"""The `[schedule]` table."""

from keepgain.study.base import Table


class Schedule(Table):
    pass
