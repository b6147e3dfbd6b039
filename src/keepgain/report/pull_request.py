"""The report as the body of a pull request."""

from keepgain.report import words
from keepgain.report.diffs import read_diffs
from keepgain.report.summary import details, harness
from keepgain.report.text import block, clipped, code, markdown, table
from keepgain.report.view import View
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.wording import plural
from keepgain.workspace.git import Repo

# GitHub refuses a body of more than 65,536 characters.
_DIFF_ROOM, _DETAILS_ROOM, _TABLE_ROOM, _NOTES_ROOM = 18_000, 8000, 11_000, 10_000


def pull_request(view: View, repo: Repo) -> str:
    state = view.state
    goal, notes = view.study.goal, words.cautions(state)
    dropped = [experiment for experiment in state.experiments if experiment.verdict not in ("keep", None)]
    facts = [
        f"- Measure: {code(clipped(harness(view), 300))}, {state.terms.direction} is better",
        f"- Search: {words.tally(state)}, by the {words.rule_of(state)} rule",
        f"- Cost: {markdown(words.cost_text(state, view.spend))}",
        f"- Run {code(state.id)}, from {code(state.baseline[:7])} to {code(state.best[:7])}"
        + (f" on {code(view.branch)}" if view.branch else ""),
    ]
    parts = [
        f"## {markdown(clipped(goal, 200))}" if goal else "",
        f"**{markdown(words.headline(state))}** {markdown(clipped(words.explanation(state), 1000))}",
        *_quoted(notes),
        "\n".join(facts),
    ]
    if extra := details(state):
        parts.append(block(extra[:_DETAILS_ROOM]))
    if state.kept:
        caution = "These gains are from the search, which flatters them. Only the result above is a claim."
        parts += ["### Kept changes", _table(state, state.kept), caution]
    if diff := read_diffs(repo, [(state.baseline, state.best)], _DIFF_ROOM).get(state.best):
        rest = f"\n\nShortened. See all of it with {code(diff.command)}." if diff.cut else ""
        parts.append(_folded("The diff", block(diff.text, "diff") + rest))
    if dropped:
        parts.append(_folded(f"Tried and dropped: {len(dropped)}", _table(state, dropped)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _quoted(notes: list[str]) -> list[str]:
    quotes: list[str] = []
    room = _NOTES_ROOM
    for note in notes:
        quote = f"> {markdown(clipped(note, 1500))}"
        if (room := room - len(quote)) < 0:
            return [*quotes, f"> And {plural(len(notes) - len(quotes), 'more note')}, which `keepgain report` shows."]
        quotes.append(quote)
    return quotes


def _table(state: RunState, experiments: list[Experiment]) -> str:
    rows, room = [], _TABLE_ROOM
    for experiment in experiments:
        gain = words.gain_of(experiment)
        texts = experiment.hypothesis, words.gain_text(state, gain), words.reason_of(experiment)
        row = [str(experiment.n), experiment.verdict or "", *(markdown(clipped(text, 140)) for text in texts)]
        room -= sum(map(len, row)) + 20
        if room < 0:
            break
        rows.append(row)
    more = ["", f"And {len(experiments) - len(rows)} more."] if len(rows) < len(experiments) else []
    return "\n".join([*table(("n", "Verdict", "Hypothesis", "Gain", "Reason"), rows), *more])


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
