"""The report as the body of a pull request."""

from collections.abc import Sequence
from dataclasses import dataclass

from keepgain.report import words
from keepgain.report.diffs import read_diffs
from keepgain.report.summary import details, harness, whole_cost
from keepgain.report.text import block, clipped, code, markdown, table
from keepgain.report.view import View
from keepgain.store.keeps import Keep
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.wording import plural
from keepgain.workspace.git import Repo

# GitHub refuses a body of more than 65,536 characters.
_DIFF_ROOM, _DETAILS_ROOM, _TABLE_ROOM, _NOTES_ROOM = 18_000, 8000, 11_000, 10_000

_Row = tuple[str, str, str, float | None, str]
"""An experiment's name, verdict, hypothesis, gain and reason."""


@dataclass(frozen=True)
class Part:
    """A branch that `promote` left, with some or all of the run's keeps."""

    keeps: Sequence[Keep]
    base: str
    tip: str
    branch: str
    alone: str = ""
    """What it gains without the run's other branches, as a sentence, if that was measured."""


def pull_request(view: View, repo: Repo, part: Part | None = None) -> str:
    state = view.state
    part = part or Part(state.keeps_in_best, state.baseline, state.best, view.branch)
    search = view.family.search
    goal, notes = view.study.goal, words.cautions(state)
    failed = [experiment for experiment in search.experiments if experiment.verdict not in ("keep", None)]
    if search is not state:
        notes = list(dict.fromkeys([*notes, *words.drops(search, state)]))
    facts = [
        f"- Measure: {code(clipped(harness(view), 300))}, {state.terms.direction} is better",
        f"- Search: {words.tally(search)}, by the {words.rule_of(search)} rule",
        f"- Cost: {markdown(whole_cost(view))}",
        f"- Run {code(state.id)}, from {code(part.base[:7])} to {code(part.tip[:7])}"
        + (f" on {code(part.branch)}" if part.branch else ""),
    ]
    result = f"**{markdown(words.headline(state))}** {markdown(clipped(words.explanation(state), 1000))}"
    if len(part.keeps) < len(state.keeps_in_best):
        whole = f"Together with the other {plural(len(state.keeps_in_best) - len(part.keeps), 'change')} of its run"
        own = markdown(part.alone) or "No gain was confirmed for this branch alone."
        result = f"**{own}** {whole}: {result.replace('**', '', 2)}"
    parts = [f"## {markdown(clipped(goal, 200))}" if goal else "", result, *_quoted(notes), "\n".join(facts)]
    if extra := details(state):
        parts.append(block(extra[:_DETAILS_ROOM]))
    if part.keeps:
        caution = "These gains are from the search, which flatters them. Only the result above is a claim."
        rows = [(keep.name(search.id), "keep", keep.hypothesis, keep.gain, keep.evidence) for keep in part.keeps]
        parts += ["### Kept changes", _table(state, rows), caution]
    if diff := read_diffs(state, repo, [(part.base, part.tip)], _DIFF_ROOM).get(part.tip):
        rest = f"\n\nShortened. See all of it with {code(diff.command)}." if diff.cut else ""
        parts.append(_folded("The diff", block(diff.text, "diff") + rest))
    if failed:
        parts.append(_folded(f"Tried and not kept: {len(failed)}", _table(search, list(map(_row, failed)))))
    return "\n\n".join(filter(None, parts)) + "\n"


def _row(experiment: Experiment) -> _Row:
    gain, reason = words.gain_of(experiment), words.reason_of(experiment)
    return str(experiment.n), experiment.verdict or "", experiment.hypothesis, gain, reason


def _quoted(notes: list[str]) -> list[str]:
    quotes: list[str] = []
    room = _NOTES_ROOM
    for note in notes:
        quote = f"> {markdown(clipped(note, 1500))}"
        if (room := room - len(quote)) < 0:
            return [*quotes, f"> And {plural(len(notes) - len(quotes), 'more note')}, which `keepgain report` shows."]
        quotes.append(quote)
    return quotes


def _table(state: RunState, experiments: list[_Row]) -> str:
    rows, room = [], _TABLE_ROOM
    for name, verdict, hypothesis, gain, reason in experiments:
        texts = hypothesis, words.gain_text(state, gain), reason
        row = [name, verdict, *(markdown(clipped(text, 140)) for text in texts)]
        room -= sum(map(len, row)) + 20
        if room < 0:
            break
        rows.append(row)
    more = ["", f"And {len(experiments) - len(rows)} more."] if len(rows) < len(experiments) else []
    return "\n".join([*table(("n", "Verdict", "Hypothesis", "Gain", "Reason"), rows), *more])


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
