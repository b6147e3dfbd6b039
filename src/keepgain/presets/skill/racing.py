"""The keep rule for a skill since rule version 3. It asks only for answers that could still change its verdict.

A patch that would be kept answers every case of the search, so racing lets no more regressions through.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from keepgain.measures.cases.layout import TIE, of_side, points
from keepgain.measures.cases.must_have import ANSWERS
from keepgain.measures.cases.race import standing
from keepgain.measures.cases.rule import Steps
from keepgain.presets.skill import shorter
from keepgain.presets.skill.results import Retake, first_answers, is_strict, marks_of, results
from keepgain.presets.skill.rule import SkillRule
from keepgain.referee import must_have
from keepgain.referee.cases import gain_interval, unit_means
from keepgain.referee.cases_race import RaceStatus, race_status
from keepgain.referee.must_have import Mark, Ruling
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState
from keepgain.wording import plural

_ROUND = 4
"""The best's failures that are asked at a time."""
_PATIENCE = 8
"""A patch that mends no check on so many cases is given up, and one that is ahead is not given up sooner."""
_CLEAR = 2.0
"""Standard errors from which a gain needs neither fresh answers nor a second judging."""


class RacedSkillRule(SkillRule):
    def __init__(
        self, state: RunState, experiment: Experiment, cuts: Callable[[str, str], list[str]] = lambda old, new: []
    ) -> None:
        super().__init__(state, experiment)
        self._cuts = cuts
        """From two commits, the sentences that the second lacks and that no check covers."""
        self._breaks_nothing = False
        """Whether it has answered every case, with no Must-Have regression."""

    def steps(self) -> Steps[Decision]:
        decision = yield from super().steps()
        if decision.verdict == "noise" and self._breaks_nothing and not self.undone_by_judge and self._is_shorter():
            return (yield from self._keep_if_no_worse())
        # On so few cases one unlucky answer is a standard error, and would cost the mending of a real mismatch.
        may_be_chance = decision.verdict == "discard" and self._breaks_nothing and not is_strict(self.state)
        if may_be_chance and (mended := self._mended()) and not (yield from self._lost(self.experiment.parent)):
            reason = f"it mends {plural(len(mended), 'finding')}, and its losses did not recur in fresh answers"
            return self._decision(Ruling("keep", reason))
        return decision

    def _judged(self) -> Steps[Ruling | Decision | None]:
        if self._needs_a_gain() and (end := (yield from self._race())):
            return end
        for split in ("validation", "development"):
            if end := (yield from self._examine(self._changed(split))):
                return end
        self._breaks_nothing = True
        return None

    def _needs_a_gain(self) -> bool:
        tests = must_have.rule([mark for mark in self._marks() if mark.evaluator == "test"])
        return not (self._mended() or tests.verdict == "keep" or self.experiment.wins_ties or self._is_shorter())

    def _race(self) -> Steps[Ruling | Decision | None]:
        """Ask the deciding cases that the best fails first, since a gain can only come from there."""
        cases, old = self._changed(self.layout.gate), first_answers(self.before)
        failing = [case for case in cases if old[case].value < 1]
        random.Random(f"{self.state.seed}:{self.experiment.n}").shuffle(failing)
        # With no failure, it cannot win. A few answers still tell its proposer whether it does harm.
        first = [failing[at : at + _ROUND] for at in range(0, len(failing), _ROUND)] or [cases[:_ROUND]]
        for batch in [*first, cases] if cases else []:
            if invalid := (yield from self._answer(batch)):
                return invalid
            now, marks = self._status(cases), self._marks()
            if not is_strict(self.state):
                is_early_lead = now.gain > TIE and len(self.asked) < min(_PATIENCE, len(cases))
                if now.verdict in ("noise", "discard") and not is_early_lead:
                    return self._given_up(now.verdict, now)
                if len(self.asked) >= _PATIENCE and not any(mark.improved for mark in marks):
                    return self._given_up("noise", now)
            elif veto := must_have.veto(marks):
                return veto
            elif set(failing) <= self.asked and not any(mark.improved for mark in marks):
                return self._given_up(self._rule().verdict, now)
        return None

    def _status(self, cases: Sequence[str]) -> RaceStatus:
        old, new, units = first_answers(self.before), first_answers(self.after), self.layout.unit_of
        change = {case: new[case].value - old[case].value for case in cases if case in new}
        return race_status(unit_means({case: old[case].value for case in cases}, units), unit_means(change, units))

    def _given_up(self, verdict: must_have.RulingVerdict, now: RaceStatus) -> Decision:
        """Cases of a part that it did not change count as unmoved, as in any verdict."""
        best = self.layout.deciding_samples(first_answers(self.before).values())
        share = now.total / len({self.layout.unit_of[sample.case or ""] for sample in best})
        gain, reach = share * now.gain, 1.96 * share * now.error
        if now.seen < now.total:  # a few answers that are alike say little of the rest
            seen = gain_interval(self._changes())
            reach = max(reach, share * (seen.high - seen.low) / 2)
        low, high = max(gain - reach, -1.0), min(gain + reach, 1.0)
        where = f"{points(gain)} after {now.seen} of {plural(now.total, f'{self.layout.gate} case')}"
        reason = f"{standing(verdict, min(low, 0.0), high)}: {where}"
        if veto := must_have.veto(self._marks()):
            reason += f"; in its first answers {veto.reason}"
        score = min(max(self.layout.score(best) + gain, 0.0), 1.0)
        detail = self._detail(Ruling(verdict, reason)) | {"units": now.seen, "of": now.total}
        return Decision(verdict, reason, score, gain, low, high, detail=detail)

    def _repeat_regressions(self) -> Steps[None]:
        """Settle each Must-Have regression as three answers from both versions would, with fewer where that is sure."""
        doubtful = [mark for mark in self._marks() if mark.regressed and mark.must_have]
        if not doubtful:
            return
        kin, again = Counter(mark.check for mark in doubtful), range(1, ANSWERS)

        def failures(marks: Sequence[Mark], repeats: Sequence[int] = again) -> int:
            return sum(len(repeats) - sum(results(self.after, mark.case, mark.check, repeats)) for mark in marks)

        # A check that fails on several cases is probably broken, and one of them can show that.
        first = max(doubtful, key=lambda mark: kin[mark.check])
        if kin[first.check] > 1:
            yield from self._ask_again([first], "candidate", again)
            if failures([first]) == len(again):
                yield from self._ask_again([first], "best", again)
                if any(results(self.before, first.case, first.check, again)):
                    return
        yield from self._ask_again(doubtful, "candidate", [1])
        left = [mark for mark in doubtful if kin[mark.check] > 1 or failures([mark], [1])]
        yield from self._ask_again(left, "candidate", again)
        left = [mark for mark in left if failures([each for each in left if each.check == mark.check]) >= len(again)]
        yield from self._ask_again(left, "best", again)
        self.chance |= {(mark.case, mark.check) for mark in doubtful if mark not in left}
        self._excuse(left)

    def _ask_again(self, marks: Sequence[Mark], side: str, repeats: Sequence[int]) -> Steps[None]:
        taken = {(each.case, each.repeat) for each in (self.before if side == "best" else self.after)}
        draws = self.draws(sorted({mark.case for mark in marks}), side, repeats=repeats)
        yield from self.ask([draw for draw in draws if (draw.case, draw.repeat) not in taken])

    def _rests_on_answers(self, ruling: Ruling) -> bool:
        return super()._rests_on_answers(ruling) and (is_strict(self.state) or not self._is_clear())

    def _changes(self) -> list[float]:
        """Of the score, on each deciding unit that it has answered."""
        return list(self._by_unit([mark for mark in self._marks() if mark.evaluator != "test"])[1].values())

    def _is_clear(self) -> bool:
        changes = self._changes()
        return sum(changes) >= _CLEAR * math.sqrt(sum(change**2 for change in changes)) - 1e-9

    def _is_shorter(self) -> bool:
        """A cut in text that no answer depends on has not been measured."""
        return shorter.saving(self.before, self.after) is not None and bool(self._changed(self.layout.gate, "cases"))

    def _lost(self, rival: str) -> Steps[list[Mark]]:
        """The checks that an earlier best passes and the candidate fails. Under `auto`, in fresh answers too."""
        known = self.before if rival == self.experiment.parent else self.state.of_best[rival]
        own = list((first_answers(self.before) | first_answers(self.after)).values())
        lost = [mark for mark in marks_of(self.layout, known, own, ()) if mark.regressed and mark.evaluator != "test"]
        if is_strict(self.state):
            return lost
        cases, again = sorted({mark.case for mark in lost}), [Retake.LOSS]
        fresh = yield from self.ask(
            self.layout.draws("baseline", rival, cases, again) + self.draws(cases, "candidate", repeats=again)
        )
        old, new = of_side(fresh, "baseline"), of_side(fresh, "candidate")
        return [
            mark
            for mark in lost
            if all(results(old, mark.case, mark.check, again)) and not any(results(new, mark.case, mark.check, again))
        ]

    def _keep_if_no_worse(self) -> Steps[Decision]:
        """It is compared with the best before any shortening, so that losses cannot add up over several."""
        anchor = shorter.anchor(self.state, self.experiment.parent)
        lost = yield from self._lost(anchor)
        saved = f"{shorter.saving(self.before, self.after):.0%} less text"
        if lost:
            earlier = "the best" if anchor == self.experiment.parent else "the best before any shortening"
            where = plural(len({mark.case for mark in lost}), "case")
            return self._decision(Ruling("discard", f"{saved}, but on {where} it fails a check that {earlier} passes"))
        decision = self._decision(Ruling("keep", f"{shorter.KEPT}: {saved}, and no check is lost"))
        if cuts := self._cuts(self.commits["best"], self.commits["candidate"]):
            decision.detail["flag"] = f"it {shorter.described(cuts)}, such as {cuts[0]}"
        return replace(decision, simpler=True)
