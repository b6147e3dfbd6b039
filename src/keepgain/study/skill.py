"""The `[measure]` table of a skill study."""

from typing import Literal

from pydantic import Field

from keepgain.study.base import Duration, Names
from keepgain.study.cases import Share
from keepgain.study.measure import MeasureTable


class SkillTable(MeasureTable):
    """An agent skill, a prompt or a script, measured against a frozen test plan."""

    kind = "skill"
    version_acts = True
    exports = ("skill-run",)

    skill: str = Field(min_length=1)
    """The skill's folder, or a lone prompt or script."""
    plan: str = Field("keepgain.plan.json", min_length=1)
    """The test plan. `keepgain skill plan` writes it, and you may edit it between runs."""
    mode: Literal["auto", "instruction", "code", "hybrid"] = "auto"
    """Which parts are measured: the instructions, the scripts, or both. `auto` goes by the skill's files."""
    model: str | None = None
    """What follows the instructions: a `[models]` table or a short form. An agent gets the skill installed."""
    judge: str | None = None
    """The model that writes the plan and grades transcripts; by default `model`."""
    tools: Names = []
    """Programs and scripts whose `--help` may be run, to verify the commands and flags that the skill names."""
    links: bool = False
    """Request each link in the skill, to find the dead ones."""
    allow: Names = []
    """Texts that look like personal data or secrets and are meant to be there, such as a support address."""
    max_loss: Share = 0.2
    """A best that is only shorter is confirmed if a loss of more than this is ruled out: `0.2` is 20 points."""
    timeout: Duration = 60.0
    """The limit on one code test."""

    def roles(self) -> dict[str, str]:
        names = {"target": self.model, "judge": self.judge or self.model}
        return {role: name for role, name in names.items() if name}

    def subject(self) -> str:
        return self.skill

    def grading(self) -> str:
        return "judge"
