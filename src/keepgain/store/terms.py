"""What a measure fixes before the first experiment: the ledger's `setup`, as typed records."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from keepgain.store.files import Json


@dataclass(frozen=True)
class Record:
    """A typed part of a stored object. Several records may share the object, each with its own keys."""

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        """Read the record's keys. One that an earlier release did not write takes its default."""
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})

    def stored(self) -> Json:
        return asdict(self)


@dataclass(frozen=True)
class Terms(Record):
    """What the engine and the views know of any measure."""

    rule: str = ""
    rule_version: int = 1
    """Rules are replayed by `verify` and `resume`, so a run keeps the behaviour of the version that it began with."""
    metric: str = "score"
    direction: str = "higher"
    unit: str = ""
    relative: bool = False
    """Gains are fractions of the baseline."""
    points: bool = False
    """Scores run from 0 to 1, and gains are shown in points."""
    min_gain: float | None = None
    score: float | None = None
    """The baseline's, where it is one number that is known before the search."""
    memory: Json = field(default_factory=dict)
    """The referee's first memory."""
    confirm_seconds: float = 0.0
    confirm_calls: int = 0
    confirm_usd: float | None = None
    """What the confirmation takes at most, which the engine holds back."""
    looks: list[Json] = field(default_factory=list)
    """The referee's `Look`s, at which the confirmation may end. With none, it is looked at once, when it is whole."""
    batch: int = 0
    first_batch: int = 1
    """How many candidates are proposed from one best and measured together: at most, and at first. 0: no batches."""
    reuses_answers: bool = False
    """The answers with which a candidate won its batch serve as the best's. Otherwise it answers afresh."""
    approved_by: str = ""
    """Who approved the run, if that was not the owner at the terminal."""
    archive: Json = field(default_factory=dict)
    """Fields of an archive record that the measure knows better than the archive can guess."""


@dataclass(frozen=True)
class CommandTerms(Terms):
    """What measuring a command's baseline settled. The run of another measure has the defaults."""

    calibration: Json | None = None
    """The referee's `Calibration`. None until the baseline is measured, which for a paid command is after the yes."""
    cheap: bool = False
    samples: list[Json] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    """The baseline's samples, and their values."""
    secondary: dict[str, float] = field(default_factory=dict)
    """The baseline's median of each secondary metric."""
    members: dict[str, float] = field(default_factory=dict)
    """The same for each member of a suite."""
    builds: Json = field(default_factory=dict)
    """The referee's `Builds`."""
    baseline_failures: int = 0
    units: dict[str, str] = field(default_factory=dict)
    """By recorded number; the main one's is under the empty name."""
    unit_seconds: float | None = None
    """The seconds in one `unit`, if the metric is a time."""
    seconds: float = 0.0
    """How long one measurement takes."""
    timeout: float | None = None
    confirm_timeout: float | None = None
    warm_up: list[str] = field(default_factory=list)
    """The stages in which each version is run once before it is measured."""
