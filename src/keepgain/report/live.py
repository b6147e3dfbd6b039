"""A run as it goes: a line per verdict, and on a terminal, a status line below them that stays up to date."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TextIO

from keepgain.engine.activity import freeze_time
from keepgain.measures.unscored import unscored_text
from keepgain.referee.bayes import SURE
from keepgain.report import words
from keepgain.report.text import clipped
from keepgain.store.files import Json, now
from keepgain.store.ledger import Listener
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.wording import duration, number, percent, plural, some

if TYPE_CHECKING:
    from rich.console import RenderableType

_SLOW = 10.0
"""If a measurement takes more seconds, a log gets a line for each pair of the confirmation, which would look hung."""
_COLOURS = {"keep": "bold green", "noise": "dim", "discard": "dim", "invalid": "yellow", "crash": "red"}


@contextmanager
def progress(stream: TextIO) -> Iterator[Listener]:
    if not stream.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda event, state: _print_plain(stream, event, state)
        return
    view = _Terminal(stream)
    try:
        yield view.on_event
    finally:
        view.live.stop()


def experiment_line(state: RunState, experiment: Experiment) -> str:
    shown = words.gain_text(state, words.gain_of(experiment))
    decision, verdict = experiment.decision, "retest" if experiment.looks_again else experiment.verdict or "open"
    line = f"{experiment.n:>4}  {verdict:<7} {shown:>8}  {clipped(experiment.hypothesis, 100)}"
    if removal := words.removal_text(state, experiment):
        line += f"  ({clipped(removal, 200)})"
    elif decision and (cheats := decision.detail.get("cheats")):
        line += f"  (flagged: {clipped('; '.join(flag.partition('. ')[0] for flag in cheats), 200)})"
    elif decision and (flag := decision.detail.get("flag")):
        line += f"  (flagged: {clipped(flag.partition('. ')[0], 200)})"
    elif decision and (limit := decision.detail.get("limit")):
        line += f"  ({clipped(limit, 200)})"
    elif _needs_reason(experiment):
        line += f"  ({clipped(words.reason_of(experiment), 140)})"
    elif experiment.unscored:
        line += f"  ({plural(len(experiment.unscored), 'answer')} not scored)"
    return f"{line}  ({sure})" if (sure := _sureness(experiment)) else line


def _needs_reason(experiment: Experiment) -> bool:
    """Whether the gain alone does not explain the verdict, as when a higher score broke a must-have."""
    decision = experiment.decision
    if experiment.verdict in ("invalid", "crash") or experiment.turned_down:
        return True
    if decision is None:
        return False
    if decision.verdict == "noise" and not experiment.looks_again:
        return (decision.low or 0) > 0
    return decision.simpler or (decision.verdict == "discard" and (decision.gain or 0) > 0)


def _sureness(experiment: Experiment) -> str:
    """How sure a doubtful keep is, or what a second look made of one."""
    if (decision := experiment.decision) is None:
        return ""
    if experiment.looks_again:
        fate = f"{experiment.takes_back} {'is taken back' if decision.verdict == 'keep' else 'stays'}"
        return f"{fate}: {percent(decision.detail['held'])} likely a gain" if "held" in decision.detail else fate
    return f"{percent(experiment.sureness)} sure" if experiment.sureness < SURE else ""


def seconds_left(state: RunState) -> float | None:
    """Until the outcome, at the pace so far; None where no limit and no pace tell."""
    moment = datetime.now(UTC)
    confirming = state.terms.confirm_seconds
    if state.plan is not None and not state.plan:
        return None
    if state.stop is not None:
        return confirming * (1 - len(state.confirmation) / len(state.plan)) if state.plan else confirming
    budget, spent = state.study["budget"], state.seconds(now())
    decided = len(state.experiments) - len(state.undecided)
    limits = []
    if budget.get("experiments"):
        if not decided:
            return None
        limits.append(spent / decided * (budget["experiments"] - decided) + confirming)
    if budget.get("minutes"):
        limits.append(60 * budget["minutes"] - spent)
    if freeze := freeze_time(state):
        limits.append((freeze - moment).total_seconds() + confirming)
    return max(0.0, min(limits)) if limits else None


def _line(event: Json, state: RunState) -> tuple[str, str] | None:
    """What to print of an event, and its colour."""
    match event:
        case {"event": "verdict", "stage": "ablation", "n": n}:
            return f"Without experiment {n}: {clipped(words.reason_of(state.ablations[n]), 140)}", ""
        case {"event": "verdict", "n": n}:
            return experiment_line(state, state.experiment(n)), _COLOURS[event["decision"]["verdict"]]
        case {"event": "samples", "stage": "best", "samples": samples, "unscored": [_, *_] as unscored}:
            return unscored_text(state.unscored[-len(unscored) :], len(samples) + len(unscored)), "yellow"
        case {"event": "crash", "n": n}:
            return f"{n:>4}  crashed, and goes back for repair", "dim"
        case {"event": "drop", "without": without}:
            names = some([key.removeprefix(f"{state.id}.") for key in without])
            return f"The best is now without experiment {names}, and the other keeps were replayed.", "yellow"
        case {"event": "retire", "proposer": name, "reason": reason}:
            return f"The proposer {clipped(name, 60)} is done: {clipped(reason, 200)}", "dim"
        case {"event": "confirm", "plan": plan} if plan:
            count = f"{'up to ' * (len(state.terms.looks) > 1)}{sum(map(len, plan)):,}"
            return f"Confirming the best against the baseline on {count} fresh measurements.", ""
        case {"event": "note", "note": {"kind": "official", "score": score}} if score is not None:
            return f"Official score: {number(score, 6)}", ""
    return None


def _print_plain(stream: TextIO, event: Json, state: RunState) -> None:
    if line := _line(event, state):
        print(line[0], file=stream, flush=True)
    elif event["event"] == "samples" and event["stage"] == "confirm" and state.read(CommandTerms).seconds > _SLOW:
        print(f"Pairs measured so far: {len(state.confirmation)}.", file=stream, flush=True)


def _may_ask(state: RunState) -> bool:
    """Whether a question may come in mid-run, which a line that redraws itself would wipe out."""
    study = state.study
    paid = study["measure"].get("usd") and not study["budget"].get("approve_paid")
    return bool(paid or study.get("official") or study["referee"].get("review"))


class _Terminal:
    def __init__(self, stream: TextIO) -> None:
        from rich.console import Console
        from rich.live import Live

        self._state: RunState | None = None
        self._console = Console(file=stream, highlight=False)
        # Drawing competes with the measurements for the processor, so it is rare.
        self.live = Live(console=self._console, get_renderable=self._draw, refresh_per_second=1, transient=True)

    def on_event(self, event: Json, state: RunState) -> None:
        from rich.text import Text

        self._state = state
        if state.outcome or state.blocked or _may_ask(state):
            self.live.stop()
        else:
            self.live.start(refresh=True)
        if line := _line(event, state):
            self._console.print(Text(*line), soft_wrap=True)
            if self.live.is_started:
                self.live.refresh()

    def _draw(self) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if (state := self._state) is None:
            return ""
        done, total, doing = activity(state)
        left = seconds_left(state)
        parts = [f"{done}/{total}" if total else str(done), f"{len(state.standing)} kept"]
        if (best := words.best_score(state)) is not None:
            parts.append(f"best so far {words.value_text(state, best)}")
        if left is not None:
            parts.append(f"about {duration(left)} left")
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(total or None, done, width=16), Text(", ".join(parts), no_wrap=True))
        return Group("", row, Text(doing, "dim", no_wrap=True, overflow="ellipsis"))


def activity(state: RunState) -> tuple[int, int, str]:
    """How many experiments or rounds of the confirmation are done, of how many, and what is going on."""
    if state.plan:
        return len(state.confirmation), len(state.plan), "confirming on fresh evidence"
    if state.plan is not None:  # a skill's cases are still answered with no skill
        return len(state.experiments), len(state.experiments), "finishing, with nothing to confirm"
    waiting = list(state.undecided.values())
    done, total = len(state.experiments) - len(waiting), state.study["budget"].get("experiments", 0)
    done = min(done, total or done)  # Second looks come after the budget.
    if not waiting:
        return done, total, "measuring the best"
    if len(racing := list(filter(state.is_in_batch, waiting))) > 1:
        taken = plural(sum(experiment.measurements for experiment in racing), "measurement")
        return done, total, f"a batch of experiments {some([str(each.n) for each in racing], 8)}: {taken}"
    first = next((each for each in waiting if each.commit is None), waiting[0]) if state.terms.batch else waiting[0]
    if first.commit is None or first.crash:
        return done, total, f"experiment {first.n}: proposing"
    taken = plural(first.measurements, "measurement")
    return done, total, f"experiment {first.n}, {taken}: {clipped(first.hypothesis, 200)}"
