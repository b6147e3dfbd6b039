"""The `search` proposer."""

from typing import Literal

from keepgain.study.base import Table


class SearchProposer(Table):
    kind: Literal["search"]
