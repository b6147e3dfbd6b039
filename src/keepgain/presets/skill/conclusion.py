"""How far to trust a skill's run, and what to do with its result."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from keepgain.measures.cases import must_have
from keepgain.measures.cases.layout import TIE, Layout
from keepgain.presets.skill import recheck, shorter, worth
from keepgain.presets.skill.diagnosis import INVALID, stop
from keepgain.presets.skill.results import (
    SkillTerms,
    audit_of,
    baseline_and_best,
    findings_of,
    first_answers,
    is_trusted,
    marks_of,
    pass_rates,
    unstable,
)
from keepgain.referee.cases import FEWEST
from keepgain.referee.must_have import Mark
from keepgain.skills.findings import MANDATORY, new_findings
from keepgain.store.details import SkillSummary, Worth
from keepgain.store.files import Json
from keepgain.store.records import Outcome, Sample
from keepgain.store.state import RunState
from keepgain.wording import plural, some

STRONG, IMPROVED = "already strong", "improved and worth keeping"
REVIEW, WEAK = "needs human review", "benchmark too weak to conclude"
SATURATED = "Possible benchmark saturation: every {split} case passes. Add harder ones before calling the skill mature."
_LEVELS = ("preliminary", "moderate", "high")
_SEVERAL = 2


def review(state: RunState, result: Outcome, invalid: str | None, cuts: Sequence[str] = ()) -> Outcome:
    """The confirmation's outcome, with a skill's objections, confidence and recommendation.

    `cuts` are the sentences that a shorter best lacks, and that no check covers.
    """
    run = _Run.of(state)
    if state.kept and invalid:
        result = Outcome("unconfirmed", f"{INVALID}: {invalid}")
    elif state.confirmation and (fault := run.fault()):
        result = replace(result, verdict="unconfirmed", reason=fault)
    summary = run.summary(result, invalid)
    detail = result.detail | {"skill": summary, "archive": run.archive(summary["confidence"])}
    if "shorter" in detail:
        detail["archive"] = {"refusal": "the best is shorter, and no gain was confirmed"}
    if cuts:
        summary["unchecked_cuts"], detail["caveat"] = list(cuts), f"it {shorter.described(cuts)}"
    if found := None if invalid else worth.summary(state, confirmed=result.verdict == "confirmed"):
        summary["worth"] = found
    if summary["recommendation"] in (STRONG, IMPROVED) and (objection := _objection(found, cuts)):
        summary["recommendation"], summary["why"] = REVIEW, f"{summary['why']}, but {objection}"
    return replace(result, detail=detail)


def _objection(found: Worth | None, cuts: Sequence[str]) -> str | None:
    """Why a skill that passes its checks should not simply be recommended."""
    if found and found["verdict"] in (worth.NOTHING, worth.HARMS):
        return f"the model does {'as well' if found['verdict'] == worth.NOTHING else 'better'} with no skill"
    if cuts and shorter.gives_an_order(cuts[0]):
        return f"no check covers a rule that it removes: {cuts[0]}"
    return None


@dataclass(frozen=True)
class _Run:
    state: RunState
    layout: Layout
    before: list[Sample]
    after: list[Sample]
    """The baseline's and the best's samples: from the confirmation, or else from the search."""

    @classmethod
    def of(cls, state: RunState) -> "_Run":
        return cls(state, Layout.of(state), *baseline_and_best(state))

    def regressions(self) -> list[Mark]:
        """In the first answers, less the Must-Haves that held when they were repeated."""
        marks = [mark for mark in marks_of(self.layout, self.before, self.after, ()) if mark.regressed]
        if not recheck.applies(self.state):
            return marks
        stand = {key for keys in self._must_haves() for key in keys}
        return [m for m in marks if m.evaluator == "test" or not m.must_have or (m.case, m.check) in stand]

    def _must_haves(self) -> tuple[list[recheck.Check], list[recheck.Check]]:
        """Those that the best breaks, and those that it mostly fails."""
        if recheck.applies(self.state) and isinstance(found := recheck.recheck(self.state), recheck.Rechecked):
            return found.broken, found.doubtful
        return must_have.broken(self.layout, *self._judged()), must_have.regressed(self.layout, *self._judged())

    def fault(self) -> str | None:
        """What the best breaks or leaves broken. Must-Haves go by their majority, and a test by one regression."""
        if tests := [mark for mark in self.regressions() if mark.evaluator == "test"]:
            return f"the best breaks a deterministic test on case {tests[0].case}"
        if broken := self._must_haves()[0]:
            case, check = broken[0]
            return f"the best breaks the Must-Have {check} on case {case}"
        left = [finding for finding in findings_of(self.after) if finding.check in MANDATORY]
        return f"{left[0].check} still fails: {left[0]}" if left else None

    def _judged(self) -> tuple[list[Sample], list[Sample]]:
        cases = {case for case, entry in self.layout.cases.items() if entry.part != "tests"}
        return [one for one in self.before if one.case in cases], [one for one in self.after if one.case in cases]

    def contested(self) -> set[str]:
        decisions = [experiment.decision for experiment in self.state.experiments if experiment.decision]
        return {case for decision in decisions for case in decision.detail.get("contested", ())}

    def everything(self) -> list[Sample]:
        searched = [sample for samples in self.state.of_best.values() for sample in samples]
        return [sample for sample in (*searched, *self.before, *self.after) if sample.case]

    def _graded(self, basis: str) -> set[str | None]:
        return {s.case for s in self.everything() if any(c["basis"] == basis for c in s.detail["checks"].values())}

    def confidence(self) -> tuple[str, list[str]]:
        """It follows the evaluator's strength and the tests' source, and falls a step for any instability."""
        cases = self.layout.cases
        generated = sum(not is_trusted(entry) for entry in cases.values())
        tests = sum(entry.part == "tests" for entry in cases.values())
        level = 0 if 2 * generated > len(cases) else 1
        if tests == len(cases) and not generated:
            level = 2
        limits = [f"{generated} of {plural(len(cases), 'case')} are model-labelled; add your own."] if generated else []
        by_version = [*self.state.of_best.values(), self.before, self.after]
        doubts: dict[str, tuple[Collection[object], int]] = {
            "judged by plain yes-or-no questions, without evidence": (self._graded("plain"), 1),
            "on which the judge cited what the transcript lacks": (self._graded("unsupported"), _SEVERAL),
            "on which the judge disagreed with itself": (self.contested(), _SEVERAL),
            "whose test is flaky, and counted for nothing": (set[str]().union(*map(unstable, by_version)), 1),
            "whose transcript spoke to the judge": ({s.case for s in self.everything() if s.detail.get("orders")}, 1),
        }
        limits += [f"{plural(len(found), 'case')} {what}." for what, (found, _) in doubts.items() if found]
        level -= any(len(found) >= enough for found, enough in doubts.values()) or self.state.stop == "ungraded"
        if self.state.read(SkillTerms).mode != "instruction" and not tests:
            limits.append("No test ran the skill's scripts.")
        samples = self.everything()
        skipped = {check for sample in samples for check in sample.detail.get("not_applicable", ())}
        if never := sorted(skipped - {check for sample in samples for check in sample.detail["checks"]}):
            limits.append(f"{plural(len(never), 'check')} applied to no case, and tested nothing: {some(never)}.")
        limits += self.state.read(SkillTerms).limits
        failing = [case for case, sample in first_answers(self.after).items() if sample.value < 1]
        if any(cases[case].source == "project" for case in failing):
            limits.append("The skill's own suite fails, so it protected nothing.")
        return _LEVELS[max(level, 0)], limits

    def recommendation(self, result: Outcome, invalid: str | None) -> tuple[str, str]:
        state, answers = self.state, first_answers(self.after)
        mended = new_findings(findings_of(self.before), findings_of(self.after))
        if invalid:
            return WEAK, f"{INVALID}: {invalid}. Mend the plan, then begin a new run"
        if state.stop == "ungraded" or not (answers or findings_of(self.after)):
            return WEAK, state.stop_detail if state.stop == "ungraded" else "no case was graded"
        if fault := self.fault():
            return REVIEW, fault
        if doubtful := self._must_haves()[1]:
            case, check = doubtful[0]
            return REVIEW, f"the Must-Have {check} mostly fails on case {case}, though chance could explain that"
        if len(self.contested()) >= _SEVERAL:
            return REVIEW, f"the judge disagreed with itself on {plural(len(self.contested()), 'case')}"
        if result.verdict == "confirmed" and "shorter" in result.detail:
            return IMPROVED, "it is shorter, and no loss showed on cases that no run had used"
        if result.verdict == "confirmed":
            return IMPROVED, "the gain held on cases that no run had used"
        if result.verdict == "unconfirmed" and mended:
            return REVIEW, f"it mends {plural(len(mended), 'finding')}, but the held-out cases do not confirm a gain"
        if result.verdict == "unconfirmed":
            return REVIEW if (result.gain or 0) < 0 else WEAK, result.reason
        # A search that went on to shorten the skill may have ended for another reason.
        name, reason = stop(state) or ("", "")
        if name != "perfect":
            return REVIEW, "it has weaknesses, and no patch mended one"
        stable = answers.keys() - unstable(self.after)
        if len(answers) < FEWEST or any(answers[case].value < 1 - TIE for case in stable):
            return WEAK, f"{reason}, and the plan needs more or harder cases"
        return STRONG, reason

    def saturation(self) -> str | None:
        split = "heldout" if self.state.confirmation else self.layout.gate
        values = [sample.value for case, sample in first_answers(self.after).items() if case in self.layout.ids(split)]
        full = values and min(values) >= 1 - TIE
        return SATURATED.format(split=split.replace("heldout", "held-out")) if full else None

    def summary(self, result: Outcome, invalid: str | None) -> SkillSummary:
        confidence, limits = self.confidence()
        recommendation, why = self.recommendation(result, invalid)
        return {
            "confidence": confidence,
            "limits": limits,
            "recommendation": recommendation,
            "why": why,
            "benchmark_invalid": invalid,
            "saturation": self.saturation(),
            "mode": self.state.read(SkillTerms).mode,
            "evaluator": self.state.read(SkillTerms).evaluator,
            "baseline": pass_rates(self.before),
            "best": pass_rates(self.after),
            "findings_before": [str(finding) for finding in findings_of(self.before)],
            "findings_after": [str(finding) for finding in findings_of(self.after)],
            "mended": [str(finding) for finding in new_findings(findings_of(self.before), findings_of(self.after))],
            "unverified": audit_of(self.after).get("unverified", []),
            "regressions": [{"case": m.case, "check": m.check, "must_have": m.must_have} for m in self.regressions()],
        }

    def archive(self, confidence: str) -> Json:
        if self.fault() or len(self.contested()) >= _SEVERAL:
            return {"refusal": self.fault() or "the judge was unstable"}
        record: Json = {"confidence": {"preliminary": "low", "moderate": "medium", "high": "high"}[confidence]}
        for name, samples in (("before", self.before), ("after", self.after)):
            checks = [check for sample in first_answers(samples).values() for check in sample.detail["checks"].values()]
            passed = [check["result"] for check in checks if check["must_have"]]
            record[f"must_have_status_{name}"] = {"passed": sum(passed), "failed": len(passed) - sum(passed)}
        return record
