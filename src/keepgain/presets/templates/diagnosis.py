"""Faults of the process that recur across runs, as counts. No hypothesis is quoted: they are the replay's answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from keepgain.archive.query import keywords, patch_kind
from keepgain.archive.transfer import REGULATED
from keepgain.presets.templates.corpus import PastRun
from keepgain.store.records import Experiment

_WIDE_LINES = 100


def _dropped(run: PastRun) -> list[Experiment]:
    return [each for each in run.decided if each.verdict != "keep"]


def _repeats(run: PastRun) -> int:
    ideas = [keywords(each.hypothesis) for each in _dropped(run)]
    return sum(
        any(len(idea & earlier) > 0.7 * len(idea | earlier) for earlier in ideas[max(0, i - 50) : i])
        for i, idea in enumerate(ideas)
    )


def _same_cause(run: PastRun) -> int:
    refused = (each.decision for each in run.decided if each.verdict in ("invalid", "crash"))
    causes = Counter(re.sub(r"\d+", "", decision.reason) for decision in refused if decision)
    return causes.total() - len(causes)


def _hints_unused(run: PastRun) -> int:
    ideas = re.findall(r"Reusable idea: (.*)", (run.brief_values(1) or {}).get("hints", ""))
    hinted = keywords(" ".join(ideas))
    return int(bool(hinted) and all(len(hinted & keywords(each.hypothesis)) < 2 for each in run.decided))


def _judged_keeps(run: PastRun) -> int:
    return len(run.state.kept) if run.evaluator in ("llm_judge", "scalar_rubric") else 0


def _regulated(run: PastRun) -> bool:
    study = run.state.study
    return not REGULATED.isdisjoint(
        keywords(" ".join([study.get("goal", ""), *study.get("archive", {}).get("tags", [])]))
    )


FAULTS: dict[str, tuple[str, Callable[[PastRun], int]]] = {
    "badly-aimed": (
        "experiments that were measured and were no better",
        lambda run: sum(each.verdict in ("noise", "discard") for each in run.decided),
    ),
    "wasted-iterations": (
        "experiments that crashed or were invalid",
        lambda run: sum(each.verdict in ("invalid", "crash") for each in run.decided),
    ),
    "repeated-ideas": ("dropped ideas that had been dropped before", _repeats),
    "repeated-cause": ("crashes and refusals for a cause that the run had already met", _same_cause),
    "mixed-changes": (
        f"experiments of over {_WIDE_LINES} lines, too wide to test one diagnosis",
        lambda run: sum(each.added + each.removed > _WIDE_LINES for each in run.decided),
    ),
    "must-have-near-miss": (
        "candidates that a Must-Have stopped",
        lambda run: sum("must-have" in each.decision.reason.lower() for each in _dropped(run) if each.decision),
    ),
    "archive-neglect": ("runs that had hints and tried none", _hints_unused),
    "weak-evaluator": (
        "runs whose keeps were not confirmed",
        lambda run: int(run.state.outcome is not None and run.state.outcome.verdict == "unconfirmed"),
    ),
    "judge-reliance": ("keeps that rest on a judge", _judged_keeps),
    "thin-safeguards": ("such keeps in accounting or tax", lambda run: _judged_keeps(run) * _regulated(run)),
}


def diagnose(runs: Sequence[PastRun]) -> tuple[list[str], str]:
    """The faults that occur, the commonest first, and the diagnosis as Markdown."""
    counts = {name: [(run, n) for run in runs if (n := count(run))] for name, (_, count) in FAULTS.items()}
    found = sorted((name for name in counts if counts[name]), key=lambda name: -sum(n for _, n in counts[name]))
    lines = [f"Over {len(runs)} finished runs and {sum(len(run.decided) for run in runs)} experiments:"]
    for name in found:
        kinds = ", ".join(sorted({run.kind for run, _ in counts[name]}))
        total = sum(n for _, n in counts[name])
        lines.append(f"- {name}: {total} {FAULTS[name][0]}, in {len(counts[name])} runs ({kinds})")
    return found, "\n".join([*lines, *_revert_rates(runs), *_gains(runs)])


def _revert_rates(runs: Sequence[PastRun]) -> list[str]:
    reverted = defaultdict(list)
    for run in runs:
        for each in run.decided:
            reverted[run.evaluator].append(each.verdict != "keep")
    return [
        f"- revert rate, {name} evaluator: {sum(flags)} of {len(flags)}" for name, flags in sorted(reverted.items())
    ]


def _gains(runs: Sequence[PastRun]) -> list[str]:
    """Only gains that are fractions: those in a metric's own unit cannot be averaged across studies."""
    gains = defaultdict(list)
    for run in runs:
        for each in run.state.kept if run.state.terms.relative or run.state.terms.points else ():
            if each.decision and each.decision.gain is not None:
                gains[patch_kind(run.target_type, each.hypothesis)].append(each.decision.gain)
    return [
        f"- mean gain, {kind} patches: {fmean(each):.1%} over {len(each)} keeps" for kind, each in sorted(gains.items())
    ]
