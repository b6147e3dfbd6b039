"""The `[brief]` table."""

from keepgain.study.base import Table


class Brief(Table):
    pass
