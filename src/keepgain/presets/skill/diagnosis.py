"""The diagnosis that a proposer reads, and the stops. Nothing here names a validation or held-out case to it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from keepgain.cases.case import bare_words
from keepgain.measures.cases.layout import TIE, Layout, lost_answers, of_side
from keepgain.presets.skill.results import SkillTerms, findings_of, first_answers, marks_of, unstable
from keepgain.referee.must_have import Mark
from keepgain.skills.findings import COMPOSITIONS, DEPENDENCIES, EXTERNAL, MANDATORY, Finding
from keepgain.skills.plan import CodeTest, Scenario, SkillPlan, Trigger
from keepgain.skills.target import skill_at
from keepgain.store.records import Sample
from keepgain.store.state import RunState
from keepgain.wording import clip, plural, some
from keepgain.workspace.git import Repo

INVALID = "benchmark_invalid"
_CLAIM = re.compile(rf"{INVALID}\W+([\w.-]*\w)\W+(.{{12,}})")
_PATCHES_SHOWN = 5


def diagnosis(state: RunState, plan: SkillPlan, best: str) -> str:
    """The most useful part comes first, since a brief may clip it."""
    layout, samples = Layout.of(state), state.of_best.get(best, [])
    development = [sample for case, sample in first_answers(samples).items() if case in layout.ids("development")]
    findings = findings_of(samples)
    external = [str(finding) for finding in findings if finding.check == EXTERNAL]
    mandatory = [f"{finding} [{finding.check}]" for finding in findings if finding.check in MANDATORY]
    shaky = unstable(samples)
    failing = [sample for sample in development if sample.value < 1 and sample.case not in shaky]
    first = "a mandatory check: nothing else is kept while one fails" if mandatory else "the first one below"
    sections = {
        "Mismatches with the tools' own help and the web, which outrank the skill": external[:12],
        "Mandatory checks that fail": mandatory[:12],
        "Failing development tests": _tests(plan, failing),
        "Failing checks on the development cases": _checks(plan, development),
        "Development requests on which the description misleads": _triggers(plan, failing),
        "What patches that were not kept changed": _moved(state, plan, best),
    }
    listed = [f"{title}:\n" + "\n".join(f"- {line}" for line in lines) for title, lines in sections.items() if lines]
    lead = (
        f"Patch one weakness: {first}."
        if external or mandatory or failing
        else "The best passes every development case."
    )
    return "\n\n".join([f"{lead} {_rules(plan)}", *listed])


def _rules(plan: SkillPlan) -> str:
    frontmatter = (
        "Of the frontmatter, only `description` may change" if plan.triggers else "Leave any frontmatter as it is"
    )
    return (
        "Keeps are judged on other cases, so a general rule beats one for a single case, and a patch that breaks a "
        f"Must-Have or a passing test is dropped. {frontmatter}. If a test below contradicts the skill's own "
        f"documentation, do not patch toward it: make any small edit, with the hypothesis "
        f"`{INVALID} <its id> <the sentence, quoted>`."
    )


def _quoted(text: str, limit: int) -> str:
    return json.dumps(clip(text, limit), ensure_ascii=False)


def _tests(plan: SkillPlan, failing: Sequence[Sample]) -> list[str]:
    tests: dict[str | None, CodeTest] = {test.id: test for test in plan.tests}
    lines = []
    for sample in sorted((s for s in failing if s.case in tests), key=lambda s: not tests[s.case].must_pass):
        test, detail = tests[sample.case], sample.detail
        files = "".join(f"; {name} holds {_quoted(text, 200)}" for name, text in test.files.items())
        faults = detail["checks"]["test"]["evidence"]
        lines.append(
            f"{test.id}{' (must pass)' * test.must_pass}: `{test.command}`{files}: {faults}"
            f"; stdout {_quoted(detail['stdout'], 200)}; stderr {_quoted(detail['stderr'][-300:], 300)}"
        )
    return lines[:8]


def _checks(plan: SkillPlan, development: Sequence[Sample]) -> list[str]:
    cases: dict[str | None, Scenario] = {case.id: case for case in plan.cases}
    answers = [sample for sample in development if sample.case in cases]
    fails = Counter(
        name for sample in answers for name, check in sample.detail["checks"].items() if not check["result"]
    )
    lines = []
    for check in sorted((c for c in plan.checks if c.id in fails), key=lambda c: (not c.must_have, -fails[c.id])):
        graded = [sample for sample in answers if check.id in sample.detail["checks"]]
        rule = f" Its rule: {_quoted(check.source_rule[0], 200)}" if check.source_rule else ""
        level = "Must-Have" if check.must_have else "Should-Have"
        level += ", of the task's outcome" if check.outcome else ""
        failing = some([sample.case or "" for sample in graded if not sample.detail["checks"][check.id]["result"]], 6)
        lines.append(f"{check.id} ({level}) fails {fails[check.id]} of {len(graded)} ({failing}): {check.text}{rule}")
    return lines


def _triggers(plan: SkillPlan, failing: Sequence[Sample]) -> list[str]:
    triggers: dict[str | None, Trigger] = {trigger.id: trigger for trigger in plan.triggers}
    wrong = [triggers[sample.case] for sample in failing if sample.case in triggers]
    return [f"{_quoted(t.query, 200)} should{'' if t.should_trigger else ' not'} load the skill" for t in wrong[:10]]


def _moved(state: RunState, plan: SkillPlan, best: str) -> list[str]:
    """By check, what each dropped patch of this best mended and broke, so that the next can keep the one part.

    A patch is often given up before it meets a development case, so all cases count. An outcome check belongs to its
    case, and goes unnamed.
    """
    layout, outcomes = Layout.of(state), {check.id for check in plan.checks if check.outcome}

    def counted(word: str, marks: Iterable[Mark]) -> list[str]:
        moved = {("the outcome" if mark.check in outcomes else mark.check, mark.case) for mark in marks}
        cases = Counter(check for check, _ in sorted(moved))
        return [f"{word} {check} on {plural(times, 'case')}" for check, times in cases.most_common(4)]

    dropped = [one for one in state.experiments if one.parent == best and one.decision and one.verdict != "keep"]
    lines = []
    for experiment in dropped[-_PATCHES_SHOWN:]:
        marks = marks_of(layout, state.of_best.get(best, []), of_side(experiment.samples, "candidate"), ())
        parts = counted("mended", (mark for mark in marks if mark.improved))
        parts += counted("broke", (mark for mark in marks if mark.regressed))
        if asked := {mark.case for mark in marks}:
            lines.append(f"experiment {experiment.n}, of {plural(len(asked), 'case')}: {', '.join(parts) or 'nothing'}")
    return lines


def invalidity(state: RunState, repo: Repo) -> str | None:
    """The evidence that a frozen test is wrong: another test, or the baseline's own words, quoted by the proposer."""
    layout, terms = Layout.of(state), state.read(SkillTerms)
    if terms.contradiction:
        return terms.contradiction
    for experiment in state.experiments:
        claim = _CLAIM.search(experiment.hypothesis)
        if claim and claim[1] in layout.ids("development"):
            for path, text in skill_at(repo, state.baseline, terms.location, terms.name).texts.items():
                if len(bare_words(claim[2])) >= 10 and bare_words(claim[2]) in bare_words(text):
                    quote = claim[2].strip("\"'` ")
                    return f'experiment {experiment.n} reports that {claim[1]} contradicts {path}: "{quote}"'
    return None


def unmendable(state: RunState) -> Finding | None:
    """A command of the frontmatter that fails, where no script could be patched to make it pass."""
    findings = [] if state.read(SkillTerms).scripts else findings_of(state.of_best.get(state.origin, []))
    return next((finding for finding in findings if finding.check in (DEPENDENCIES, COMPOSITIONS)), None)


def stop(state: RunState) -> tuple[str, str] | None:
    layout, samples = Layout.of(state), state.of_best.get(state.best, [])
    if finding := unmendable(state):
        advice = "If it needs a key or the network, see `pass_env` and `network` in `[sandbox]`"
        return "dependencies", f"{finding} That blocks every keep. {advice}"
    if not samples:
        return None
    answers, searched = first_answers(samples), layout.searched
    written_off = {case for case, _ in lost_answers(state.unscored, "best")} if answers else set()
    paid = [case for case in searched if layout.cases[case].part != "tests" and case not in written_off]
    if 2 * len(lost := [case for case in paid if case not in answers]) > len(paid):
        reasons = Counter(each.reason for each in state.unscored if each.commit == state.best)
        causes = "; ".join(f"for {times}, {reason}" for reason, times in reasons.most_common(3))
        advice = "Name a stronger `model` or `judge`, or raise its `max_output_tokens`"
        return "ungraded", f"{len(lost)} of {plural(len(paid), 'case')} got no grade: {causes}. {advice}"
    failing = {case for case, sample in answers.items() if sample.value < 1 - TIE} - unstable(samples)
    gate = layout.deciding
    tests = [answers[case].detail["checks"]["test"] for case in failing if layout.cases[case].part == "tests"]
    critical = any(test["must_have"] for test in tests)
    if findings_of(samples) or critical or failing.intersection(gate):
        return None
    who = "baseline" if state.best == state.baseline else "best"
    if failing:
        return "perfect", f"the {who} passes all {len(gate)} {layout.gate} cases, so they cannot show a gain"
    return "perfect", f"the {who} passes all {plural(len(answers), 'case')} of the search, and has no finding"
