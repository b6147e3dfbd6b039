"""How often each keep rule for skills keeps a patch, when checks flip by chance. Simulated; no model is called.

12 development and 12 validation cases, each with 4 Must-Have and 3 Should-Have checks. The best fails one Must-Have on
half of the cases. Each result is then flipped with the given probability, anew for each answer. The second table is of
a confirmation on 24 such cases. `--version 2` gives the rules as they were before they raced.
"""

import argparse
import random
from collections.abc import Callable
from functools import cache
from itertools import count
from statistics import fmean

from keepgain.measures.cases import must_have
from keepgain.measures.cases.layout import Layout, of_side
from keepgain.measures.cases.parts import case_score
from keepgain.presets.skill.racing import RacedSkillRule
from keepgain.presets.skill.recheck import recheck
from keepgain.presets.skill.repeats import are_worth_paying_for
from keepgain.presets.skill.results import Retake
from keepgain.presets.skill.rule import SkillRule
from keepgain.referee.cases import gain_interval
from keepgain.store.records import Draw, Experiment, Sample
from keepgain.store.state import RunState

TRIALS, FLIPS = 400, (0.0, 0.01, 0.03)
CHECKS = {"M0": True, "M1": True, "M2": True, "M3": True, "s0": False, "s1": False, "s2": False}
_CHANCE = random.Random(0)
Fails = Callable[[int, str], bool]


def best(case: int, check: str) -> bool:
    return check == "M0" and case % 2 == 0


def now_and_then(case: int, check: str) -> bool:
    return (case, check) == (13, "M1") and _CHANCE.random() < 2 / 3


PATCHES: dict[str, Fails] = {
    "changes nothing": best,
    "mends the Must-Have": lambda case, check: False,
    "mends it, breaks another on one case": lambda case, check: (case, check) == (13, "M1"),
}
SHORTER: dict[str, Fails] = {
    "is shorter, and changes nothing": lambda case, check: best(case, check),
    "is shorter, loses a Should-Have on one case": lambda case, check: best(case, check) or (case, check) == (13, "s0"),
}


def state_of(rule: str, version: int, split: Callable[[int], str]) -> RunState:
    cases = {str(n): {"split": split(n), "unit": str(n), "part": "cases", "source": "user"} for n in range(24)}
    return RunState(setup={"rule": rule, "rule_version": version, "cases": cases}, baseline="old", best="new")


def answer(draw: Draw, patch: Fails, flip: float, trial: int) -> Sample:
    if draw.case is None:
        chars = 500 if draw.commit == "new" and patch in SHORTER.values() else 1000
        audit = {"findings": [], "digests": {"cases": draw.commit}, "behaviour": draw.commit, "chars": chars}
        return Sample(draw.side, draw.commit, 1.0, detail=audit)
    repeat = 0 if draw.repeat == Retake.JUDGED_AGAIN else draw.repeat  # The judge agrees with itself.
    rng, fails = random.Random(f"{trial} {draw.commit} {draw.case} {repeat}"), patch if draw.commit == "new" else best
    checks = {
        check: {"result": fails(int(draw.case), check) == (rng.random() < flip), "must_have": must, "basis": "quoted"}
        for check, must in CHECKS.items()
    }
    value = case_score(sum(bool(check["result"]) for check in checks.values()), len(checks))
    return Sample(draw.side, draw.commit, value, case=draw.case, repeat=draw.repeat, detail={"checks": checks})


def searched(rule: str, version: int, patch: Fails, flip: float, trial: int) -> tuple[bool, list[Sample]]:
    """Whether the patch is kept, and the samples of its experiment."""
    state = state_of(rule, version, lambda n: "development" if n < 12 else "validation")
    state.seed = trial
    steps = (RacedSkillRule if version >= 3 else SkillRule)(
        state, Experiment(1, "old", "", "", {}, commit="new")
    ).steps()
    draws, samples = next(steps), []
    try:
        while True:
            samples += (taken := [answer(draw, patch, flip, trial) for draw in draws])
            draws = steps.send(taken)
    except StopIteration as end:
        return end.value.verdict == "keep", samples


def experiment(rule: str, version: int, patch: Fails, flip: float, trial: int) -> tuple[bool, int]:
    """Whether the patch is kept, and how many answers that took beyond the best's first."""
    kept, samples = searched(rule, version, patch, flip, trial)
    answers = sum(sample.case is not None and sample.repeat != Retake.JUDGED_AGAIN for sample in samples) - 24
    return kept, answers + 24 * (kept and version < 3)  # a new best used to answer afresh


@cache
def answers_a_case(version: int, flip: float, trial: int) -> int:
    """What the confirmation plans, after a search on other answers that kept the patch which mends the Must-Have."""
    if version < 3:
        return must_have.ANSWERS
    tries = (searched("paired", version, PATCHES["mends the Must-Have"], flip, -trial - n * TRIALS) for n in count(1))
    samples = next(samples for kept, samples in tries if kept)
    state = state_of("paired", version, lambda n: "heldout")
    state.of_best = {"old": of_side(samples, "best"), "new": of_side(samples, "candidate")}
    return must_have.ANSWERS if are_worth_paying_for(state) else 1


def confirmation(version: int, patch: Fails, flip: float, trial: int) -> tuple[bool, bool, int]:
    """Whether a Must-Have counts as broken, whether it is at least sent for review, and the answers."""
    state = state_of("paired", version, lambda n: "heldout")
    layout, repeats = Layout.of(state), range(answers_a_case(version, flip, trial))
    state.plan = [layout.draws(*side, layout.cases, repeats) for side in (("best", "old"), ("candidate", "new"))]
    state.confirmation = old, new = [[answer(draw, patch, flip, trial) for draw in draws] for draws in state.plan]
    if version < 3:
        return bool(must_have.broken(layout, old, new)), bool(must_have.regressed(layout, old, new)), 2 * len(old)
    while isinstance(step := recheck(state), list):
        state.follow_up.append([answer(draw, patch, flip, trial) for draw in step])
    return bool(step.broken), bool(step.broken or step.doubtful), 2 * len(old) + sum(map(len, state.follow_up))


def is_confirmed(version: int, cases: int, flip: float, trial: int) -> tuple[bool]:
    """Whether the interval of a best that mends the Must-Have clears zero."""

    def score(commit: str, case: int) -> float:
        draws = [Draw("", commit, case=str(case), repeat=n) for n in range(answers_a_case(version, flip, trial))]
        return fmean(answer(draw, PATCHES["mends the Must-Have"], flip, trial).value for draw in draws)

    return (gain_interval([score("new", case) - score("old", case) for case in range(cases)]).low > 0,)


def means(run: Callable[..., tuple[float, ...]], *arguments: object) -> list[list[float]]:
    """For each share of flips, the mean of each result."""
    varies = now_and_then in arguments
    results = ([run(*arguments, flip, trial) for trial in range(TRIALS if flip or varies else 1)] for flip in FLIPS)
    return [list(map(fmean, zip(*each, strict=True))) for each in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", type=int, choices=(2, 3), default=3)
    parser.add_argument("--confirmation", action="store_true", help="only the second table")
    arguments = parser.parse_args()
    if not arguments.confirmation:
        print_keeps(arguments.version)
    print_confirmations(arguments.version)


def print_keeps(version: int) -> None:
    print(f"| patch | rule | {' | '.join(f'kept (answers), {flip:.0%} flips' for flip in FLIPS)} |\n{'|---' * 5}|")
    rows = [(name, patch, rule) for name, patch in PATCHES.items() for rule in ("paired", "must-have")]
    for name, patch, rule in rows + [(name, patch, "paired") for name, patch in SHORTER.items() if version >= 3]:
        cells = [f"{kept:.1%} ({answers:.0f})" for kept, answers in means(experiment, rule, version, patch)]
        print(f"| {name} | {rule.replace('paired', 'auto')} | {' | '.join(cells)} |", flush=True)


def print_confirmations(version: int) -> None:
    titles = [f"refused, refused or reviewed (answers), {flip:.0%} flips" for flip in FLIPS]
    print(f"\n| best | {' | '.join(titles)} |\n{'|---' * 4}|")
    for name, patch in [*list(PATCHES.items())[1:], ("mends it, breaks another in 2 answers of 3", now_and_then)]:
        cells = [f"{broken:.1%}, {seen:.1%} ({n:.0f})" for broken, seen, n in means(confirmation, version, patch)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    cells = [f"{share:.1%}" for (share,) in means(is_confirmed, version, 24)]
    print(f"| mends it: the interval clears zero | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
