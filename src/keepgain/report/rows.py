"""Each experiment as the page shows it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from keepgain.engine.lessons import note_of
from keepgain.report import words
from keepgain.report.answers import CaseList, CaseLists
from keepgain.report.diffs import Diff, read_diffs
from keepgain.report.gains import fates
from keepgain.report.sources import Sources
from keepgain.report.text import clipped
from keepgain.report.view import View
from keepgain.store.near_misses import is_near_miss, made_from
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState
from keepgain.wording import number, percent, plural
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
class Line:
    """An experiment or a keep, in one line."""

    n: int
    """0 for a keep of an earlier run, which has no row to lead to."""
    number: str
    verdict: str
    """Or `open`, or `retest` for a trial of the best without one of its keeps."""
    title: str
    tags: list[tuple[str, str]]
    """Each with the name of its colour."""
    gain: str
    interval: str = ""
    is_gone: bool = False
    """It was kept, and has been taken back since."""


@dataclass(frozen=True)
class Row:
    experiment: Experiment
    line: Line
    notes: list[str]
    links: list[tuple[str, int]]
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
    diffs = read_diffs(view.state, repo, pairs, min(60_000, _DIFF_ROOM // shares))
    found, links, gone, sure = [], _links(state), fates(state), _probabilities(state)
    for experiment in state.experiments:
        row = Row(
            experiment=experiment,
            line=_line(state, experiment, gone.get(experiment.n, ""), sure.get(experiment.n, 0.0)),
            notes=_notes(state, experiment),
            links=links[experiment.n],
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
    includes_zero = decision.low <= 0 <= decision.high and decision.low < decision.high
    if includes_zero and _PLAINLY.match(reason) and "probability" not in decision.detail:
        return f"{reason.rstrip('.')}. Its interval includes zero, so that may be chance"
    return reason


def keeps(state: RunState, rows: Sequence[Row]) -> list[Line]:
    """The changes that the best holds, and then those that were kept and are gone from it."""
    lines = []
    for keep in state.keeps_in_best:
        if keep.run == state.id and keep.n:
            lines.append(rows[keep.n - 1].line)
            continue
        tags = [("flagged", "discard")] * bool(keep.flags) + [("dropped", "crash")] * (keep.key in state.dropped)
        whose = [(f"of run {keep.run}", "noise")] if keep.n and keep.run != state.search_id else []
        gain = words.gain_text(state, keep.gain)
        lines.append(Line(0, str(keep.n or ""), "keep", clipped(keep.hypothesis, 200), whose + tags, gain))
    listed = {line.n for line in lines}
    gone = [row.line for row in rows if row.line.verdict == "keep" and row.line.n not in listed]
    return lines + gone


def _line(state: RunState, experiment: Experiment, fate: str, sure: float) -> Line:
    decision = experiment.decision
    low, high = (decision.low, decision.high) if decision else (None, None)
    return Line(
        n=experiment.n,
        number=str(experiment.n),
        verdict="retest" if experiment.takes_back else experiment.verdict or "open",
        title=clipped(experiment.hypothesis, 200) or ("no proposal" if decision else "being proposed"),
        tags=_tags(experiment, sure) + [(fate, "crash")] * bool(fate),
        gain=words.gain_text(state, words.gain_of(experiment)),
        interval=words.range_text(state, decision).removesuffix(" points") if low != high else "",
        is_gone=bool(fate),
    )


def _tags(experiment: Experiment, sure: float) -> list[tuple[str, str]]:
    decision = experiment.decision
    if decision is None:
        return []
    detail, without = decision.detail, experiment.takes_back
    kept = decision.verdict == "keep"
    is_gain = kept and not (without or decision.simpler)
    tags = [
        (is_gain and sure, f"{percent(sure)} sure", "keep" if sure >= 0.9 else "noise"),
        (decision.simpler and not without, "simpler", "keep"),
        (without, f"takes {without} back" if kept else f"{without} stays", "discard" if kept else "keep"),
        (is_near_miss(experiment), "runner-up" if detail.get("runner_up") else "near miss", "near"),
        (detail.get("flag") or detail.get("cheats"), "flagged", "discard"),
        (detail.get("must_have") or detail.get("must_have_regressions"), "breaks a must-have", "crash"),
        (detail.get("limit"), "past a limit", "crash"),
        (experiment.turned_down, "turned down", "crash"),
    ]
    return [(text, tone) for applies, text, tone in tags if applies]


def _probabilities(state: RunState) -> dict[int, float]:
    """By experiment, the probability that it is a gain: after its second look, if it had one."""
    found = {}
    for experiment in state.experiments:
        detail = experiment.decision.detail if experiment.decision else {}
        if "held" in detail:
            found[experiment.takes_back or experiment.n] = detail["held"]
        elif "probability" in detail:
            found[experiment.n] = detail["probability"]
    return found


def _links(state: RunState) -> dict[int, list[tuple[str, int]]]:
    """By experiment, the others that it has to do with, each after the words that say how."""
    links: dict[int, list[tuple[str, int]]] = {experiment.n: [] for experiment in state.experiments}
    for experiment in state.experiments:
        for part in made_from(experiment):
            links[experiment.n].append(("Holds the change of", part))
            links[part].append(("Tried again in", experiment.n))
        if experiment.decision and (leader := experiment.decision.detail.get("outrun_by")):
            links[experiment.n].append(("Its batch was led by", leader))
        if without := experiment.takes_back:
            links[experiment.n].append(("The best without", without))
            links[without].append(("Taken back by" if experiment.verdict == "keep" else "Retested in", experiment.n))
    return links


def _notes(state: RunState, experiment: Experiment) -> list[str]:
    """The owner's reason for dropping it, and what its proposer learned."""
    key = f"{state.id}.{experiment.n}"
    dropped = f"Dropped by the owner: {state.dropped[key] or 'no reason given'}" if key in state.dropped else ""
    return [words.sentence(note[:2000]) for note in (dropped, note_of(experiment)) if note]


def _facts(view: View, experiment: Experiment) -> str:
    score, official = words.score_of(experiment), view.official(experiment.n)
    batch = view.state.batches.get(experiment.n)
    facts = [
        score is not None and f"scored {words.value_text(view.state, score)}",
        plural(experiment.measurements, "measurement"),
        batch and len(batch.members) > 1 and f"in a batch of {len(batch.members)}",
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
