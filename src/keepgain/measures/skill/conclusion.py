"""How far to trust a skill's run, and what to do with its result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from keepgain.cases.case import Case
from keepgain.measures.cases import outcome as paired
from keepgain.measures.cases.layout import TIE, of_side
from keepgain.measures.skill.diagnosis import INVALID
from keepgain.measures.skill.results import Frozen, audit_of, findings_of, firsts, pass_rates, unstable
from keepgain.referee.cases import FEWEST
from keepgain.referee.must_have import Mark
from keepgain.skills.findings import MANDATORY, beyond
from keepgain.store.files import Json
from keepgain.store.records import Outcome, Sample
from keepgain.store.state import RunState
from keepgain.wording import plural

STRONG, IMPROVED = "already strong", "improved and worth keeping"
REVIEW, WEAK = "needs human review", "benchmark too weak to conclude"
SATURATED = "Possible benchmark saturation: every {split} case passes. Add harder ones before calling the skill mature."
_LEVELS = ("preliminary", "moderate", "high")
_SEVERAL = 2


def conclude(state: RunState, cases: Mapping[str, Case], invalid: str | None) -> Outcome:
    run = _Run.of(state)
    result = _measured(state, cases, run)
    if state.kept and invalid:
        result = Outcome("unconfirmed", f"{INVALID}: {invalid}")
    elif result.verdict == "confirmed" and (fault := run.fault()):
        result = replace(result, verdict="unconfirmed", reason=fault)
    confidence, limits = run.confidence()
    recommendation, why = run.recommendation(result, invalid)
    detail = run.detail() | {"confidence": confidence, "limits": limits, "recommendation": recommendation, "why": why}
    detail[INVALID] = invalid
    detail["saturation"] = run.saturation()
    notes = [note for note in result.notes if "passes every held-out" not in note]
    return replace(result, notes=notes, detail=result.detail | {"skill": detail, "archive": run.archive(confidence)})


def _measured(state: RunState, cases: Mapping[str, Case], run: "_Run") -> Outcome:
    """The engine's own confirmation, on the cases alone, less the tests that were flaky to begin with."""
    flaky = unstable(run.before)

    def usable(samples: Sequence[Sample]) -> list[Sample]:
        return [sample for sample in samples if sample.case and sample.case not in flaky]

    of_best = {commit: usable(samples) for commit, samples in state.of_best.items()}
    return paired.conclude(replace(state, of_best=of_best, confirmation=list(map(usable, state.confirmation))), cases)


@dataclass(frozen=True)
class _Run:
    state: RunState
    frozen: Frozen
    before: list[Sample]
    after: list[Sample]
    """The baseline's and the best's samples: from the confirmation, or else from the search."""

    @classmethod
    def of(cls, state: RunState) -> "_Run":
        if samples := [sample for samples in state.confirmation for sample in samples]:
            return cls(state, Frozen.of(state), of_side(samples, "best"), of_side(samples, "candidate"))
        before, after = (state.of_best.get(commit, []) for commit in (state.baseline, state.best))
        return cls(state, Frozen.of(state), before, after)

    def regressions(self) -> list[Mark]:
        return [mark for mark in self.frozen.marks(self.before, self.after, ()) if mark.regressed]

    def broken(self) -> list[Mark]:
        """Regressions of a test, or of a Must-Have that did not hold when it was repeated."""
        answers = firsts(self.after)
        return [
            mark
            for mark in self.regressions()
            if (mark.must_have or mark.evaluator == "test")
            and mark.check not in answers[mark.case].detail.get("held_when_repeated", ())
        ]

    def fault(self) -> str | None:
        if broken := self.broken():
            what = "a deterministic test" if broken[0].evaluator == "test" else f"the Must-Have {broken[0].check}"
            return f"the best breaks {what} on case {broken[0].case}"
        left = [finding for finding in findings_of(self.after) if finding.check in MANDATORY]
        return f"{left[0].check} still fails: {left[0]}" if left else None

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
        cases = self.frozen.layout.cases
        generated = sum(not self.frozen.trusted(case) for case in cases)
        exact = all(self.frozen.part(case) == "tests" for case in cases)
        level = 0 if 2 * generated > len(cases) else 2 if exact and not generated else 1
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
        if self.frozen.skill["mode"] != "instruction" and not any(self.frozen.part(case) == "tests" for case in cases):
            limits.append("No test ran the skill's scripts.")
        if any(cases[case]["source"] == "project" and sample.value < 1 for case, sample in firsts(self.after).items()):
            limits.append("The skill's own suite fails, so it protected nothing.")
        return _LEVELS[max(level, 0)], limits

    def recommendation(self, result: Outcome, invalid: str | None) -> tuple[str, str]:
        state, answers = self.state, firsts(self.after)
        mended = beyond(findings_of(self.before), findings_of(self.after))
        if invalid:
            return WEAK, f"{INVALID}: {invalid}. Mend the plan, then begin a new run"
        if state.stop == "ungraded" or not (answers or findings_of(self.after)):
            return WEAK, state.stop_detail if state.stop == "ungraded" else "no case was graded"
        if fault := self.fault():
            return REVIEW, fault
        if len(self.contested()) >= _SEVERAL:
            return REVIEW, f"the judge disagreed with itself on {plural(len(self.contested()), 'case')}"
        if result.verdict == "confirmed":
            return IMPROVED, "the gain held on cases that no run had used"
        if result.verdict == "unconfirmed" and mended:
            return REVIEW, f"it mends {plural(len(mended), 'finding')}, but the held-out cases do not confirm a gain"
        if result.verdict == "unconfirmed":
            return REVIEW if (result.gain or 0) < 0 else WEAK, result.reason
        if state.stop != "perfect":
            return REVIEW, "it has weaknesses, and no patch mended one"
        if len(answers) < FEWEST or any(
            answers[case].value < 1 - TIE for case in answers.keys() - unstable(self.after)
        ):
            return WEAK, f"{state.stop_detail}, and the plan needs more or harder cases"
        return STRONG, state.stop_detail

    def saturation(self) -> str | None:
        split = "heldout" if self.state.confirmation else self.frozen.layout.gate
        values = [sample.value for case, sample in firsts(self.after).items() if case in self.frozen.layout.ids(split)]
        full = values and min(values) >= 1 - TIE
        return SATURATED.format(split=split.replace("heldout", "held-out")) if full else None

    def detail(self) -> Json:
        return {
            "mode": self.frozen.skill["mode"],
            "evaluator": self.frozen.skill["evaluator"],
            "baseline": pass_rates(self.before),
            "best": pass_rates(self.after),
            "findings_before": [str(finding) for finding in findings_of(self.before)],
            "findings_after": [str(finding) for finding in findings_of(self.after)],
            "mended": [str(finding) for finding in beyond(findings_of(self.before), findings_of(self.after))],
            "unverified": audit_of(self.after).get("unverified", []),
            "regressions": [{"case": m.case, "check": m.check, "must_have": m.must_have} for m in self.regressions()],
        }

    def archive(self, confidence: str) -> Json:
        if self.fault() or len(self.contested()) >= _SEVERAL:
            return {"refusal": self.fault() or "the judge was unstable"}
        record: Json = {"confidence": {"preliminary": "low", "moderate": "medium", "high": "high"}[confidence]}
        for name, samples in (("before", self.before), ("after", self.after)):
            checks = [check for sample in firsts(samples).values() for check in sample.detail["checks"].values()]
            passed = [check["result"] for check in checks if check["must_have"]]
            record[f"must_have_status_{name}"] = {"passed": sum(passed), "failed": len(passed) - sum(passed)}
        return record
