"""The top of the page: where the run stands, how far it has got, and why it found no gain."""

import re
from collections import Counter
from dataclasses import dataclass

from keepgain.report import live, words
from keepgain.report.gains import Gains, fates
from keepgain.report.rows import reason_text
from keepgain.report.sources import Sources
from keepgain.report.text import clipped
from keepgain.report.view import View
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.wording import duration, plural

_STANDINGS = {"promotion": "promoted", "hold": "held"}


@dataclass(frozen=True)
class Finding:
    """A sentence that begins with a link to an experiment, if it has an `n`."""

    text: str
    n: int = 0


@dataclass(frozen=True)
class Progress:
    """Of a run that has no outcome yet."""

    title: str
    done: int
    total: int
    """0 where the budget names no number."""
    doing: str
    best: str
    left: str


@dataclass(frozen=True)
class Header:
    goal: str
    standing: str
    tone: str
    hold: str
    origin: str
    progress: Progress | None
    findings: list[Finding]


def header(view: View, sources: Sources) -> Header:
    state = view.state
    standing = _STANDINGS.get(view.decision or "") or (state.outcome.verdict if state.outcome else view.activity)
    if state.outcome and state.outcome.failed and not view.decision:
        standing = "failed"
    elif view.stopping and view.activity == "running":
        standing = "stopping"
    return Header(
        goal=clipped(view.study.goal or view.place.folder.name, 200),
        standing=standing,
        tone=standing if state.outcome or standing == "blocked" else "open",
        hold=_hold(state) if view.decision == "hold" else "",
        origin=_origin(state),
        progress=None if state.outcome else _progress(view),
        findings=_why_no_gain(state, sources),
    )


def _hold(state: RunState) -> str:
    note = state.noted("hold")[-1]
    why = f": {clipped(note['reason'], 2000)}" if note.get("reason") else ", with no reason given"
    return words.sentence(f"Held on {words.local_time(note['time'])}{why}")


def _origin(state: RunState) -> str:
    if not state.carried.confirms_only:
        return ""
    search, count = state.carried.run, plural(len(state.carried.keeps), "keep")
    return (
        f"This run only confirms {count} of run {search}, replayed on `{state.baseline[:7]}`. "
        f"For their search, see `keepgain report --run {search}`."
    )


def _progress(view: View) -> Progress:
    state, running = view.state, view.activity == "running"
    done, total, doing = live.activity(state)
    count = f"{done:,} of {total:,}" if total else f"{done:,}"
    title = f"{count} experiment{'s' * ((total or done) != 1)}"
    if state.plan:
        title = f"Confirming: {done:,} of {'up to ' * (len(state.terms.looks) > 1)}{plural(total, 'round')}"
    best = "nothing kept yet"
    if standing := state.standing:
        best = f"{words.gain_text(state, Gains(state).best)}, from {plural(len(standing), 'keep')}"
    left = live.seconds_left(state) if running else None
    return Progress(
        title=title,
        done=done,
        total=total,
        doing=words.sentence(doing) if running else "",
        best=best,
        left="" if not running else "not known yet" if left is None else f"about {_rounded(left)}",
    )


def _rounded(seconds: float) -> str:
    """An estimate is not good to the second."""
    return duration(60 * round(seconds / 60)).removesuffix(" 0 s") if seconds > 90 else duration(seconds)


def _why_no_gain(state: RunState, sources: Sources) -> list[Finding]:
    """What became of the experiments, unless a gain is confirmed or still may be."""
    if state.outcome.verdict == "confirmed" if state.outcome else state.standing:
        return []
    decided = [each for each in state.experiments if each.decision and not each.takes_back]
    gainers = [each for each in decided if each.verdict != "keep" and (words.gain_of(each) or 0) > 0]
    gainers.sort(key=lambda each: -(words.gain_of(each) or 0))
    findings = _failures(sources, decided)
    if state.standing and state.outcome:
        total = f"{words.gain_text(state, Gains(state).best)}, from {plural(len(state.standing), 'keep')}"
        fate = "That is no claim" if state.outcome.gain is None else "Fresh evidence did not confirm it"
        findings.append(Finding(f"The search saw {total}. {fate}."))
    elif gone := fates(state):
        findings += [Finding(f"was kept, and then {fate}.", n) for n, fate in list(gone.items())[:3]]
    refused = [each for each in gainers if each.verdict == "discard"]
    for experiment in refused[:2] or gainers[: not state.standing]:
        gain, reason = words.gain_text(state, words.gain_of(experiment)), reason_text(experiment, sources)
        reason = re.sub(r"(must-have.*? cases?): .*", r"\1", reason)  # The row itself has the cases.
        lead = f"gained {gain}, and was not kept" if refused else f"came closest, at {gain}"
        findings.append(Finding(f"{lead}. {words.sentence(clipped(reason, 300))}", experiment.n))
    if decided and not findings:
        findings.append(Finding(f"No experiment scored above the baseline. {words.tally(state)}."))
    return findings


def _failures(sources: Sources, decided: list[Experiment]) -> list[Finding]:
    """Says so if at least half of the experiments crashed or were invalid, and gives the commonest reason."""
    failed = [experiment for experiment in decided if experiment.verdict in ("crash", "invalid")]
    if not failed or 2 * len(failed) < len(decided):
        return []
    one = len(failed) == 1
    verbs = {"crash": "crashed", "invalid": "was invalid" if one else "were invalid"}
    what = " or ".join(verb for verdict, verb in verbs.items() if any(each.verdict == verdict for each in failed))
    who = f"{len(failed):,} of {len(decided):,} experiments"
    if len(failed) == len(decided):
        who = "The only experiment" if one else f"All {len(failed):,} experiments"
    reasons = {each.n: clipped(reason_text(each, sources), 300) for each in failed}
    reason, times = Counter(reasons.values()).most_common(1)[0]
    first = next(n for n in reasons if reasons[n] == reason)
    others = f"and {times - 1:,} more " if times > 1 else ""
    return [Finding(f"{who} {what}."), Finding(f"{others}failed like this: {words.sentence(reason)}", first)]
