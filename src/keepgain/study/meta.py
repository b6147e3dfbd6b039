"""The `[measure]` table of a study of the proposer templates."""

from pydantic import Field

from keepgain.study.base import Names
from keepgain.study.measure import MeasureTable


class TemplatesTable(MeasureTable):
    """keepgain's own brief, measured by replaying the decisions of past runs."""

    kind = "templates"

    templates: str = Field(min_length=1)
    """The folder that holds the `brief.md.j2` to improve."""
    model: str = Field(min_length=1)
    """The model that reads each replayed brief: a `[models]` table or a short form. Use the one that proposes."""
    runs: Names = Field(default_factory=lambda: ["."])
    """Folders of studies whose finished runs are the evidence."""
    min_runs: int = Field(10, ge=2)
    """How many finished runs there must be. Half as many must have decided an experiment."""

    def roles(self) -> dict[str, str]:
        return {"judge": self.model}

    def main_model(self) -> str:
        return self.model
