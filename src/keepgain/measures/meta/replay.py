"""Rendering past briefs with a version of the template, and asking a model which experiment to run."""

import posixpath
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from keepgain.errors import InputError
from keepgain.measures.base import Job
from keepgain.measures.meta.benchmark import TEMPLATE, probes
from keepgain.models import Model, Request, label_schema
from keepgain.referee.cases import means
from keepgain.store.files import Json
from keepgain.store.records import Draw, Sample, Unscored
from keepgain.study.templating import render
from keepgain.workspace.git import Repo

# The question is code, so that the template under test cannot reword it.
_SYSTEM = (
    "You run experiments that improve a project. Read the brief. Then, in place of proposing a change, say which of "
    "the two experiments that follow it is more likely to be kept."
)
ORDERS = 2
"""Each decision is asked with the kept hypothesis first and then second, so a taste for one place scores a half."""


class Briefs:
    """The frozen benchmark's briefs, as any commit's template renders them."""

    def __init__(self, repo: Repo, folder: str, benchmark: Json) -> None:
        self.repo, self.folder = repo, folder
        self.decisions = {each["id"]: each for each in (*benchmark["replay"], *benchmark["heldout"])}
        self.values = [*probes(benchmark["replay"][0]["values"]), *(each["values"] for each in self.decisions.values())]
        self._rendered: dict[str, list[tuple[Json, str]]] = {}

    def rendered(self, commit: str) -> list[tuple[Json, str]]:
        """The probes, then the decisions."""
        if commit not in self._rendered:
            with tempfile.TemporaryDirectory(prefix="keepgain-templates-") as folder:
                for path in self.repo.files(commit):
                    if (posixpath.dirname(path) or ".") == self.folder and path.endswith(".j2"):
                        Path(folder, posixpath.basename(path)).write_bytes(self.repo.read(commit, path))
                try:
                    self._rendered[commit] = [(each, render(TEMPLATE, Path(folder), **each)) for each in self.values]
                except InputError as error:
                    raise InputError(str(error).replace(folder, self.folder)) from None
        return self._rendered[commit]

    def probe(self, commit: str) -> tuple[Json, str]:
        return self.rendered(commit)[0]

    def request(self, key: str, stage: str, draw: Draw) -> Request:
        decision = self.decisions[draw.case]
        brief = next(text for values, text in self.rendered(draw.commit) if values is decision["values"])
        options = (decision["kept"], decision["dropped"])
        first, second = reversed(options) if draw.repeat else options
        question = f"{brief}\n## Which experiment?\nA: {first}\nB: {second}\n"
        return Request(key, stage, _SYSTEM, question, label_schema(["A", "B"]), temperature=0.0, case=draw.case)


class ReplayBench:
    log = ""

    def __init__(self, briefs: Briefs, model: Model) -> None:
        self.briefs, self.model = briefs, model

    def vet(self, commit: str, *, keeping: bool) -> None:
        """The constitution is a guard, and has been applied."""

    def take(self, job: Job) -> list[Sample | Unscored]:
        keys = (f"replay/{job.stage}/{job.name}/{draw.side}/{draw.case}/{draw.repeat}" for draw in job.draws)
        requests = [self.briefs.request(key, job.stage, draw) for key, draw in zip(keys, job.draws, strict=True)]
        return [
            Sample(
                draw.side,
                draw.commit,
                float(answer.value["label"] == "AB"[draw.repeat]),
                case=draw.case,
                repeat=draw.repeat,
                detail={"receipt": answer.receipt},
            )
            if answer.ok
            else Unscored.of(draw, answer.cause or answer.status, answer.reason)
            for draw, answer in zip(job.draws, self.model.ask_all(requests), strict=True)
        ]

    def close(self) -> None:
        pass


def draws(decisions: Sequence[Json], best: str, candidate: str) -> list[Draw]:
    return [
        Draw(side, commit, case=each["id"], repeat=order)
        for each in decisions
        for order in range(ORDERS)
        for side, commit in (("best", best), ("candidate", candidate))
    ]


@dataclass(frozen=True)
class Replay:
    """Per decision, how often each version led to the kept experiment. Only answers that both versions have count."""

    before: list[float]
    after: list[float]

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Replay":
        best, candidate = (
            {(str(each.case), each.repeat): each.value for each in samples if each.side == side}
            for side in ("best", "candidate")
        )
        both = sorted(best.keys() & candidate.keys())
        return cls(*(list(means((key[0], side[key]) for key in both).values()) for side in (best, candidate)))

    @property
    def differences(self) -> list[float]:
        return [after - before for before, after in zip(self.before, self.after, strict=True)]

    @property
    def summary(self) -> dict[str, int]:
        positive, negative = (sum(sign * each > 0 for each in self.differences) for sign in (1, -1))
        size = len(self.before)
        return {"sample_size": size, "positive": positive, "neutral": size - positive - negative, "negative": negative}
