"""Numbers and verdicts in words, the same in every view."""

import math
import re
from collections import Counter
from datetime import datetime
from statistics import median

from keepgain.measures.cases import layout
from keepgain.report.text import one_line
from keepgain.store.files import Json
from keepgain.store.keeps import Keep
from keepgain.store.records import Decision, Experiment, Sample, Verdict
from keepgain.store.state import RunState
from keepgain.store.terms import CommandTerms
from keepgain.wording import dollars, duration, number, plural, some

VERDICTS: dict[Verdict, str] = {
    "keep": "kept",
    "noise": "noise",
    "discard": "discarded",
    "invalid": "invalid",
    "crash": "crashed",
}
SCORE_NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "balanced_accuracy": "Balanced accuracy"}


def local_time(moment: str | datetime) -> str:
    return f"{(datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone():%Y-%m-%d %H:%M}"


def metric_name(state: RunState) -> str:
    return one_line(state.terms.metric)


def value_text(state: RunState, value: float | None) -> str:
    """A score, with enough digits to show a gain of `min_gain`."""
    if value is None:
        return "not measured"
    if state.terms.points:
        return f"{100 * value:.1f}%"
    step = state.terms.min_gain
    if step is None and (calibration := state.setup.get("calibration")):  # any gain counts, so the noise decides
        step = calibration["min_gain"]
    share = (step if state.terms.relative else step / abs(value or 1)) if isinstance(step, float) else 0
    digits = min(9, max(4, 2 - math.floor(math.log10(share)))) if share > 0 else 6
    return _with_unit(state, number(value, digits))


def gain_text(state: RunState, gain: float | None) -> str:
    """A gain with its sign and unit, positive when better. Empty for None."""
    if gain is None:
        return ""
    sign = "+" if gain > 0 else ""
    if state.terms.points:
        return f"{sign}{number(100 * gain, 3)} points"
    if state.terms.relative:
        return f"{sign}{number(100 * gain, 3 if abs(gain) >= 0.01 else 2)}%"
    return _with_unit(state, sign + number(gain, 3))


def interval_text(state: RunState, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return ""
    return f"{gain_text(state, low).removesuffix(' points')} to {gain_text(state, high)}"


def range_text(state: RunState, decision: Decision | None) -> str:
    """An experiment's interval. One that holds both a gain and a loss of over 100% says nothing, and is not shown."""
    if decision is None or decision.low is None or decision.high is None:
        return ""
    if state.terms.relative and decision.low <= -1 and decision.high > 0:
        return "too noisy for a range"
    return interval_text(state, decision.low, decision.high)


def tally(state: RunState) -> str:
    """The verdicts counted, as in `12 experiments: 3 kept, 9 noise`."""
    if state.carried.confirms_only:
        return f"none; {plural(len(state.carried.keeps), 'keep')} of run {state.search_id}"
    looks = [experiment for experiment in state.experiments if experiment.looks_again]
    counts = Counter(experiment.verdict for experiment in state.experiments if not experiment.looks_again)
    parts = [f"{counts[verdict]} {word}" for verdict, word in VERDICTS.items() if verdict in counts]
    if state.replayed_out:
        parts.append(f"{plural(len(state.replayed_out), 'keep')} taken out again")
    if None in counts:
        parts.append(f"{counts[None]} undecided")
    text = plural(counts.total(), "experiment") + (": " + ", ".join(parts) if parts else "")
    taken_back = sum(look.verdict == "keep" for look in looks)
    return f"{text}; {plural(len(looks), 'second look')} took back {taken_back or 'none'}" if looks else text


def headline(state: RunState) -> str:
    """What the run may claim. It rests on the confirmation alone: scores from the search are biased upward."""
    outcome = state.outcome
    if outcome is None:
        return "No result yet: nothing is claimed before the confirmation."
    if outcome.failed:
        return "Failed: nothing could be measured."
    if outcome.verdict == "unchanged":
        return f"No gain: {'every keep was taken back' if _is_all_taken_back(state) else 'no change was kept'}."
    if outcome.gain is None or outcome.low is None:
        return "Confirmed." if outcome.verdict == "confirmed" else "No confirmed gain."
    gain, interval = gain_text(state, outcome.gain), interval_text(state, outcome.low, outcome.high)
    if outcome.verdict == "confirmed":
        caveat = f", but {one_line(outcome.detail['caveat'])}" if "caveat" in outcome.detail else ""
        if state.has_dropped_keep:
            caveat += ", with a change that was dropped since"
        if shorter := outcome.detail.get("shorter"):
            saved = 1 - shorter["after"] / shorter["before"]
            return f"Confirmed: {saved:.0%} shorter, and no loss is shown ({gain}, 95% interval {interval}){caveat}."
        return f"Confirmed gain: {gain} (95% interval {interval}){caveat}."
    return f"No confirmed gain (measured {gain}, 95% interval {interval})."


def _is_all_taken_back(state: RunState) -> bool:
    return bool(state.kept) and not state.keeps_in_best


def before_and_after(state: RunState) -> str:
    outcome = state.outcome
    if outcome is None or outcome.baseline is None or outcome.best is None or outcome.verdict == "unchanged":
        return ""
    name = metric_name(state)
    if "cheaper" in outcome.detail:
        return f"Cost went from {number(outcome.baseline, 3)} to {number(outcome.best, 3)} {state.terms.unit}"
    if state.terms.points:
        name = SCORE_NAMES.get(name, name.capitalize())
    elif name.startswith("geometric mean"):  # other names are the owner's own, and keep their case
        name = f"The {name}"
    return f"{name} went from {value_text(state, outcome.baseline)} to {value_text(state, outcome.best)}"


def stop_text(state: RunState) -> str:
    return one_line(state.stop_detail) or state.stop or ""


def cost_text(state: RunState, spend: Json, until: str | None = None) -> str:
    taken = sum(trial.measurements for trial in (*state.experiments, *state.ablations.values()))
    taken += sum(map(len, [*state.confirmation, *state.follow_up]))
    taken += sum(sample.side != "candidate" for samples in state.of_best.values() for sample in samples)
    # A command's baseline is measured before the run begins, unless it is paid for.
    of_baseline = [Sample(**sample) for sample in state.read(CommandTerms).samples]
    taken += sum(sample not in state.of_best.get(state.origin, []) for sample in of_baseline)
    unrecorded = " (not counting profiles, retries or crash tests)" if of_baseline else ""
    return f"{duration(state.seconds(until))}, {plural(taken, 'measurement')}{unrecorded}, {spend_text(spend)}"


def spend_text(spend: Json) -> str:
    if not spend["calls"]:
        return "no paid calls"
    price = "of unknown price" if spend["usd"] is None else f"for {dollars(spend['usd'])}"
    unsure = f" ({spend['uncertain']} with an unknown outcome)" if spend["uncertain"] else ""
    text = f"{plural(spend['calls'], 'call')} {price}{unsure}"
    if failed := spend.get("failed"):
        text += f"; that counts {plural(failed, 'provider error')} at the worst case"
    if missing := spend.get("missing"):
        text += f"; the receipts of {plural(missing, 'call')} are missing or damaged"
    return text


def sentence(text: str) -> str:
    """The text with a capital and a full stop. A name at its start, such as `put_ms` or `app.py`, keeps its case."""
    line = one_line(text)
    if not re.match(r"\w+[./]\w|[^\W_]*[_\d]", line):
        line = line[:1].upper() + line[1:]
    return line + ("" if line.endswith((".", "!", "?")) or not line else ".")


def baseline_score(state: RunState) -> float | None:
    """The score of the version from which the search began. A run without a search has only its confirmation's."""
    if state.carried.confirms_only:
        return state.outcome.baseline if state.outcome else None
    return layout.baseline_score(state)


def best_score(state: RunState) -> float | None:
    if state.carried.confirms_only:
        return state.outcome.best if state.outcome else None
    if not state.replayed_out or (state.kept and state.kept[-1].commit == state.best):
        return score_of(state.kept[-1]) if state.kept else baseline_score(state)
    cases, samples = layout.Layout.of(state), state.of_best.get(state.best, [])  # it is a replay, after a drop
    if not cases.cases:
        return median(sample.value for sample in samples) if samples else None
    samples = cases.deciding_samples(samples)
    return cases.score(samples) if samples and not state.terms.relative else None


def score_of(experiment: Experiment) -> float | None:
    return experiment.decision.score if experiment.decision else None


def gain_of(experiment: Experiment) -> float | None:
    return experiment.decision.gain if experiment.decision else None


def reason_of(experiment: Experiment) -> str:
    return experiment.decision.reason if experiment.decision else ""


def _with_unit(state: RunState, text: str) -> str:
    unit = one_line(state.terms.unit)
    return f"{text} {unit}" if unit and unit != "%" else text + unit


def rule_of(state: RunState) -> str:
    """The rule in force. `exact` falls back to another if repeats ever differ."""
    return str(state.memory.get("rule") or state.terms.rule)


def cautions(state: RunState) -> list[str]:
    """Everything that limits the claim, one sentence each."""
    notes = state.outcome.notes if state.outcome else []
    flags = [(kept.n, kept.decision.detail.get("flag")) for kept in state.standing if kept.decision]
    flagged = [f"Experiment {n} was flagged: {flag}" for n, flag in flags if flag and flag not in "\n".join(notes)]
    drift = [drift_text(state)] if state.drifted else []
    left_out = [each.in_words(state.search_id) for each in state.left_out]
    unprotected = [f"Unprotected: {sentence(line)}" for line in state.unprotected]
    return [*drops(state, state), *left_out, *notes, *flagged, *drift, *unprotected]


def drops(noted_in: RunState, state: RunState) -> list[str]:
    """The owner's drops in one run, as they bear on the result of `state`."""
    keeps = {note["key"]: Keep(**note["keep"]) for note in noted_in.noted("drop")}
    held = {keep.key for keep in state.keeps_in_best} if state.plan is not None or state.outcome else set()
    sentences = []
    for key, reason in noted_in.dropped.items():
        text = f"the owner dropped experiment {keeps[key].name(state.search_id)} ({keeps[key].hypothesis})"
        text = sentence(f"{text}: {reason}" if reason else text)
        sentences.append(f"{text} This result still includes it." if key in held else text)
    return sentences


def drift_text(state: RunState) -> str:
    if not state.drifted:
        return ""
    return f"Your benchmark changed during the run ({some(state.drifted, 3)}). The run measures with the old one."


def official_text(state: RunState) -> str:
    scored = [note for note in state.noted("official") if note.get("score") is not None]
    names = {note["n"]: f"experiment {note['n']}" if note["n"] else "baseline" for note in scored}
    return ", ".join(f"{names[note['n']]} {number(note['score'], 6)}" for note in scored)


def removal_text(state: RunState, experiment: Experiment) -> str:
    """Why a keep no longer stands: the engine took it back, or the owner dropped it or one that it needs."""
    if experiment.verdict != "keep":
        return ""
    key = Keep.of(state.id, experiment).key
    if key in state.dropped:
        return f"dropped by the owner: {one_line(state.dropped[key])}".removesuffix(": ")
    if any(each.keep.key == key for each in state.left_out):
        return "taken out with a dropped keep"
    if key in state.replayed_out:
        return "taken out by a drop that was lifted since"
    trial = state.taken_back.get(experiment.n)
    return f"taken back by experiment {trial}" if trial else ""


def ablation_text(state: RunState, n: int) -> str:
    """How the best does without a kept change."""
    trial = state.ablations.get(n)
    return f"without it: {trial.decision.reason}" if trial and trial.decision else ""


def axis_text(state: RunState) -> str:
    unit = one_line(state.terms.unit)
    return f"{metric_name(state)}{f' in {unit}' if unit else ''}, {state.terms.direction} is better"


def explanation(state: RunState) -> str:
    """The line under the headline: what was compared, or why there is no gain."""
    if state.outcome is None:
        return sentence(state.blocked or "")
    if state.outcome.verdict == "unchanged" and (_is_all_taken_back(state) or state.outcome.reason in headline(state)):
        return ""
    values = before_and_after(state)
    return f"{values + '. ' if values else ''}{sentence(state.outcome.reason)}".strip()


def price(total: Json) -> str:
    """A total of the spend in words. A price that is not known is never shown as zero."""
    if total["usd"] is not None:
        return dollars(total["usd"])
    return "unknown" if total["usd_at_most"] is None else f"at most {dollars(total['usd_at_most'])}"
