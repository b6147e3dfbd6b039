"""Each experiment as the page shows it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from keepgain.report import words
from keepgain.report.answers import CaseList, CaseLists
from keepgain.report.diffs import Diff, read_diffs
from keepgain.report.sources import Sources
from keepgain.report.text import clipped
from keepgain.report.view import View
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState
from keepgain.wording import number, plural
from keepgain.workspace.git import Repo

# For all experiments together, so that a long run still opens quickly: characters, and then cases.
_DIFF_ROOM, _LOG_ROOM, _CASE_ROOM = 4_000_000, 1_500_000, 2_000_000
_MOST_CASES = 1000
_MOST_VALUES = 120
_UNPROVEN = "not shown to be better"
_PLAINLY = re.compile(r"(?:[\d.,e+-]+%? )?(?:better|worse)\b")
"""The start of a reason that calls a change better or worse without reserve."""


@dataclass(frozen=True)
class Strip:
    """One side's samples, as dots on a line."""

    name: str
    side: str
    path: str
    middle: str
    listed: str


@dataclass(frozen=True)
class Row:
    experiment: Experiment
    title: str
    tags: list[tuple[str, str]]
    """Each with the verdict whose colour it takes."""
    gain: str
    interval: str
    reason: str
    facts: str
    diff: Diff | None
    strips: list[Strip]
    moved: CaseList | None
    log: str


def rows(view: View, repo: Repo, sources: Sources, lists: CaseLists) -> list[Row]:
    state = view.state
    # Each share of the room changes only when the run doubles, so a live page seldom changes what is being read.
    shares = 1 << max(0, len(state.experiments) - 1).bit_length()
    pairs = [(experiment.base, experiment.commit) for experiment in state.experiments if experiment.commit]
    diffs = read_diffs(repo, pairs, min(60_000, _DIFF_ROOM // shares))
    found = []
    for experiment in state.experiments:
        decision = experiment.decision
        low, high = (decision.low, decision.high) if decision else (None, None)
        row = Row(
            experiment=experiment,
            title=clipped(experiment.hypothesis, 200) or "no proposal",
            tags=_tags(experiment),
            gain=words.gain_text(state, words.gain_of(experiment)),
            interval=words.interval_text(state, low, high).removesuffix(" points") if low != high else "",
            reason=words.sentence(reason_text(experiment, sources)[:4000]),
            facts=_facts(view, experiment),
            diff=diffs.get(experiment.commit or ""),
            strips=strips(state, experiment.samples, ("best", "candidate")),
            moved=lists.moved_by(experiment.n, max(2, min(30, _MOST_CASES // shares)), _CASE_ROOM // shares),
            log=sources.log(experiment.n, min(8000, _LOG_ROOM // shares)),
        )
        found.append(row)
    return found


def reason_text(experiment: Experiment, sources: Sources) -> str:
    """The recorded reason, qualified where it says more or less than the interval beside it.

    A rule may decide by another test than that interval, and stored runs keep the words that they were given.
    """
    reason, decision = sources.reason(experiment) or words.reason_of(experiment), experiment.decision
    if decision is None or decision.low is None or decision.high is None:
        return reason
    if decision.low > 0 and reason.startswith(_UNPROVEN):
        return reason.replace(_UNPROVEN, "probably better, but short of the evidence that the rule asks of a keep", 1)
    if decision.low <= 0 <= decision.high and decision.low < decision.high and _PLAINLY.match(reason):
        return f"{reason.rstrip('.')}. Its interval includes zero, so that may be chance"
    return reason


def _tags(experiment: Experiment) -> list[tuple[str, str]]:
    decision = experiment.decision
    if decision is None:
        return []
    detail = decision.detail
    broke = detail.get("must_have") or detail.get("must_have_regressions")
    tags = [
        (decision.simpler, "simpler", "keep"),
        (detail.get("flag") or detail.get("cheats"), "flagged", "discard"),
        (broke, "breaks a must-have", "crash"),
        (detail.get("limit"), "past a limit", "crash"),
        (experiment.turned_down, "turned down", "crash"),
    ]
    return [(text, tone) for applies, text, tone in tags if applies]


def _facts(view: View, experiment: Experiment) -> str:
    score, official = words.score_of(experiment), view.official(experiment.n)
    facts = [
        score is not None and f"scored {words.value_text(view.state, score)}",
        plural(experiment.measurements, "measurement"),
        experiment.commit and f"commit {experiment.commit[:7]}, +{experiment.added} -{experiment.removed} lines",
        f"proposed by {experiment.proposer}",
        experiment.repairs and plural(experiment.repairs, "repair"),
        official is not None and f"official score {number(official, 6)}",
        words.ablation_text(view.state, experiment.n),
    ]
    return " · ".join(str(fact) for fact in facts if fact)


def strips(state: RunState, samples: Sequence[Sample], names: tuple[str, str]) -> list[Strip]:
    samples = [sample for sample in samples if sample.side != "baseline"]
    if not samples or any(sample.case for sample in samples):
        return []
    low, high = min(sample.value for sample in samples), max(sample.value for sample in samples)
    found = []
    for name, side in zip(names, ("best", "candidate"), strict=True):
        if values := [sample.value for sample in samples if sample.side == side]:
            shown = values[:_MOST_VALUES]
            places = (2 + 96 * (value - low) / (high - low) if high > low else 50 for value in shown)
            path = "".join(f"M{x:.1f} {12 + 3 * ((index + 1) % 3 - 1)}h0" for index, x in enumerate(places))
            middle = f"median {words.value_text(state, median(values))}"
            found.append(Strip(name, side, path, middle, ", ".join(f"{value:.7g}" for value in shown)))
    return found
