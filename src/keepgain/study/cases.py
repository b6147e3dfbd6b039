"""The `[measure]` table of a case study."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from keepgain.study.base import Command, Duration, Names, Regex
from keepgain.study.command import Amount
from keepgain.study.measure import MeasureTable

GraderName = Literal["label", "exact", "text", "contains", "regex", "number", "json", "tool", "rubric"]
_MAX_LOSS = 0.03


def _share(value: object) -> float:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d*\.?\d+)\s*(%|points?)\s*", value)):
        value = float(match[1]) / 100
    if isinstance(value, float) and 0 < value < 1:
        return value
    raise ValueError('must lie between 0 and 1, or be a percentage: 0.03 or "3%" is 3 points')


Share = Annotated[float, PlainValidator(_share, json_schema_input_type=str | float)]


def _column(value: object) -> object:
    return f"#{value}" if type(value) is int else value


def _columns(value: object) -> object:
    return [_column(each) for each in (value if isinstance(value, list) else [value])]


Column = Annotated[str, BeforeValidator(_column, json_schema_input_type=str | int)]
"""A column's name, or its position from 1, which is kept as "#1"."""
ColumnList = Annotated[list[str], BeforeValidator(_columns)]


class CaseTable(MeasureTable):
    """Labelled cases, graded one by one."""

    kind = "cases"

    cases: str
    """The case file: CSV, TSV, JSON Lines, JSON or a spreadsheet."""
    sheet: str | None = None
    """The sheet of a workbook, where several have the columns."""
    input: ColumnList = Field(min_length=1)
    """The column that is sent to the model, or a list of them. A number is a column's position, from 1."""
    expected: Column | None = None
    """The column with the right answer. A rubric, or a grader of your own, may do without."""
    id: Column | None = None
    """A column that names each case; by default a hash of its input."""
    group: Column | None = None
    """A column that ties related cases, such as a customer. A group stays in one split, and counts once."""
    source: Column | None = None
    """A column that names the record that a case came from. It ties cases as `group` does."""
    split: Column | None = None
    """A column that puts a case in `development`, `validation` or `heldout`; `train` is either of the first two."""
    must_have: Column | None = None
    """A yes/no column. No version is kept if one of these cases gets worse."""
    model: str | None = None
    """What answers: a `[models]` table, or `openai:<id>`, `anthropic:<id>` or `local:<hub id or folder>`."""
    command: Command | None = None
    """Your program: it runs in the version under test, reads one input and prints the answer. With `model` as well,
    its own calls go through keepgain to that model."""
    calls_per_case: int = Field(30, ge=1)
    """The most model calls that your program may make for one case. One more is a crash."""
    prompt: Names | None = Field(None, min_length=1)
    """The text to improve, or a list of them: a file, or a string or list of chat messages in one, as `app.py:SYSTEM`
    or `prompts.yaml:triage.system`. By default the editable file."""
    answer_schema: str | None = Field(None, alias="schema")
    """The answer's JSON schema: `schema.json`, `app.py:SCHEMA`, or `"labels"` for `{"label": ...}`. By default the one
    that the prompt's file passes with it."""
    tools: str | None = None
    """The tools that the model may call: `tools.json` or `app.py:TOOLS`. By default those that the prompt's file passes
    with it."""
    grader: GraderName = "label"
    """How an answer is compared with the expected one. `text` ignores case, spacing and closing punctuation.
    With a rubric the default is `rubric`: it alone decides, and `expected` is only shown to the judge."""
    extract: bool | Regex = False
    """Grade only the final answer (`#### 18`, `\\boxed{18}`, `Answer: B`) of the reply and of the expected text, so
    that the model may reason first. Or a pattern, whose first group in its last match is the answer."""
    rubric: Names = []
    """Checks on every answer: sentences for the judge, or tests such as `"icontains: refund"`. A line that begins
    with `must-have:` may not get worse."""
    rubric_column: ColumnList = []
    """A column with more such lines for its own case, or a list of columns."""
    judge: str | None = None
    """The model that grades a rubric's sentences; by default `model`."""
    judge_labels: str | None = None
    """A file of answers that you have passed or failed. The run reports how well the judge agrees."""
    metric: Literal["accuracy", "macro_f1", "balanced_accuracy"] = "accuracy"
    """The score of a version. For skewed labels use `macro_f1`: it and `balanced_accuracy` weigh every label alike."""
    tolerance: Amount | None = None
    """How far off a `number`, or a number in a `json` field, may be: `"1%"`, or a number."""
    grade_command: Command | None = None
    """Your own grader. It reads the case and the answer as JSON, and prints a score from 0 to 1, then feedback."""
    grade_function: str | None = Field(None, pattern=r"^.+\.py:\w+$")
    """Your own grader, as `grade.py:score`. It takes the case and the answer, and returns a score and feedback."""
    objective: Literal["score", "cost"] = "score"
    """`cost` seeks the cheapest version that is shown to lose at most `max_loss` of the score."""
    max_loss: Share = _MAX_LOSS
    """How much of the score a cheaper version may lose: `0.03` or `"3%"` is 3 points."""
    cheaper: Names = []
    """Other models for `objective = "cost"` to try. A lower `effort` of each is tried too; name one that is not, as
    `target#none`."""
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
    heldout: int | None = Field(None, ge=0)
    """How many may confirm the gain; with 0, the run only searches."""
    batch: int | None = Field(None, ge=1)
    """How many candidates are proposed from one best and compared; by default up to 6, as the budget allows."""

    @property
    def own_grader(self) -> bool:
        return bool(self.grade_command or self.grade_function)

    @property
    def has_rubric(self) -> bool:
        return bool(self.rubric or self.rubric_column)

    def preset(self) -> str:
        return "cheaper" if self.objective == "cost" else self.kind

    def main_command(self) -> Command | None:
        return self.command

    def commands(self) -> list[Command]:
        return [command for command in (self.command, self.grade_command) if command]

    def edits_text_only(self) -> bool:
        return bool(self.prompt or not self.command)

    def needs_sandbox(self) -> bool:
        return bool(self.commands())

    def roles(self) -> dict[str, str]:
        others = {f"cheaper target {name}": name for name in self.cheaper}
        targets = {"target": self.model, **others} if self.model else {}
        judge = self.judge or (self.model if self.has_rubric else None)
        return targets | ({"judge": judge} if judge else {})

    def pays_before_commands(self) -> bool:
        return bool(self.model and self.commands())

    def grading(self) -> str:
        return "judge" if self.has_rubric and self.judge else self.grader

    @model_validator(mode="before")
    @classmethod
    def _rubric_decides(cls, keys: object) -> object:
        if isinstance(keys, dict) and (keys.get("rubric") or keys.get("rubric_column")):
            return {"grader": "rubric"} | keys
        return keys

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.command and (self.answer_schema or self.tools):
            raise ValueError("has `schema` or `tools` beside a `command`, which sends its own. Remove that key")
        if self.grade_command and self.grade_function:
            raise ValueError("has both `grade_command` and `grade_function`. Keep one")
        if self.own_grader and self.grader not in ("label", "rubric"):
            raise ValueError("has both `grader` and a grader of your own. Keep one")
        if self.objective == "cost" and self.model is None:
            raise ValueError('has objective = "cost", which counts the calls to a model. Add `model`')
        if self.objective == "cost" and self.batch:
            raise ValueError('has `batch`, but with objective = "cost" candidates are judged one by one. Remove it')
        if self.objective != "cost" and (self.cheaper or self.max_loss != _MAX_LOSS):
            raise ValueError('has `cheaper` or `max_loss`, which only a study of cost uses. Add objective = "cost"')
        if self.metric != "accuracy" and (self.own_grader or self.has_rubric or self.grader != "label"):
            raise ValueError(f'has metric = "{self.metric}", which counts labels. It takes grader = "label" alone')
        if self.tolerance is not None and self.grader not in ("number", "json", "tool"):
            raise ValueError("has `tolerance`, which only the graders `number`, `json` and `tool` use")
        if not self.has_rubric and (
            self.judge_labels or self.grader == "rubric" or (self.judge and not self.own_grader)
        ):
            raise ValueError('has nothing to judge by. Add rubric = ["It names the order number."]')
        if self.extract and (self.own_grader or self.grader in ("rubric", "tool")):
            raise ValueError("has `extract`, which needs a `grader` that compares text, such as `label` or `number`")
        return self
