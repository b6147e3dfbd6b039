"""The `[measure]` table of a case study."""

from keepgain.study.base import Table


class CaseMeasure(Table):
    cases: str
