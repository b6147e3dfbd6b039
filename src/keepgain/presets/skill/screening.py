"""Which checks apply to a case, and which ask for an action. The judge says so once in a run, before any answer.

It sees no transcript for this, so every version gets the same checks, and no patch can make one go away.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from keepgain.graders.judge_request import listed, one_by_one
from keepgain.measures import cost
from keepgain.models import Answer, Model, Request, object_schema
from keepgain.models.replies import listed_objects
from keepgain.presets.skill.subject import SkillUnderTest
from keepgain.presets.skill.traces import files_text
from keepgain.skills.plan import Scenario, SkillCheck
from keepgain.skills.scan import redact
from keepgain.store.files import Json
from keepgain.wording import abridge, clip

NO_TOOLS = "it asks for an action, and the target has no tools"
_MOST_CASES, _MOST_CHARS = 24, 24_000
"""In one call."""
_FILE_CHARS, _REPLY_CHARS = 3_000, 400
_TRIES = 2
_SYSTEM = """\
You screen the checks by which an assistant's answers to some requests will be graded. Answer no request.
`actions`: the checks that are true only if the assistant itself does something with tools, such as running a test or \
editing a file. A check on what it says, shows or advises is none, and neither is a mere prohibition.
`not_applicable`: each check that has no bearing on a case that lists it, because its condition cannot arise there. \
A check that is only hard to meet, or that the user asks to skip, applies. If in doubt, it applies.
Reply in JSON, {"actions": [{"check"}], "not_applicable": [{"case", "check", "why"}]}. Both are usually empty."""
_TEXT: Json = {"type": "string"}
_SCHEMA = object_schema(
    actions={"type": "array", "items": object_schema(check=_TEXT)},
    not_applicable={"type": "array", "items": object_schema(case=_TEXT, check=_TEXT, why=_TEXT)},
)


@dataclass(frozen=True)
class Screened:
    """The checks of one case."""

    checks: list[SkillCheck]
    """Those to grade."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By id, why each of the others does not apply."""


def screen(model: Model, subject: SkillUnderTest, stage: str) -> dict[str, Screened]:
    """By case. Where the judge gives no readable reply, the plan's own word stands."""
    batches = _batches(subject)
    replies: dict[int, Answer] = {}
    for attempt in range(0 if one_by_one(model) else _TRIES):
        waiting = [at for at in range(len(batches)) if at not in replies or not _is_read(replies[at])]
        requests = [_request(model, subject, batches[at], f"screen/{at}/{attempt}", stage) for at in waiting]
        replies |= zip(waiting, model.ask_all(requests) if requests else [], strict=True)
    return {
        case.id: _screened(subject, case, replies.get(at, Answer("unusable")))
        for at, cases in enumerate(batches)
        for case in cases
    }


def screening_cost(model: Model, subject: SkillUnderTest) -> cost.Cost:
    requests = [] if one_by_one(model) else [_request(model, subject, cases, "", "") for cases in _batches(subject)]
    once = sum((cost.of_call(model, request, _REPLY_CHARS) for request in requests), cost.Cost())
    return once.times(1, _TRIES)


def _is_read(answer: Answer) -> bool:
    return answer.ok or any(listed_objects(answer, key) for key in ("actions", "not_applicable"))


def _screened(subject: SkillUnderTest, case: Scenario, reply: Answer) -> Screened:
    actions = [entry.get("check") for entry in listed_objects(reply, "actions")]
    checks = [
        check.model_copy(update={"action": check.id in actions}) if check.action is None else check
        for check in subject.plan.checks_of(case)
    ]
    said = [entry for entry in listed_objects(reply, "not_applicable") if entry.get("case") == case.id]
    # An outcome check was written for its case, and a prohibition can be broken anywhere.
    skipped = {
        check.id: clip(redact(str(entry.get("why") or "the judge gave no reason")), 200)
        for check in checks
        for entry in said
        if entry.get("check") == check.id and not (check.outcome or check.forbids)
    }
    impossible = {check.id: NO_TOOLS for check in checks if check.action and not subject.has_tools}
    skipped |= impossible
    if len(skipped) == len(checks):  # The plan's author thought otherwise, and is more likely right.
        skipped = impossible
    return Screened([check for check in checks if check.id not in skipped], skipped)


def _batches(subject: SkillUnderTest) -> list[list[Scenario]]:
    batches: list[list[Scenario]] = []
    room = 0
    for case in subject.plan.cases:
        chars = len(_shown(subject, case)) + len(listed([c for c in subject.plan.checks_of(case) if c.outcome]))
        if chars > room or len(batches[-1]) == _MOST_CASES:
            batches.append([])
            room = _MOST_CHARS
        batches[-1].append(case)
        room -= chars
    return batches


def _shown(subject: SkillUnderTest, case: Scenario) -> str:
    return f"{abridge(case.prompt, _FILE_CHARS, head=0.5)}{files_text(subject.inputs(case), _FILE_CHARS)}"


def _request(model: Model, subject: SkillUnderTest, cases: Sequence[Scenario], key: str, stage: str) -> Request:
    ids = {case.id: [check.id for check in subject.plan.checks_of(case)] for case in cases}
    checks = [check for check in subject.plan.checks if any(check.id in own for own in ids.values())]
    parts = [f"Checks:\n{listed(checks)}"]
    for case in cases:
        own = "all checks" if len(ids[case.id]) == len(checks) else ", ".join(ids[case.id])
        parts.append(f"## {case.id} ({own})\n{_shown(subject, case)}")
    return Request(key, stage, _SYSTEM, "\n\n".join(parts), _SCHEMA, max_output_tokens=model.long_answer_cap)
