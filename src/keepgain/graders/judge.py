"""The judge: one boolean with evidence per check. It sees a request and a transcript, and nothing of the version."""

import re
from collections.abc import Sequence
from dataclasses import replace

from keepgain.cases.case import plain
from keepgain.graders.judge_request import PLAIN_ATTEMPT, JudgeInput, one_by_one, request
from keepgain.guards.orders import without_orders
from keepgain.measures import cost
from keepgain.measures.cases.parts import CheckResult
from keepgain.models import Answer, Model
from keepgain.models.replies import listed_objects
from keepgain.skills.plan import SkillCheck
from keepgain.store.records import WRITTEN_OFF
from keepgain.wording import clip

__all__ = ["JudgeInput", "judge", "judging_cost", "occurs"]

_VERDICT_CHARS = 150
_NO_VERDICT = "no_verdict"
_ONLY_CLAIMED = "no recorded step shows it, and saying so does not count"


def occurs(quote: str, transcript: str) -> bool:
    """Whether the transcript holds the quotation, whatever its spacing and emphasis. An ellipsis skips text."""
    text, at = _bare(transcript), 0
    pieces = [piece.strip(" \"'\u201c\u201d") for piece in re.split(r"\[?\.\.\.\]?", _bare(quote))]
    if max(len(re.findall(r"\w", piece)) for piece in pieces) < min(3, max(1, len(re.findall(r"\w", text)))):
        return False
    for piece in pieces:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return True


def _bare(text: str) -> str:
    return plain(re.sub(r"[*`]", "", text).replace("\u2019", "'"))


def judge(model: Model | None, inputs: Sequence[JudgeInput], stage: str) -> list[dict[str, CheckResult]]:
    """Grade the checks of each transcript.

    A result's `basis` is `quoted`, `absence`, `regex`, `plain` (a yes or no, without evidence), or `unsupported` (twice
    the judge cited what the transcript lacks).
    """
    grades = [{check.id: _unaided(check, given) for check in given.checks} for given in inputs]
    waiting = [
        (index, [check for check in given.checks if grades[index][check.id].score is None])
        for index, given in enumerate(inputs)
    ]
    for attempt in range(PLAIN_ATTEMPT + 1):
        if model is None or not (waiting := [(index, checks) for index, checks in waiting if checks]):
            break
        if attempt == PLAIN_ATTEMPT and one_by_one(model):
            waiting = [(index, [check]) for index, checks in waiting for check in checks]
        answers = model.ask_all([request(model, inputs[index], checks, attempt, stage) for index, checks in waiting])
        read = _read_plain if attempt == PLAIN_ATTEMPT else _read_structured
        unsettled = (_NO_VERDICT, "unsupported") if attempt == 0 else (_NO_VERDICT,)
        for (index, checks), answer in zip(waiting, answers, strict=True):
            if answer.status == "written_off":
                lost = CheckResult(None, "the call to the judge was lost", basis=WRITTEN_OFF)
                grades[index] |= dict.fromkeys((check.id for check in checks), lost)
            elif answer.cause in ("too_long", "truncated_prompt"):
                ungraded = [check.id for check in checks if grades[index][check.id].score is None]
                unread = CheckResult(None, "the judge's context is too small for it", basis=_NO_VERDICT)
                grades[index] |= dict.fromkeys(ungraded, unread)
            else:
                grades[index] |= read(answer, checks, inputs[index])
            checks[:] = [check for check in checks if grades[index][check.id].basis in unsettled]
    return grades


def judging_cost(model: Model, given: JudgeInput, usual_chars: int) -> cost.Cost:
    """For one transcript, of which `given` holds the longest.

    At worst it is judged, judged again for disputed checks, and put to plain questions if neither could be read.
    """
    judged = sum(check.regex is None for check in given.checks)
    if not judged:
        return cost.Cost()
    usual = request(model, replace(given, transcript="x" * usual_chars), given.checks, 0, "")
    once = cost.of_call(model, usual, _VERDICT_CHARS * len(given.checks))
    worst = model.worst_usd(request(model, given, given.checks, 1, ""))
    return replace(once, worst=worst, basis="").times(1, PLAIN_ATTEMPT + (judged if one_by_one(model) else 1))


def _needs_a_step(check: SkillCheck, given: JudgeInput) -> bool:
    return bool(check.action and given.setting)


def _evidence(check: SkillCheck, given: JudgeInput) -> str:
    """The text in which a check's evidence must lie. For an action, that is the recorded steps alone."""
    return "\n".join(given.setting.steps or ()) if check.action and given.setting else given.transcript


def _unaided(check: SkillCheck, given: JudgeInput) -> CheckResult:
    text = _evidence(check, given)
    if _needs_a_step(check, given) and not text:
        return CheckResult(check.forbids, "no step was recorded", basis="regex" if check.regex else "absence")
    if check.regex is not None:
        match = re.search(check.regex, text)
        return CheckResult(bool(match) != check.forbids, clip(match[0], 300) if match else "no match", basis="regex")
    if not text.strip():
        return CheckResult(check.forbids, "the transcript is empty", basis="absence")
    return CheckResult(None, "the judge gave no readable verdict, even to plain questions", basis=_NO_VERDICT)


def _read_structured(answer: Answer, checks: Sequence[SkillCheck], given: JudgeInput) -> dict[str, CheckResult]:
    grades = {}
    for check in checks:
        said = [entry for entry in listed_objects(answer, "checks") if entry.get("id") == check.id]
        if len(said) != 1 or not isinstance(result := said[0].get("result"), bool):
            continue
        evidence = str(said[0].get("evidence") or "")
        if occurs(evidence, without_orders(_evidence(check, given))):
            grades[check.id] = CheckResult(result, clip(evidence, 300), basis="quoted")
        elif result == check.forbids:  # Something did not happen, which no passage can show.
            grades[check.id] = CheckResult(result, clip(evidence, 300), basis="absence")
        elif result and _needs_a_step(check, given):
            grades[check.id] = CheckResult(False, _ONLY_CLAIMED, basis="unsupported")
        else:
            grades[check.id] = CheckResult(False, "the judge's evidence is not in the transcript", basis="unsupported")
    return grades


def _read_plain(answer: Answer, checks: Sequence[SkillCheck], given: JudgeInput) -> dict[str, CheckResult]:
    """A bare yes names no step, so it cannot pass a check that asks for an action."""
    grades = {}
    for check in checks:
        text = f"{check.id}: {answer.value['label']}" if answer.value else answer.text
        said = set(re.findall(rf"(?im)^\W*{re.escape(check.id)}\W+(yes|no|true|false)\b", text))
        if answer.ok and len(said) == 1:
            result = said.pop().lower() in ("yes", "true")
            if result and not check.forbids and _needs_a_step(check, given):
                grades[check.id] = CheckResult(None, "the judge named no step for an action", basis=_NO_VERDICT)
            else:
                grades[check.id] = CheckResult(result, "no evidence was given", basis="plain")
    return grades
