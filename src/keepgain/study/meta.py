"""The `[measure]` table of a study of the proposer templates."""

from keepgain.study.base import Table


class MetaMeasure(Table):
    templates: str
