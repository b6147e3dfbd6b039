"""The keep rules for a skill. The free evidence comes first, so that no judge is paid for a broken patch."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from keepgain.cases.case import Split
from keepgain.measures.cases.layout import TIE, Layout, points
from keepgain.measures.cases.must_have import ANSWERS
from keepgain.measures.cases.parts import case_score
from keepgain.measures.cases.race import standing
from keepgain.measures.cases.rule import Effort, Rule, Steps
from keepgain.presets.skill.audit import FLAKY_REPEATS
from keepgain.presets.skill.diagnosis import INVALID
from keepgain.presets.skill.results import (
    Retake,
    audit_draw,
    audit_of,
    findings_of,
    first_answers,
    is_strict,
    is_trusted,
    marks_of,
    pass_rates,
    results,
    unstable,
)
from keepgain.referee import must_have
from keepgain.referee.cases import unit_means
from keepgain.referee.cases_race import race_status
from keepgain.referee.must_have import Mark, Ruling
from keepgain.skills.findings import MANDATORY, Finding, new_findings
from keepgain.store.details import DecisionDetail
from keepgain.store.records import Decision, Experiment, Sample
from keepgain.store.state import RunState
from keepgain.wording import plural

BOUNDARY_CASE = "low_confidence_boundary_case"
_MOST_ANSWERS = 2 + 2 * (ANSWERS - 1) + 2 + 2 + 2 + 1
"""Per case and experiment: two tries, a regression's repeats, a second judging, a gain's and a loss's repeat, and
an answer that the new best still lacks."""
_USUAL_ANSWERS = 0.9
"""The same in a likely run, where most patches are dropped early and a keep takes some repeats."""


class SkillRule(Rule):
    """By itself, the rule of runs up to version 2. `RacedSkillRule` comes to its verdicts with fewer answers."""

    def __init__(self, state: RunState, experiment: Experiment) -> None:
        super().__init__(state, experiment)
        self.gate = self.layout.deciding
        self.asked: set[str] = set()
        self.chance: set[tuple[str, str]] = set()
        """Must-Have flips that did not recur."""
        self.contested: set[tuple[str, str]] = set()
        """Checks on which the judge disagreed with itself."""
        self.undone_by_judge = False
        """Whether that disagreement took the verdict's ground away."""

    @staticmethod
    def effort(layout: Layout) -> Effort:
        return Effort(_USUAL_ANSWERS * len(layout.searched), layout.searched * _MOST_ANSWERS)

    def steps(self) -> Steps[Decision]:
        if self.experiment.hypothesis.lstrip("` ").startswith(INVALID):
            return Decision("invalid", "it reports a wrong test, so it was not measured")
        yield from self.recall_the_best(
            [audit_draw("best", self.commits["best"]), *self.draws(self.layout.searched, "best")]
        )
        ruling = (yield from self._deterministic()) or (yield from self._judged())
        if isinstance(ruling, Decision):
            return ruling
        ruling = ruling or self._rule()
        if self._depends_on_judge(ruling) and (cases := must_have.disputed(self._marks())):
            ruling = yield from self._judge_again(cases, ruling)
        if not is_strict(self.state) and self._rests_on_answers(ruling) and not (yield from self._gain_recurs()):
            ruling = Ruling("noise", "not shown to be better: its gain did not recur in fresh answers")
        decision = self._decision(ruling)
        idle = decision.verdict == "noise" and not self.undone_by_judge and (decision.gain or 0) > -TIE
        if idle and self.experiment.wins_ties and self.state.terms.rule_version > 1:
            return replace(self._decision(Ruling("keep", "no worse without it")), simpler=True)
        return decision

    def _marks(self) -> list[Mark]:
        marks = marks_of(self.layout, self.before, self.after, self.gate)
        return [replace(mark, after=mark.before) if (mark.case, mark.check) in self.chance else mark for mark in marks]

    def _mended(self) -> list[Finding]:
        """A mismatch is not mended by making the tool's help, or the link, unreadable."""
        blinded = self._unverified(self.after) - self._unverified(self.before)
        gone = new_findings(findings_of(self.before), findings_of(self.after))
        return [finding for finding in gone if finding.check in MANDATORY or not blinded]

    @staticmethod
    def _unverified(samples: Sequence[Sample]) -> set[str]:
        return set(audit_of(samples).get("unverified", ()))

    def _deterministic(self) -> Steps[Ruling | None]:
        yield from self.ask([audit_draw("candidate", self.commits["candidate"])])
        new = new_findings(findings_of(self.after), findings_of(self.before))
        if added := [finding for finding in new if finding.key not in self._unverified(self.before)]:
            return Ruling("discard", f"it fails {added[0].check}: {added[0]}")
        left = [finding for finding in findings_of(self.after) if finding.check in MANDATORY]
        if left and not any(finding.check in MANDATORY for finding in self._mended()):
            return Ruling("discard", f"{left[0].check} still fails, and blocks any other keep: {left[0]}")
        tests = [case for case in self.layout.searched if self.layout.cases[case].part == "tests"]
        yield from self.ask(self.draws(tests, "candidate"))
        moved = [mark.case for mark in self._marks() if mark.before != mark.after]
        yield from self.ask(self.draws(moved, "best", "candidate", repeats=range(1, FLAKY_REPEATS + 1)))
        if flaky := unstable(self.after) - unstable(self.before):
            return Ruling("discard", f"it makes {plural(len(flaky), 'test')} flaky")
        return must_have.veto(self._marks())

    def _judged(self) -> Steps[Ruling | Decision | None]:
        for split in ("development", "validation"):
            if end := (yield from self._examine(self._changed(split))):
                return end
        return None

    def _changed(self, split: Split, *parts: str) -> list[str]:
        """The cases of the parts whose text changed, or of some of them. The others would differ by chance alone."""
        old, new = (audit_of(samples)["digests"] for samples in (self.before, self.after))
        changed = [part for part in new if new[part] != old[part] and (part in parts or not parts)]
        answered = first_answers(self.before)
        return [case for case in self.layout.ids(split) if case in answered and self.layout.cases[case].part in changed]

    def _examine(self, cases: Sequence[str]) -> Steps[Ruling | Decision | None]:
        if invalid := (yield from self._answer(cases)):
            return invalid
        if not is_strict(self.state):
            yield from self._repeat_regressions()
        return must_have.veto(self._marks())

    def _answer(self, cases: Sequence[str]) -> Steps[Decision | None]:
        """Ask the candidate the cases that it has not been asked, with a second try where no grade came."""
        cases = [case for case in cases if case not in self.asked]
        self.asked.update(cases)
        yield from self.ask(self.draws(cases, "candidate"))
        yield from self.ask(self.draws(self._ungraded(cases), "candidate", repeats=[Retake.SECOND_TRY]))
        if lost := [case for case in self._ungraded(cases) if (case, Retake.SECOND_TRY) not in self.lost]:
            return Decision("invalid", f"{plural(len(lost), 'case')} twice got no grade, so it is not shown to hold")
        return None

    def _ungraded(self, cases: Sequence[str]) -> list[str]:
        return sorted(set(cases) - first_answers(self.after).keys())

    def _repeat_regressions(self) -> Steps[None]:
        """Among many Must-Haves some flip by chance, so a regression must show again in fresh answers."""
        doubtful = [mark for mark in self._marks() if mark.regressed and mark.must_have]
        again = range(1, ANSWERS)
        yield from self.ask(self.draws(sorted({mark.case for mark in doubtful}), "best", "candidate", repeats=again))
        self._excuse(doubtful)

    def _excuse(self, doubtful: Sequence[Mark]) -> None:
        again = range(1, ANSWERS)

        def passes(samples: Sequence[Sample], marks: Iterable[Mark]) -> int:
            return sum(sum(results(samples, mark.case, mark.check, again)) for mark in marks)

        for mark in doubtful:
            kin = [other for other in doubtful if other.check == mark.check]
            always = passes(self.before, [mark]) and not passes(self.after, [mark])
            if not always and passes(self.before, kin) - passes(self.after, kin) < len(again):
                self.chance.add((mark.case, mark.check))

    def _rule(self) -> Ruling:
        marks = [mark for mark in self._marks() if (mark.case, mark.check) not in self.contested]
        ruling = must_have.rule(marks) if is_strict(self.state) else self._paired(marks)
        mended = self._mended()
        if mended and (ruling.verdict == "noise" or any(finding.check in MANDATORY for finding in mended)):
            checks = ", ".join(dict.fromkeys(finding.check for finding in mended))
            return Ruling("keep", f"it mends {plural(len(mended), 'finding')} ({checks}), and no Must-Have regressed")
        return ruling

    def _paired(self, marks: Sequence[Mark]) -> Ruling:
        """Tests by their own rule; instructions by the search gate of any study on cases."""
        code = must_have.rule([mark for mark in marks if mark.evaluator == "test"])
        before, change = self._by_unit([mark for mark in marks if mark.evaluator != "test"])
        now = race_status(before, change)
        where = f"{points(now.gain)} on {plural(now.seen, f'{self.layout.gate} case')}"
        if now.seen < len(self.layout.units(self.layout.gate)):  # the verdict's gain is over all of them
            where += " that it could change"
        if now.verdict == "discard":
            return Ruling("discard", f"worse: {where}")
        if now.verdict == "keep":
            return Ruling("keep", f"better: {where}, and no Must-Have regressed")
        return code if code.verdict == "keep" or not now.seen else Ruling("noise", f"not shown to be better: {where}")

    def _by_unit(self, marks: Sequence[Mark]) -> tuple[dict[str, float], dict[str, float]]:
        """The best's score and the candidate's change, on the deciding split. Chance flips count as they fell."""
        old = first_answers(self.before)
        moved = Counter[str]()
        for mark in (mark for mark in marks if mark.decides):
            moved[mark.case] += -1 if (mark.case, mark.check) in self.chance else mark.after - mark.before
        before, change = {case: old[case].value for case in moved}, {}
        for case, by in moved.items():
            passed = [check["result"] for check in old[case].detail["checks"].values()]
            change[case] = case_score(sum(passed) + by, len(passed)) - before[case]
        return unit_means(before, self.layout.unit_of), unit_means(change, self.layout.unit_of)

    def _rests_on_answers(self, ruling: Ruling) -> bool:
        """Whether it is a keep that neither a finding nor a test would carry alone."""
        tests = must_have.rule([mark for mark in self._marks() if mark.evaluator == "test"])
        return ruling.verdict == "keep" and not self._mended() and tests.verdict != "keep"

    def _depends_on_judge(self, ruling: Ruling) -> bool:
        return self._rests_on_answers(ruling) or (is_strict(self.state) and must_have.veto(self._marks()) is not None)

    def _gain_recurs(self) -> Steps[bool]:
        """On so few cases one lucky answer is a standard error, so those that gained are answered once more."""
        cases = sorted({mark.case for mark in self._marks() if mark.improved and mark.decides})
        yield from self.ask(self.draws(cases, "best", "candidate", repeats=[Retake.RECURRENCE]))
        old, new = (
            first_answers(s for s in side if s.repeat == Retake.RECURRENCE) for side in (self.before, self.after)
        )
        return sum(new[case].value - old[case].value for case in old.keys() & new.keys()) > 0

    def _judge_again(self, cases: Sequence[str], ruling: Ruling) -> Steps[Ruling]:
        first_time = [case for case in cases if first_answers(self.after)[case].repeat == 0]
        yield from self.ask(self.draws(first_time, "best", "candidate", repeats=[Retake.JUDGED_AGAIN]))
        for mark in self._marks():
            again = [
                results(samples, mark.case, mark.check, [Retake.JUDGED_AGAIN]) for samples in (self.before, self.after)
            ]
            if mark.case in first_time and mark.before != mark.after and again != [[mark.before], [mark.after]]:
                self.contested.add((mark.case, mark.check))
        if not self.contested or (not is_strict(self.state) and self._rule().verdict == "keep"):
            return ruling
        self.undone_by_judge = True
        verdict = "noise" if ruling.verdict == "keep" else ruling.verdict
        return Ruling(
            verdict, f"{BOUNDARY_CASE}: judged again, {plural(len(self.contested), 'check')} came out otherwise"
        )

    def _decision(self, ruling: Ruling) -> Decision:
        old, new = first_answers(self.before), first_answers(self.after)
        gate = [case for case in self.gate if case in old]
        complete = ruling.verdict != "discard" or any(case in new for case in gate)
        if not gate or not complete:
            return Decision(ruling.verdict, ruling.reason, detail=self._detail(ruling))
        before, after = ({case: (answers.get(case) or old[case]).value for case in gate} for answers in (old, new))
        best = unit_means(before, self.layout.unit_of)
        now = race_status(best, unit_means({case: after[case] - before[case] for case in gate}, self.layout.unit_of))
        low, high = max(now.gain - 1.96 * now.error, -1.0), min(now.gain + 1.96 * now.error, 1.0)
        score = fmean(best.values()) + now.gain
        word, _, rest = ruling.reason.partition(": ")
        if word in ("better", "worse", "not shown to be better"):  # it was said before the interval was known
            word = "ahead at first" if ruling.verdict == "noise" and low > 0 else standing(ruling.verdict, low, high)
            ruling = replace(ruling, reason=f"{word}: {rest}")
        return Decision(ruling.verdict, ruling.reason, score, now.gain, low, high, detail=self._detail(ruling))

    def _detail(self, ruling: Ruling) -> DecisionDetail:
        """Cases that the candidate did not answer keep the best's results."""
        old = first_answers(self.before)
        before, after = list(old.values()), list((old | first_answers(self.after)).values())
        same_behaviour = audit_of(self.before)["behaviour"] == audit_of(self.after)["behaviour"]
        keep = "protocol_keep" if same_behaviour else "performance_keep"
        regressions = [mark for mark in self._marks() if mark.regressed and mark.must_have]
        detail: DecisionDetail = {
            "decision_class": keep if ruling.verdict == "keep" else "revert",
            "must_have_regressions": [{"case": mark.case, "check": mark.check} for mark in regressions],
            "mended": [str(finding) for finding in self._mended()],
            "contested": sorted({case for case, _ in self.contested}),
            "excused": sorted({case for case, _ in self.chance}),
            "tags": [BOUNDARY_CASE] if self.undone_by_judge else [],
            "must_have_pass_rate_before": pass_rates(before)["must_have_pass_rate"],
            "must_have_pass_rate_after": pass_rates(after)["must_have_pass_rate"],
        }
        tests = [case for case in old if self.layout.cases[case].part == "tests"]
        if tests:
            detail["failing_test_ids_before"] = sorted(
                one.case for one in before if one.case in tests and one.value < 1
            )
            detail["failing_test_ids_after"] = sorted(one.case for one in after if one.case in tests and one.value < 1)
            detail["trusted_test_source_used"] = any(is_trusted(self.layout.cases[case]) for case in tests)
        return detail
