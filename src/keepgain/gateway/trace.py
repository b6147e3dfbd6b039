"""What a program asked its model and what it was told, for a proposer to read."""

from collections.abc import Sequence

from keepgain.gateway.visit import Step
from keepgain.gateway.wire import Said, conversation, is_cut_off, reply_text
from keepgain.store.details import StepDetail
from keepgain.wording import abridge, first_few

_TRACE_CHARS, _STEP_CHARS, _INSTRUCTION_CHARS = 6_000, 8_000, 300
_MOST_STEPS = 12


def in_words(steps: Sequence[Step]) -> str:
    """Each call with its reply. A message that an earlier call showed is not shown again."""
    room = _TRACE_CHARS // max(1, min(len(steps), _MOST_STEPS))
    seen: set[Said] = set()
    calls = []
    for number, step in enumerate(steps, 1):
        if step.order.asked.api == "embeddings":
            calls.append(f"call {number}: embeddings")
            continue
        said, reply = conversation(step.order.asked.whole), _reply(step)
        new = [each for each in said if each not in seen] or said[-1:]
        seen |= {*said, Said("assistant", reply)}
        shown = _within(reply, room // 3)
        sent = "\n".join(f"  {each.role}: {_shown(each)}" for each in new)
        calls.append(f"call {number}:\n  {_within(sent.lstrip(), 2 * room // 3)}\n  {_heading(step)}: {shown}")
    return "\n".join(first_few(calls, _MOST_STEPS))


def chat_steps(steps: Sequence[Step]) -> list[StepDetail]:
    """The answered calls, from which each prompt's examples can be written."""
    answered = [step for step in steps if step.order.asked.api != "embeddings" and step.bought and step.bought.reply]
    return [
        StepDetail(
            sent=[_within(each.text, _STEP_CHARS) for each in conversation(step.order.asked.whole)],
            reply=_within(_reply(step), _STEP_CHARS),
        )
        for step in answered[:_MOST_STEPS]
    ]


def _reply(step: Step) -> str:
    if step.bought is None:
        return "(none)"
    return reply_text(step.bought.reply) if step.bought.reply else f"({step.bought.answer.reason})"


def _heading(step: Step) -> str:
    reply = step.bought and step.bought.reply
    return "reply, cut off by the program's cap on tokens" if reply and is_cut_off(reply) else "reply"


def _shown(said: Said) -> str:
    """Instructions are in the proposer's files already, so their two ends are enough to tell which they are."""
    return _within(said.text, _INSTRUCTION_CHARS) if said.role in ("system", "developer") else said.text


def _within(text: str, limit: int) -> str:
    return abridge(text, limit, head=0.5)
