"""A kept change as it travels: to another base, to a later run, and to the owner's branch."""

from dataclasses import dataclass, field, replace
from typing import Self

from keepgain.store.files import Json
from keepgain.store.records import Experiment


@dataclass(frozen=True)
class Keep:
    """The change from `parent` to `commit`, which experiment `n` of `run` made."""

    run: str
    n: int
    hypothesis: str
    parent: str
    commit: str
    evidence: str = ""
    """The referee's reason for keeping it."""
    gain: float | None = None
    flags: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)
    """Cases on which it failed a Must-Have that then did not recur. Every confirmation asks them again."""

    @classmethod
    def of(cls, run: str, kept: Experiment) -> Self:
        assert kept.commit and kept.decision
        decision, flag = kept.decision, kept.decision.detail.get("flag")
        flags = [*decision.detail.get("cheats", ()), *([flag] if flag else [])]
        evidence = decision.reason, decision.gain, flags, decision.detail.get("excused", [])
        return cls(run, kept.n, kept.hypothesis, kept.parent, kept.commit, *evidence)

    @property
    def key(self) -> str:
        """Its name in any run of the study."""
        return f"{self.run}.{self.n}"

    def name(self, in_run: str) -> str:
        """What the owner calls it while looking at that run."""
        return str(self.n) if self.run == in_run else self.key


@dataclass(frozen=True)
class LeftOut:
    """A keep that could not be replayed."""

    keep: Keep
    reason: str
    """As in "it conflicts in src/parse.py"."""

    @classmethod
    def parse(cls, stored: Json) -> Self:
        return cls(Keep(**stored["keep"]), stored["reason"])

    def in_words(self, in_run: str) -> str:
        return f"Experiment {self.keep.name(in_run)} ({self.keep.hypothesis}) is left out: {self.reason}."


@dataclass(frozen=True)
class Carried:
    """What a run takes over from an earlier one, replayed on its own baseline."""

    run: str = ""
    """The search that they come from."""
    keeps: list[Keep] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    confirms_only: bool = False
    """The run makes no search of its own."""
    only: list[str] = field(default_factory=list)
    """The names that `promote --only` was given."""
    failures: int = 0
    """How often a confirmation of that search's keeps has failed. Each failure raises the bar for the next."""

    @classmethod
    def parse(cls, stored: Json) -> Self:
        keeps = [Keep(**keep) for keep in stored.get("keeps", ())]
        left_out = [LeftOut.parse(each) for each in stored.get("left_out", ())]
        return replace(cls(**stored), keeps=keeps, left_out=left_out)
