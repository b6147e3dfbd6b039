"""Rendering past briefs with a version of the template, asking a model which experiment to run, and the keep rule."""

import posixpath
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from keepgain.errors import InputError
from keepgain.measures.cases.layout import TIE, Layout, matched, of_side, scores
from keepgain.measures.cases.parts import WHOLE, Attempt, CheckResult, Checks, Context, Grader, Question
from keepgain.measures.cases.rule import Effort, Rule, Steps
from keepgain.models import Request, connect, label_schema
from keepgain.presets.templates.benchmark import FEWEST_REPLAYS, TEMPLATE, TemplateTerms, probes, qualities
from keepgain.referee.cases import gain_interval
from keepgain.store.files import Json
from keepgain.store.records import Decision, Experiment, Sample, Verdict
from keepgain.store.state import RunState
from keepgain.study.templating import render
from keepgain.targets.model import ModelTarget
from keepgain.workspace.git import Repo

# The question is code, so that the template under test cannot reword it.
_SYSTEM = (
    "You run experiments that improve a project. Read the brief. Then, in place of proposing a change, say which of "
    "the two experiments that follow it is more likely to be kept."
)
ORDERS = 2
"""Each decision is asked with the kept hypothesis first and then second, so a taste for one place scores a half."""
CLEAR_LEAD = 2
"""Without a gain on the checklist, this many more replayed decisions must improve than worsen."""
FORM = "`<weakness>: <the change and its benefit>; harder to game because <reason>`"


class Briefs:
    """The frozen benchmark's briefs, as any commit's template renders them."""

    def __init__(self, repo: Repo, folder: str, decisions: Sequence[Json]) -> None:
        self.repo, self.folder = repo, folder
        self.decisions = {each["id"]: each for each in decisions}
        self.values = [*probes(decisions[0]["values"]), *(each["values"] for each in self.decisions.values())]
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

    def qualities(self, commit: str) -> dict[str, bool]:
        return qualities(self.probe(commit)[1])


class Reader(ModelTarget):
    """The model that reads a past brief, and chooses between the two experiments that came next."""

    def __init__(self, context: Context, model: str, briefs: Briefs) -> None:
        super().__init__(context, connect(context.site, model, "judge"))
        self._briefs = briefs

    def request(self, question: Question) -> Request:
        draw, job, decision = question.draw, question.job, self._briefs.decisions[question.case.id]
        brief = next(text for values, text in self._briefs.rendered(draw.commit) if values is decision["values"])
        options = {_kept_option(question): decision["kept"]}
        first, second = (options.get(letter, decision["dropped"]) for letter in "AB")
        text = f"{brief}\n## Which experiment?\nA: {first}\nB: {second}\n"
        key = f"replay/{job.stage}/{job.name}/{draw.side}/{draw.case}/{draw.repeat}"
        return Request(key, job.stage, _SYSTEM, text, label_schema(["A", "B"]), temperature=0.0, case=draw.case)


class ChoiceGrader(Grader):
    def grade(self, attempts: Sequence[Attempt]) -> list[Checks]:
        return [{WHOLE: CheckResult(float(each.text == _kept_option(each.question)))} for each in attempts]


def _kept_option(question: Question) -> str:
    """The letter of the experiment that was kept. It alternates from one repeat to the next."""
    return "AB"[question.draw.repeat % ORDERS]


class ReplayRule(Rule):
    """Keeps a brief that loses no quality of the checklist, and leads to better choices."""

    def __init__(self, state: RunState, experiment: Experiment, briefs: Briefs) -> None:
        super().__init__(state, experiment)
        self._briefs = briefs

    @staticmethod
    def effort(layout: Layout) -> Effort:
        answers = layout.deciding * layout.repeats * 2
        return Effort(len(answers), answers)

    def steps(self) -> Steps[Decision]:
        hypothesis, takes_back = self.experiment.hypothesis, self.experiment.wins_ties
        weakness = next(
            (name for name in self.state.read(TemplateTerms).weaknesses if name in hypothesis.lower()), None
        )
        argued = weakness and re.search(r"harder to game(?:\W+\w+){4}", hypothesis, re.IGNORECASE)
        if not argued and not takes_back:
            return Decision("invalid", f"its hypothesis must read {FORM}, with a weakness from the diagnosis")
        had, has = (self._briefs.qualities(commit) for commit in self.commits.values())
        if lost := [name for name in had if had[name] and not has[name]]:
            return Decision("discard", f"the brief loses {', '.join(lost)}, which no replay outweighs")
        before, after = replayed((yield from self.ask(self.draws(self.layout.deciding, "best", "candidate"))))
        counts, gained = summary(before, after), sum(has.values()) - sum(had.values())
        if len(before) < FEWEST_REPLAYS:
            return Decision("noise", f"only {len(before)} replayed decisions got usable answers")
        found = gain_interval([new - old for old, new in zip(before, after, strict=True)])
        lead = counts["positive"] - counts["negative"]
        keep = lead >= (0 if gained else CLEAR_LEAD)
        if self.state.terms.rule_version > 1:
            keep = (keep or takes_back) and found.mean > -TIE
        verdict: Verdict = "discard" if lead < 0 else "noise"
        return Decision(
            "keep" if keep else verdict,
            f"{gained} more of the checklist; of {len(before)} replayed decisions, "
            f"{counts['positive']} went better and {counts['negative']} worse",
            score=fmean(after),
            gain=found.mean,
            low=found.low,
            high=found.high,
            detail={"weakness": weakness},
        )


def replayed(samples: Sequence[Sample]) -> tuple[list[float], list[float]]:
    """Per decision, how often the best and the candidate led to the kept experiment, in answers that both have."""
    before, after = (scores(of_side(matched(samples), side)) for side in ("best", "candidate"))
    return list(before.values()), [after[case] for case in before]


def summary(before: Sequence[float], after: Sequence[float]) -> dict[str, int]:
    positive = sum(new > old for old, new in zip(before, after, strict=True))
    negative = sum(new < old for old, new in zip(before, after, strict=True))
    neutral = len(before) - positive - negative
    return {"sample_size": len(before), "positive": positive, "neutral": neutral, "negative": negative}
