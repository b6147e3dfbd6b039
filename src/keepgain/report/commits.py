"""The message of a promoted commit: what it does, and the evidence for it."""

import textwrap
from collections.abc import Sequence

from keepgain.engine.replaying import subject
from keepgain.report import words
from keepgain.report.text import one_line
from keepgain.store.keeps import Keep
from keepgain.store.state import RunState
from keepgain.wording import plural, some

_WIDTH = 72


def commit_message(state: RunState, keeps: Sequence[Keep], *, group: Sequence[Keep] = (), alone: str = "") -> str:
    """For a commit that holds `keeps`. `group` is all that its branch holds, if that is only a part of the run's, and
    `alone` says what that branch gains by itself, if it was measured."""
    title = subject(keeps[0]) if len(keeps) == 1 else f"Promote {plural(len(keeps), 'kept change')}"
    paragraphs = [claim(state, group, alone)]
    for keep in keeps:
        which = "In the search" if len(keeps) == 1 else f"{words.sentence(keep.hypothesis)} In the search"
        paragraphs += [f"{which}, which flatters it: {keep.evidence.rstrip('.')}."] if keep.evidence else []
    if state.outcome:
        paragraphs += state.outcome.notes[:5]
    body = [textwrap.fill(one_line(text), _WIDTH, break_long_words=False) for text in paragraphs]
    trailers = [*(f"Keepgain-Experiment: {keep.key}" for keep in keeps), f"Keepgain-Run: {state.id}"]
    return "\n\n".join([one_line(title), *body, "\n".join(trailers)])


def claim(state: RunState, group: Sequence[Keep] = (), alone: str = "") -> str:
    """What the run's confirmation showed, and of which changes."""
    keeps, outcome = state.keeps_in_best, state.outcome
    text = f"{words.headline(state)} {words.explanation(state)}"
    if outcome is None or outcome.gain is None or len(keeps) < 2:
        return text
    names = some([keep.name(state.search_id) for keep in keeps], 20)
    text += f" That is the result of experiments {names} together"
    if alone:
        return f"{alone} Together with the other branches (experiments {names} in all): {words.headline(state)}"
    if group and len(group) < len(keeps):
        return f"{text}. This branch has only {len(group)} of them, and no gain was confirmed for it alone."
    return f"{text}, not of each alone."
