"""How often each keep rule for skills keeps a patch, when checks flip by chance. Simulated; no model is called.

12 development and 12 validation cases, each with 4 Must-Have and 3 Should-Have checks. The best fails one Must-Have on
half of the cases. Each result is then flipped with the given probability, anew for each answer.
"""

import random
from collections.abc import Callable

from keepgain.measures.cases.parts import case_score
from keepgain.presets.skill.results import Retake
from keepgain.presets.skill.rule import SkillRule
from keepgain.store.records import Decision, Draw, Experiment, Sample
from keepgain.store.state import RunState

TRIALS = 400
CHECKS = {"M0": True, "M1": True, "M2": True, "M3": True, "s0": False, "s1": False, "s2": False}
CASES = {
    str(n): {"split": "development" if n < 12 else "validation", "unit": str(n), "part": "cases", "source": "user"}
    for n in range(24)
}
Fails = Callable[[int, str], bool]


def best(case: int, check: str) -> bool:
    return check == "M0" and case % 2 == 0


PATCHES: dict[str, Fails] = {
    "changes nothing": best,
    "mends the Must-Have": lambda case, check: False,
    "mends it, breaks another on one case": lambda case, check: (case, check) == (13, "M1"),
}


def answer(draw: Draw, patch: Fails, flip: float, trial: int) -> Sample:
    if draw.case is None:
        audit = {"findings": [], "digests": {"cases": draw.commit}, "behaviour": draw.commit}
        return Sample(draw.side, draw.commit, 1.0, detail=audit)
    repeat = 0 if draw.repeat == Retake.JUDGED_AGAIN else draw.repeat  # The judge agrees with itself.
    rng, fails = random.Random(f"{trial} {draw.commit} {draw.case} {repeat}"), patch if draw.commit == "new" else best
    checks = {
        check: {"result": fails(int(draw.case), check) == (rng.random() < flip), "must_have": must, "basis": "quoted"}
        for check, must in CHECKS.items()
    }
    value = case_score(sum(bool(check["result"]) for check in checks.values()), len(checks))
    return Sample(draw.side, draw.commit, value, case=draw.case, repeat=draw.repeat, detail={"checks": checks})


def kept(rule: str, patch: Fails, flip: float, trial: int) -> bool:
    state = RunState(setup={"rule": rule, "cases": CASES, "repeats": 1, "concurrency": 1, "skill": {}})
    experiment = Experiment(1, "old", "", "", {}, commit="new")
    while not isinstance(step := SkillRule(state, experiment).decide(), Decision):
        experiment.rounds.append([answer(draw, patch, flip, trial) for draw in step])
    return step.verdict == "keep"


def main() -> None:
    flips = (0.0, 0.01, 0.03)
    print(f"| patch | rule | {' | '.join(f'kept, {flip:.0%} flips' for flip in flips)} |\n|---|---|---|---|---|")
    for name, patch in PATCHES.items():
        for rule, shown in (("paired", "auto"), ("must-have", "must-have")):
            trials = [range(TRIALS if flip else 1) for flip in flips]
            shares = [sum(kept(rule, patch, f, t) for t in ts) / len(ts) for f, ts in zip(flips, trials, strict=True)]
            print(f"| {name} | {shown} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
