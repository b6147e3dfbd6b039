"""The `agent` proposer."""

from typing import Literal

from pydantic import Field

from keepgain.study.base import Duration, Table

AgentName = Literal["claude", "codex", "gemini", "opencode"]


class AgentProposer(Table):
    """A coding agent, with the login that you already have."""

    kind: Literal["agent"]
    agent: AgentName | None = None
    """Which one; by default the first of these that is on PATH."""
    model: str | None = None
    """The agent's own name for a model; by default the one that it is set to."""
    timeout: Duration = 1800.0
    """The limit on one agent run, its own retries included. An edit that it has made by then is measured."""
    usd: float | None = Field(None, gt=0)
    """What one agent run may cost; only claude holds itself to it, by default to a tenth of `budget.usd`."""
    args: list[str] = Field(default=[])
    """More arguments for the program, such as `["--effort", "high"]`."""
