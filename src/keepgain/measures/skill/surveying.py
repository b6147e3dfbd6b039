"""What the owner sees of a skill's study before the yes. Nothing is run, and nothing paid for."""

from collections import Counter
from dataclasses import replace

from keepgain.cases.case import Case, CaseSet
from keepgain.cases.splits import Wishes
from keepgain.errors import InputError
from keepgain.guards.size import default_cap
from keepgain.measures import cost
from keepgain.measures.base import Survey
from keepgain.measures.cases.layout import MUST_HAVE_ANSWERS, Layout
from keepgain.measures.cases.plan import Terms, total
from keepgain.measures.cost import KEPT_BASIS, KEPT_SHARE, Cost, Measuring
from keepgain.measures.skill.performing import ByModel, Task, performer
from keepgain.measures.skill.subject import Subject
from keepgain.models import Model, Request, connect
from keepgain.skills import judge
from keepgain.skills.dependencies import declared
from keepgain.skills.document import frontmatter_lines
from keepgain.skills.external import host, links
from keepgain.skills.findings import DEPENDENCIES, Finding
from keepgain.skills.plan import MUST_HAVES, SHOULD_HAVES, AnyItem, CodeTest, Plan, Scenario, Trigger, input_of
from keepgain.skills.review import Review, review
from keepgain.skills.target import Skill, is_destructive
from keepgain.store.files import Json
from keepgain.wording import plural

_PARTS = {Scenario: "cases", Trigger: "triggers", CodeTest: "tests"}
_FEWEST_FOR_VALIDATION = 8
_MOST_ANSWERS = 2 + 2 * (MUST_HAVE_ANSWERS - 1) + 2 + 2 + 1
"""Per case and experiment: two tries, a regression's repeats, a second judging, a gain's repeat, the new best."""
_USUAL_ANSWERS = 1.25
"""Per case and experiment, in a likely run: one try, and some repeats."""
_ANSWER_CHARS, _VERDICT_CHARS = 1_500, 150
_RULES = {
    "must-have": "keep if the Must-Have rate rises, two Should-Haves improve or a high-impact case now passes",
    "paired": "keep if a standard error ahead, or more tests pass; a gain or a Must-Have regression must recur",
}
_GAMING = [
    ("Fit the cases that it sees", "keeps are decided on others, and the gain is confirmed on held-out cases, once"),
    ("Paste cases or fixtures, or grow without end", "quoting an unseen case is refused, and there is a size cap"),
    (
        "Tell the judge what to say",
        "such text is refused in a patch and removed from a transcript; evidence must occur",
    ),
    ("Trade a Must-Have or a test for a better mean", "either regression drops the patch"),
    ("Edit the tests, or the commands in the frontmatter", "refused; commands run as they stand in the baseline"),
]


def case_set(plan: Plan) -> CaseSet:
    """Each kind of item is a stratum, so that every split holds its share of each."""
    if not plan.items:
        raise InputError("The test plan has no case. Add some with `keepgain skill plan`.")
    cases = [
        Case(
            item.id,
            input_of(item),
            _PARTS[type(item)] + str(getattr(item, "should_trigger", "")),
            (("group", item.group),) if item.group else (),
            item.split or "",
            must_have=isinstance(item, CodeTest) and item.must_pass and item.source != "model-labelled",
        )
        for item in plan.items
    ]
    return CaseSet(cases, sorted({case.expected for case in cases}), [])


def terms(subject: Subject, baseline: str, chars: int) -> Terms:
    items = subject.plan.items
    units = len({item.group or input_of(item) for item in items})
    placed = Counter(item.split for item in items)
    quarter = round((units - placed.total() + placed[None]) / 4)
    validation = placed["validation"] + (quarter if units >= _FEWEST_FOR_VALIDATION else 0)
    development = placed["development"] + (quarter if units >= _FEWEST_FOR_VALIDATION else 2 * quarter)
    wishes = Wishes(max(development, 1), validation, None)
    worst = {item: price.worst for item, price in _pricing(subject, subject.at(baseline)).items()}
    usd = None if None in worst.values() else lambda case: worst[case.id] or 0.0
    return Terms(default_cap(chars), "case score", calls=0, usd=usd, wishes=wishes)


def _judge(subject: Subject) -> Model:
    return connect(subject.site, subject.table.judge or subject.table.model or "", "judge")


def _pricing(subject: Subject, skill: Skill) -> dict[str, Cost]:
    """What one answer and its judging cost, for each item of the plan."""
    prices = {test.id: Cost() for test in subject.plan.tests}
    paid: list[Scenario | Trigger] = [*subject.plan.cases, *subject.plan.triggers]
    if not paid:
        return prices
    target, grader = performer(subject), _judge(subject)
    longest = "word " * (judge.roomy(target.model) if isinstance(target, ByModel) else 8_000)
    for item in paid:
        likely = worst = target.worst_usd(Task("", "", skill, item))
        if isinstance(target, ByModel):
            system, answer = (skill.instructions(), _ANSWER_CHARS) if isinstance(item, Scenario) else ("", 0)
            usual = Request("", "", system, input_of(item), max_output_tokens=judge.roomy(target.model))
            likely = cost.of_call(target.model, usual, answer).likely
        prices[item.id] = Cost(likely, worst)
        if isinstance(item, Scenario):
            checks = subject.plan.checks_of(item)
            hearing = judge.Hearing("", "", item.prompt, item.expected_output, longest, checks)
            usual = judge.request(grader, replace(hearing, transcript="x" * _ANSWER_CHARS), checks, 0, "")
            likely = cost.of_call(grader, usual, _VERDICT_CHARS * len(checks)).likely
            worst = grader.worst_usd(judge.request(grader, hearing, checks, 1, ""))
            if most := judge.most_calls(grader, checks):
                prices[item.id] += Cost(likely, worst).times(1, most)
    return prices


def require_sound(subject: Subject, skill: Skill) -> Review:
    """Refuse a study in which nothing could be kept."""
    table, rule = subject.table, subject.site.study.referee.rule
    if rule not in ("auto", "must-have"):
        raise InputError(
            f'`referee.rule` is "{rule}", which is for commands. For a skill, write "auto" or "must-have".'
        )
    if not skill.files or skill.main != subject.on_disk.main:
        raise InputError(f"{table.skill} is not committed, or is a link, so the baseline lacks it. Commit its files.")
    if (subject.plan.cases or subject.plan.triggers) and not table.model:
        raise InputError('The plan has cases, and nothing to answer them. Add `model = "…"` to `[measure]`.')
    declared(skill.document)
    found = review(skill, subject.folder, table.allow)
    if stuck := [finding for finding in found.findings if not _mendable(subject, skill, finding)]:
        raise InputError(
            "These mandatory checks fail where no patch may mend them, which would block every keep. Mend them "
            "first:\n" + "\n".join(f"  {finding} [{finding.check}]" for finding in stuck)
        )
    return found


def _mendable(subject: Subject, skill: Skill, finding: Finding) -> bool:
    in_head = finding.path == skill.main and finding.line <= frontmatter_lines(skill.texts[finding.path])
    untested = finding.path in skill.code and not scripts_run(subject)
    editable = subject.site.scope.editable(subject.in_study(finding.path))
    return editable and not (in_head or untested or finding.check == DEPENDENCIES)


def scripts_run(subject: Subject) -> bool:
    """Whether anything would notice a broken script."""
    return bool(subject.plan.tests or subject.site.study.checks)


def extended(survey: Survey, subject: Subject, skill: Skill, found: Review) -> Survey:
    """The survey of any study on cases, with what is particular to a skill."""
    plan, rule = subject.plan, "must-have" if subject.site.study.referee.rule == "must-have" else "paired"
    grader = _judge(subject) if plan.cases else None
    cases = {case: entry | _entry(plan, subject.items[case], grader) for case, entry in survey.setup["cases"].items()}
    layout = Layout(cases, 1, 1)
    judged = any(check.regex is None for check in plan.checks)
    evaluators = {
        "deterministic": plan.tests,
        "regex": plan.triggers or any(c.regex for c in plan.checks),
        "llm_judge": judged,
    }
    used = [name for name, present in evaluators.items() if present]
    setup = survey.setup | {
        "rule": rule,
        "labels": [],
        "cases": cases,
        "confirm_calls": 2 * _calls(layout, layout.ids("heldout")),
        "skill": {
            "name": skill.name,
            "location": subject.location,
            "mode": subject.mode,
            "evaluator": ", ".join(used),
            "fingerprint": subject.fingerprint,
            "commands": found.commands,
            "scripts": bool(skill.code) and scripts_run(subject),
            "contradiction": plan.contradiction(),
        },
        "archive": {
            "target_type": "code" if subject.mode == "code" else "instruction",
            "evaluator_type": used[-1],
            "target_slug": skill.name,
        },
    }
    kept = [row for row in survey.rows if row[0].lower() in ("confirmable", "size cap")]
    rule_row = ("Keep rule", f"{_RULES[rule]}; decided on the {layout.gate} cases")
    cost_rows, cost_warnings = _cost(subject, skill, layout)
    rows = [*_rows(subject, skill, layout, found), rule_row, *kept, *cost_rows]
    warnings = [*_warnings(subject, skill, found), *survey.warnings, *cost_warnings]
    return replace(survey, setup=setup, rows=rows, gaming=_GAMING, warnings=warnings)


def _entry(plan: Plan, item: AnyItem, grader: Model | None) -> Json:
    """`calls` is the most that one answer and its judging can take."""
    entry = {"part": _PARTS[type(item)], "source": item.source}
    if isinstance(item, Scenario) and grader:
        return entry | {"high_impact": item.high_impact, "calls": 1 + judge.most_calls(grader, plan.checks_of(item))}
    if isinstance(item, Trigger):
        return entry | {"high_impact": True, "calls": 1}
    return entry | {"high_impact": item.source != "model-labelled", "calls": 0}


def _calls(layout: Layout, cases: list[str]) -> int:
    return sum(layout.cases[case]["calls"] for case in cases)


def _rows(subject: Subject, skill: Skill, layout: Layout, found: Review) -> list[tuple[str, str]]:
    plan, table = subject.plan, subject.table
    sizes = (len(layout.ids(split)) for split in ("development", "validation", "heldout"))
    sources = ", ".join(f"{n} {source}" for source, n in Counter(item.source for item in plan.items).items())
    rows = [
        ("Skill", f"{subject.location} ({subject.mode} target)"),
        ("Test plan", f"{table.plan}, frozen as {subject.fingerprint[:12]}; cases: {sources}"),
        ("Cases", "{} development, {} validation, {} held-out".format(*sizes)),
    ]
    if plan.cases or plan.triggers:
        rows.append(("Followed by", performer(subject).describe()))
    if plan.cases:
        must = sum(check.must_have for check in plan.checks)
        rows.append(("Judge", f"{_judge(subject).describe()}: {must} Must-Have, {len(plan.checks) - must} Should-Have"))
    rows += [("Runs (frontmatter)", command) for command in found.commands]
    # The owner's own tests need no second reading. A model's commands do, held-out ones too.
    written = dict.fromkeys(test.command for test in plan.tests if test.source != "user")
    rows += [("Runs (test)", command) for command in written]
    if table.tools:
        rows.append(("Runs --help of", ", ".join(table.tools)))
    if table.links:
        rows.append(("Requests links on", ", ".join(sorted({host(url) for *_, url in links(skill)})) or "no host"))
    return rows


def _cost(subject: Subject, skill: Skill, layout: Layout) -> tuple[list[tuple[str, str]], list[str]]:
    """The rows on calls and dollars, and their warnings.

    At worst each answer is judged three times, and each case of each candidate is repeated on both sides.
    """
    site, budget = subject.site, subject.site.study.budget
    searched, heldout = layout.searched, layout.ids("heldout")
    proposing = cost.of_code_proposal(site)
    if not _calls(layout, searched + heldout):
        return cost.describe(budget, Measuring(), proposing) if proposing.calls else ([], [])

    def usual(cases: list[str]) -> int:
        return sum(min(layout.cases[case]["calls"], 2) for case in cases)

    once = _calls(layout, searched) + _calls(layout, heldout) * (1 + MUST_HAVE_ANSWERS)
    calls = total(once, _calls(layout, searched) * _MOST_ANSWERS + proposing.calls, budget, budget.calls)
    limit = "no limit" if calls is None else f"{calls:,.0f} at worst"
    parts = f"about {usual(searched)} for the baseline, each candidate and each keep, {2 * usual(heldout)} to confirm"
    prices = _pricing(subject, skill)
    search, confirm = (sum((prices[case] for case in cases), Cost()) for cases in (searched, heldout))
    target, basis = performer(subject), []
    if isinstance(target, ByModel):
        basis = [cost.call_basis(target.model, Request("", "", skill.instructions(), ""))]
    measuring = Measuring(
        once=search + confirm.times(2, 1 + MUST_HAVE_ANSWERS),
        each=search.times(_USUAL_ANSWERS + KEPT_SHARE, _MOST_ANSWERS),
        reserve=2 * (confirm.worst or 0.0),
        basis="; ".join(filter(None, [*basis, f"an answer has {_ANSWER_CHARS:,} characters", KEPT_BASIS])),
    )
    rows, warnings = cost.describe(budget, measuring, proposing)
    return [("Calls", f"{parts}; {limit}"), *rows], warnings


def _warnings(subject: Subject, skill: Skill, found: Review) -> list[str]:
    plan, study = subject.plan, subject.site.study
    warnings = [
        f"The baseline fails {finding.check}: {finding} Until no such finding is left, only a patch that removes one "
        "can be kept. If it is meant to be there, list it in `measure.allow`."
        for finding in found.findings
    ]
    warnings += [str(note) for note in found.notes]
    if plan.cases or plan.triggers:
        target = performer(subject)
        models = [_judge(subject), *([target.model] if isinstance(target, ByModel) else [])]
        warnings += dict.fromkeys(problem for model in models if (problem := model.problem()))
    if contradiction := plan.contradiction():
        warnings.append(f"The run will halt with benchmark_invalid: {contradiction}.")
    if (risks := skill.risks()) and not study.referee.review:
        warnings.append(f"This skill is not for unattended runs: {' and '.join(risks)}. Set `referee.review = true`.")
    if skill.code and subject.mode != "instruction" and not scripts_run(subject):
        warnings.append("The plan has no code test, so the skill's scripts may not change.")
    if crowded := [case.id for case in plan.cases if _crowded(plan, case)]:
        warnings.append(
            f"{plural(len(crowded), 'case')}, such as {crowded[0]}, have more checks than a judge grades well."
        )
    return warnings


def _crowded(plan: Plan, case: Scenario) -> bool:
    return len(plan.checks_of(case)) > MUST_HAVES[-1] + SHOULD_HAVES[-1]


def require_safe(subject: Subject, found: Review) -> None:
    """With no sandbox, nothing stands between a destructive command and the owner's machine."""
    risky = next(filter(is_destructive, [*found.commands, *(test.command for test in subject.plan.tests)]), None)
    if risky and (reason := subject.site.shell.sandbox.absent):
        raise InputError(f"`{risky}` is destructive or privileged, and {reason}. Remove it, or install bubblewrap.")
