"""The `[measure]` table of a case study."""

from typing import Literal, Self

from pydantic import Field, model_validator

from keepgain.study.base import Command, Duration, Names
from keepgain.study.command import Amount
from keepgain.study.measure import MeasureTable

GraderName = Literal["label", "exact", "text", "contains", "regex", "number", "json"]


class CaseTable(MeasureTable):
    """Labelled cases, graded one by one."""

    kind = "cases"

    cases: str
    """The case file: CSV, TSV, JSON Lines, JSON or a spreadsheet."""
    sheet: str | None = None
    """The sheet of a workbook, where several have the columns."""
    input: Names = Field(min_length=1)
    """The column that is sent to the model, or a list of them."""
    expected: str | None = None
    """The column with the right answer. A grader of your own may do without."""
    id: str | None = None
    """A column that names each case; by default a hash of its input."""
    group: str | None = None
    """A column that ties related cases, such as a customer. A group stays in one split, and counts once."""
    source: str | None = None
    """A column that names the record that a case came from. It ties cases as `group` does."""
    split: str | None = None
    """A column that puts a case in `development`, `validation` or `heldout`; `train` is either of the first two."""
    must_have: str | None = None
    """A yes/no column. No version is kept if one of these cases gets worse."""
    model: str | None = None
    """What answers: a `[models]` table, or `openai:<id>`, `anthropic:<id>` or `local:<hub id or folder>`."""
    command: Command | None = None
    """Answers in place of a model: it runs in the version under test, reads one input and prints the answer."""
    grader: GraderName = "label"
    """How an answer is compared with the expected one. `text` ignores case, spacing and closing punctuation."""
    tolerance: Amount | None = None
    """How far off a `number`, or a number in a `json` field, may be: `"1%"`, or a number."""
    grade_command: Command | None = None
    """Your own grader. It reads the case and the answer as JSON, and prints a score from 0 to 1, then feedback."""
    grade_function: str | None = Field(None, pattern=r"^.+\.py:\w+$")
    """Your own grader, as `grade.py:score`. It takes the case and the answer, and returns a score and feedback."""
    timeout: Duration = 120.0
    """The limit on one run of `command` or `grade_command`."""
    concurrency: int = Field(1, ge=1, le=256)
    """How many of `command` run at once, in one folder. A model has its own setting."""
    repeats: int = Field(1, ge=1, le=50)
    """Answers per case and version. More cases help more than more repeats."""
    max_chars: int | None = Field(None, ge=1)
    """The cap on the editable text; by default twice the baseline, and at least 6,000 characters more."""
    development: int | None = Field(None, ge=1)
    """How many cases, or groups, the proposer sees. By default the sizes follow the file and the budget."""
    validation: int | None = Field(None, ge=0)
    """How many decide keeps; with 0, the development cases do."""
    heldout: int | None = Field(None, ge=1)
    """How many confirm the gain."""

    @property
    def own_grader(self) -> bool:
        return bool(self.grade_command or self.grade_function)

    def main_command(self) -> Command | None:
        return self.command

    def commands(self) -> list[Command]:
        return [command for command in (self.command, self.grade_command) if command]

    def needs_sandbox(self) -> bool:
        return bool(self.commands())

    def roles(self) -> dict[str, str]:
        return {"target": self.model} if self.model else {}

    def pays_before_commands(self) -> bool:
        return bool(self.model and self.grade_command)

    def grading(self) -> str:
        return self.grader

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.model is None) == (self.command is None):
            raise ValueError('needs one thing that answers: either model = "openai:<id>" or a `command`')
        if self.grade_command and self.grade_function:
            raise ValueError("has both `grade_command` and `grade_function`. Keep one")
        if self.own_grader and self.grader != "label":
            raise ValueError("has both `grader` and a grader of your own. Keep one")
        if self.tolerance is not None and self.grader not in ("number", "json"):
            raise ValueError('has `tolerance`, which only grader = "number" and grader = "json" use')
        return self
