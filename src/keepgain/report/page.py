"""The report: one HTML file that needs no network, and no script to be read."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import median

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from keepgain.report import by_case, members, words
from keepgain.report.chart import chart
from keepgain.report.diffs import Diff, read_diffs
from keepgain.report.history import history
from keepgain.report.skill import summary as skill
from keepgain.report.text import clipped, printable
from keepgain.report.view import View
from keepgain.store.calls import read_calls
from keepgain.store.details import OutcomeDetail
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState
from keepgain.version import VERSION
from keepgain.wording import number, plural
from keepgain.workspace.git import Repo

# Characters for all experiments together, so that a long run still opens quickly.
_DIFF_ROOM, _LOG_ROOM = 4_000_000, 1_500_000
_FINAL_DIFF_ROOM = 300_000
_MOST_BUILT_AT_ONCE = 100
_MOST_MOVED, _MOST_LISTED = 300, 120


@dataclass(frozen=True)
class _Strip:
    """One side's samples, as dots on a line."""

    name: str
    side: str
    path: str
    middle: str
    listed: str


@dataclass(frozen=True)
class _Row:
    experiment: Experiment
    title: str
    score: str
    gain: str
    facts: str
    diff: Diff | None
    strips: list[_Strip]
    moved: list[by_case.Move]
    moved_total: int
    log: str


def page(view: View, repo: Repo, version: str = "") -> str:
    """Render the page. With a `version`, the page asks its server for a newer one every few seconds."""
    state = view.state
    grid, detail = by_case.CaseGrid(state), state.outcome.detail if state.outcome else {}
    counts = Counter(experiment.verdict for experiment in state.experiments)
    moved, matrices = by_case.confirmed_moves(detail, _MOST_MOVED), by_case.matrices(detail)
    fixed = sum(case["best"] > case["baseline"] for case in detail.get("moved") or [])
    total = len(detail.get("moved") or [])
    tone, standing = "blocked" if view.activity == "blocked" else "open", view.activity
    if state.outcome:
        tone = standing = state.outcome.verdict
    calls = read_calls(view.folder.calls(state.id)) if view.spend["uncertain"] else []
    script = _asset("page.js")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_as_text)
    return environment.from_string(_asset("page.html.j2")).render(
        view=view,
        state=state,
        words=words,
        version=version,
        keepgain=VERSION,
        goal=clipped(view.study.goal or view.place.folder.name, 200),
        tone=tone,
        standing="promoted" if view.decision == "promotion" else standing,
        counts={verdict: counts[verdict] for verdict in words.VERDICTS if counts[verdict]},
        charts=[Markup(chart(state, 920, 360)), Markup(chart(state, 350, 300))],
        final=read_diffs(repo, [(state.baseline, state.best)], _FINAL_DIFF_ROOM).get(state.best),
        confirmation=_strips(state, [s for samples in state.confirmation for s in samples], ("baseline", "best")),
        skill=skill.rows(state.outcome),
        members=members.members(state),
        member_columns=members.HEADER,
        secondary=_secondary(state, detail),
        moved=moved,
        moved_total=total,
        moved_title=f"On the {by_case.split_name(detail)} cases: {fixed:,} fixed, {total - fixed:,} broken",
        matrices=matrices,
        heat=grid.heat(),
        rows=_rows(view, repo, grid),
        deferred=len(state.experiments) > _MOST_BUILT_AT_ONCE,
        uncertain=[call for call in calls if call.uncertain][:_MOST_LISTED],
        history=history(view.folder),
        style=Markup(_asset("chart.css") + _asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _rows(view: View, repo: Repo, grid: by_case.CaseGrid) -> list[_Row]:
    state, count = view.state, len(view.state.experiments) or 1
    pairs = [(experiment.base, experiment.commit) for experiment in state.experiments if experiment.commit]
    diffs = read_diffs(repo, pairs, min(60_000, _DIFF_ROOM // count))
    rows = []
    for experiment in state.experiments:
        score, gain = words.score_of(experiment), words.gain_of(experiment)
        moved, moved_total = grid.moved(experiment.n, max(4, min(30, 3000 // count)))
        row = _Row(
            experiment=experiment,
            title=clipped(experiment.hypothesis, 200) or "no proposal",
            score="" if score is None else words.value_text(state, score),
            gain=words.gain_text(state, gain),
            facts=_facts(view, experiment),
            diff=diffs.get(experiment.commit or ""),
            strips=_strips(state, experiment.samples, ("best", "candidate")),
            moved=moved,
            moved_total=moved_total,
            log=_tail(view.folder.log(state.id, experiment.n), min(8000, _LOG_ROOM // count)),
        )
        rows.append(row)
    return rows


def _facts(view: View, experiment: Experiment) -> str:
    decision, official = experiment.decision, view.official(experiment.n)
    interval = words.interval_text(view.state, decision.low, decision.high) if decision else ""
    facts = [
        interval and f"roughly {interval}",
        plural(experiment.measurements, "measurement"),
        experiment.commit and f"commit {experiment.commit[:7]}, +{experiment.added} -{experiment.removed} lines",
        f"proposed by {experiment.proposer}",
        experiment.repairs and plural(experiment.repairs, "repair"),
        official is not None and f"official score {number(official, 6)}",
        words.ablation_text(view.state, experiment.n),
    ]
    return " · ".join(str(fact) for fact in facts if fact)


def _strips(state: RunState, samples: Sequence[Sample], names: tuple[str, str]) -> list[_Strip]:
    samples = [sample for sample in samples if sample.side != "baseline"]
    if not samples or any(sample.case for sample in samples):
        return []
    low, high = min(sample.value for sample in samples), max(sample.value for sample in samples)
    strips = []
    for name, side in zip(names, ("best", "candidate"), strict=True):
        if values := [sample.value for sample in samples if sample.side == side][:_MOST_LISTED]:
            places = (2 + 96 * (value - low) / (high - low) if high > low else 50 for value in values)
            path = "".join(f"M{x:.1f} {12 + 3 * ((index + 1) % 3 - 1)}h0" for index, x in enumerate(places))
            middle = f"median {words.value_text(state, median(values))}"
            strips.append(_Strip(name, side, path, middle, ", ".join(f"{value:.7g}" for value in values)))
    return strips


def _secondary(state: RunState, detail: OutcomeDetail) -> list[tuple[str, ...]]:
    """The other numbers of the confirmation: the baseline's, then the best's."""
    others = (item for item in (detail.get("secondary") or {}).items() if item[0] not in detail.get("members", {}))
    return [(name, *(members.with_unit(state, name, value) for value in pair)) for name, pair in others]


def _tail(path: Path, size: int) -> str:
    try:
        return path.read_bytes()[-size:].decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n").strip()
    except FileNotFoundError:
        return ""


def _as_text(value: object) -> object:
    """Remove the characters that would reorder or hide text, which escaping leaves."""
    return printable(value) if type(value) is str else value


def _asset(name: str) -> str:
    return (files("keepgain.report") / "assets" / name).read_text("utf-8")
