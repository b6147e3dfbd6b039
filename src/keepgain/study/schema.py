"""The study: what to improve, and how to judge it."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from keepgain.study.archive import Archive
from keepgain.study.base import Command, Duration, Names, Table
from keepgain.study.brief import Brief
from keepgain.study.cases import CaseTable
from keepgain.study.command import Amount, CommandTable, Reading
from keepgain.study.kit import KitTable
from keepgain.study.measure import MeasureTable
from keepgain.study.meta import TemplatesTable
from keepgain.study.models import ModelTable
from keepgain.study.proposers import ModelProposer, ProposerTable
from keepgain.study.schedule import Schedule
from keepgain.study.skill import SkillTable


class CheckTable(Table):
    """A pass/fail condition that blocks a keep."""

    command: Command
    """Passes when it exits with 0."""
    timeout: Duration = 600.0
    """The limit on one run of it."""
    when: Literal["always", "keep"] = "always"
    """`keep` runs a slow check only on a candidate that is about to be kept."""
    same_output: bool = False
    """Its standard output must also equal the baseline's, with the same fresh `$KEEPGAIN_SEED`."""
    tolerance: Amount | None = None
    """How far a number in that output may lie from the baseline's: `"0.01%"`, or a number such as `1e-9`."""
    confirm_command: Command | None = None
    """Its output is compared as well in the confirmation, for inputs that the search never saw."""

    def commands(self, *, confirming: bool = True) -> list[Command]:
        return [self.command, self.confirm_command] if self.confirm_command and confirming else [self.command]

    @property
    def condition(self) -> str:
        """What it must do beyond exiting with 0, as words to put after its command."""
        if not self.same_output:
            return ""
        amount = f"{self.tolerance:g}" if isinstance(self.tolerance, float) else self.tolerance
        within = f", with numbers within {amount}" if amount else ""
        return f" (must print what the baseline prints, on fresh seeds{within})"

    @model_validator(mode="after")
    def _compares_output(self) -> Self:
        for key in ("tolerance", "confirm_command"):
            if getattr(self, key) is not None and not self.same_output:
                raise ValueError(f"has `{key}`, which is for comparing output. Add same_output = true, or remove it")
        return self


class Referee(Table):
    """How keeps are decided."""

    rule: Literal["auto", "bayes", "sequential", "thrifty", "exact", "margin", "single", "must-have"] = "auto"
    """`auto` picks from the baseline's noise and the cost of a measurement. `must-have` is for skills."""
    effort: float | None = Field(None, ge=6, le=1000)
    """Under `bayes`, the mean number of measurements that an experiment may take. By default from observed times."""
    simplicity: bool = True
    """Keep a change that removes code and is shown to be no worse."""
    review: bool = False
    """Advisory mode: every keep waits for `keepgain review`."""
    reviewer: str | None = None
    """A model or agent, such as `anthropic:<id>` or `agent:claude`, that reads each would-be keep and may block it."""
    ablate: bool = False
    """Before the confirmation, drop the kept changes that do not earn their place."""


def _moment(value: object) -> object:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError('must be a date and time, such as "2027-01-31T18:00"') from None
    return value.astimezone() if isinstance(value, datetime) else value


class Budget(Table):
    """When the run stops. Edits to this table apply to a running search, and to a `resume`."""

    experiments: Annotated[int, Field(ge=0), BeforeValidator(lambda n: 0 if n == "unlimited" else n)] = 50
    """The number of experiments; 0 or `"unlimited"` for no limit."""
    minutes: float | None = Field(None, gt=0)
    """The run's time, the confirmation's included."""
    deadline: Annotated[datetime, BeforeValidator(_moment)] | None = None
    """When the result is due; local time unless it has an offset. Experiments freeze some time before it."""
    plateau: int = Field(0, ge=0)
    """Stop after this many valid experiments without a keep; 0: never."""
    calls: int | None = Field(None, ge=0)
    """A hard ceiling on paid calls, over every role."""
    usd: float | None = Field(None, ge=0)
    """A hard ceiling on dollars, over every role."""
    uncertain: int = Field(0, ge=0)
    """How many calls of unknown outcome may be written off before the run blocks."""
    approve_paid: bool = False
    """The plan's yes covers paid commands up to `usd`. Otherwise each needs a yes of its own."""


class SandboxTable(Table):
    """What candidates, checks and proposers may touch."""

    mode: Literal["auto", "required", "off"] = "auto"
    """`auto` uses bubblewrap where it works; `required` refuses to run without it."""
    network: bool = False
    """Whether builds, measurements and checks may use the network. Proposers always may."""
    writable: Names = []
    """Folders outside the copy that stay writable, such as a compiler's cache."""
    readable: Names = []
    """Paths to show besides the system, the toolchains and the copy, such as a data set."""
    pass_env: Names = []
    """Variables that candidates get besides those of toolchains, and those that the commands name."""
    memory_mb: int | None = Field(None, gt=0)
    """A command whose processes together hold more than this is ended."""
    output_mb: int = Field(64, gt=0)
    """A command that prints more than this is ended."""


class Parallel(Table):
    """Several experiments at once."""

    workers: int = Field(1, ge=1, le=256)
    """Experiments in flight. Proposing overlaps with measuring."""
    slots: list[dict[str, str]] = []
    """One set of variables per measurement that may run at a time, such as `{ CUDA_VISIBLE_DEVICES = "0" }`."""
    share_machine: bool = False
    """Let every worker measure at once on one machine. Timings get noisier."""
    ray: str | None = None
    """The address of a Ray cluster to measure on, or `auto`."""
    ray_resources: dict[str, float] = {}
    """What one measurement takes of a Ray node, such as `{ GPU = 1 }`."""


class Official(Reading):
    """An outside grader, such as a competition's, that the local measure mirrors."""

    command: Command
    """Submits the version in its working folder, and prints the official score."""
    quota: int = Field(0, ge=0)
    """Submissions that the plan's yes covers, the calibration among them. Others each need a yes."""
    usd: float | None = Field(None, gt=0)
    """What one submission costs."""
    timeout: Duration = 3600.0
    """The limit on one submission."""


MEASURES = ("kit", "templates", "skill", "cases", "command")
"""The key that marks each kind of `[measure]`, in the order that they are looked for."""


def measure_kind(table: object) -> str:
    """Which table a `[measure]` is, by its keys."""
    if isinstance(table, MeasureTable):
        return table.kind
    keys = table if isinstance(table, dict) else {}
    return next((key for key in MEASURES if key in keys), "command")


_AnyMeasure = Annotated[
    Annotated[CommandTable, Tag("command")]
    | Annotated[CaseTable, Tag("cases")]
    | Annotated[SkillTable, Tag("skill")]
    | Annotated[TemplatesTable, Tag("templates")]
    | Annotated[KitTable, Tag("kit")],
    Discriminator(measure_kind),
]
_OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)


class Study(Table):
    """What to improve, and how to judge it."""

    version: Literal[1] = 1
    """The format of this file."""
    goal: str = ""
    """One sentence for the proposer."""
    editable: Names = Field(min_length=1)
    """What may change, as gitignore-style patterns. Every other file is frozen."""
    hidden: Names = []
    """Files that the measure needs and no proposer may see."""
    link: Names = []
    """Untracked files or folders, such as a data set, for every copy to read. Venvs and node_modules need no entry."""
    include: Names = []
    """Files or folders, such as a drafted benchmark, that join the baseline as they are, committed or not. Frozen."""
    constraints: Names = []
    """Rules for the proposer, in words. What must hold belongs in a check too."""
    branch: str = "autoresearch/{tag}"
    """The branch of kept changes. `{tag}` is the date, as `dec25`."""
    journal: Literal["results.tsv", "experiments.md"] | None = None
    """Keep `results.tsv` and `run.log`, or `skilleddocs/experiments.md`, up to date in your folder and out of git."""
    env: dict[str, str] = {}
    """Variables for every command. `{root}` stands for the root of its copy."""
    measure: _AnyMeasure
    checks: Annotated[list[CheckTable], _OneOrMany] = []
    referee: Referee = Field(default_factory=Referee)
    proposer: Annotated[list[ProposerTable], _OneOrMany] = []
    brief: Brief = Field(default_factory=Brief)
    models: dict[str, ModelTable] = {}
    budget: Budget = Field(default_factory=Budget)
    sandbox: SandboxTable = Field(default_factory=SandboxTable)
    parallel: Parallel = Field(default_factory=Parallel)
    official: Official | None = None
    archive: Archive = Field(default_factory=Archive)
    schedule: Schedule | None = None

    def writer(self, table: ModelProposer) -> str | None:
        """The model that writes this proposer's edits: its own, or else the measure's, or else the only table."""
        only = next(iter(self.models)) if len(self.models) == 1 else None
        return table.model or self.measure.main_model() or only
