"""The `agent` proposer."""

from typing import Literal

from keepgain.study.base import Table


class AgentProposer(Table):
    kind: Literal["agent"]
