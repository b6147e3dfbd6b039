"""Whether the best breaks a Must-Have in the confirmation. Only its failures are asked again for this.

The best answers until most of its answers pass, or three more fail than pass, or there are five. If it mostly fails,
the baseline answers until it has three, and must mostly pass.
"""

from dataclasses import dataclass
from statistics import fmean

from keepgain.measures.cases.layout import Layout, of_cases, of_side
from keepgain.measures.cases.must_have import ANSWERS
from keepgain.measures.cases.rule import Steps, replay
from keepgain.presets.skill.results import is_raced, is_strict
from keepgain.store.records import Draw, Sample
from keepgain.store.state import RunState

_LEAD, _MOST = 3, 5
MOST_REPEATS = _MOST - 1 + ANSWERS - 1
"""Of one case, by both versions together."""
MOST_IF_EXCUSED = MOST_REPEATS + 2 * ANSWERS
"""The same with the first answers, for a case of the search on which a regression was put down to chance."""
_USUALLY = 0.75
"""Where the baseline passes a check on this share of the cases, one failure of its own may be chance."""

Check = tuple[str, str]
"""A case, and one of its checks."""


@dataclass(frozen=True)
class Rechecked:
    broken: list[Check]
    doubtful: list[Check]
    """The best fails these in most of its answers, but too narrowly to rule chance out."""
    rounds: int


def applies(state: RunState) -> bool:
    """Earlier runs repeat every case instead, and under `must-have` one answer decides."""
    return is_raced(state) and not is_strict(state) and bool(state.plan)


def recheck(state: RunState) -> list[Draw] | Rechecked:
    """The next round of repeats, or what they show."""
    return replay(_steps(state), state.follow_up) if applies(state) else Rechecked([], [], 0)


def _steps(state: RunState) -> Steps[Rechecked]:
    layout, rounds = Layout.of(state), 0
    judged = [case for case, entry in layout.cases.items() if entry.part != "tests"]
    samples = of_cases((sample for taken in state.confirmation for sample in taken), judged)
    old, new = _results(of_side(samples, "best")), _results(of_side(samples, "candidate"))

    def baseline_usually_passes(check: str) -> bool:
        return fmean(fmean(found) for (_, name), found in old.items() if name == check) >= _USUALLY

    failed = sorted(key for key in old.keys() & new.keys() if not all(new[key]))
    suspects = [key for key in failed if any(old[key]) or baseline_usually_passes(key[1])]
    for repeat in range(ANSWERS, ANSWERS + _MOST - 1):  # lower numbers belong to the confirmation's plan
        if cases := {key[0] for key in suspects if 0 <= _lead(new[key]) < _LEAD and len(new[key]) < _MOST}:
            samples += yield layout.draws("candidate", state.best, sorted(cases), [repeat])
            new, rounds = _results(of_side(samples, "candidate")), rounds + 1
    failing = [key for key in suspects if _lead(new[key]) > 0]
    if cases := {key[0] for key in failing if len(old[key]) < ANSWERS}:
        samples += yield layout.draws("best", state.baseline, sorted(cases), range(ANSWERS, 2 * ANSWERS - 1))
        old, rounds = _results(of_side(samples, "best")), rounds + 1
    worse = [key for key in failing if _lead(old[key]) < 0]
    broken = [key for key in worse if _lead(new[key]) >= _LEAD or not any(new[key])]
    return Rechecked(broken, [key for key in worse if key not in broken], rounds)


def _results(samples: list[Sample]) -> dict[Check, list[bool]]:
    found: dict[Check, list[bool]] = {}
    for sample in samples:
        for name, check in sample.detail["checks"].items():
            if check["must_have"]:
                found.setdefault((sample.case or "", name), []).append(check["result"])
    return found


def _lead(results: list[bool]) -> int:
    """How many more of the answers fail than pass."""
    return len(results) - 2 * sum(results)
