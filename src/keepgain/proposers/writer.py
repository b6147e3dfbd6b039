"""The model that writes a proposer's edits, and how a request is fitted into its context."""

from collections.abc import Callable
from dataclasses import replace

from keepgain.errors import Blocked, InputError
from keepgain.models import Answer, Model, Request, connect
from keepgain.proposers.base import ProposerFailed
from keepgain.store.receipts import Receipts
from keepgain.study.proposers import ModelProposer
from keepgain.wording import abridge
from keepgain.workspace.site import Site

_SMALLEST_ROOM = 600
_BRIEFS_SHARE = 0.4
_CHARS_PER_TOKEN_READ = 2.5
"""Leaves the instructions and the answer a place in a context of that many tokens."""


def writer_of(site: Site, table: ModelProposer) -> Model:
    if not (name := site.study.writer(table)):
        raise InputError('The model proposer needs `model`, such as model = "anthropic:<id>" or "openai:<id>".')
    return connect(site, name, "proposer")


def fitted(model: Model, brief: str, files: int, most: int) -> tuple[str, int]:
    """The brief as this model can take it, and the room beside it for files of this size: `most` at most.

    All sizes are in characters.
    """
    limit = model.provider.adaptations.find("brief")
    if limit is None:
        return brief, most
    brief = abridge(brief, max(limit.size - min(files, most), int(limit.size * _BRIEFS_SHARE)), head=0.5)
    return brief, min(most, limit.size - len(brief))


def ask_fitted(model: Model, receipts: Receipts, build: Callable[[], Request]) -> Answer:
    """Ask, and while the server has no room for the request, halve what `fitted` allows and build it again."""
    key, shortened = build().key, 0
    while receipts.has(f"{key}/shorter-{shortened + 1}", ""):  # a resume goes straight to the last that was paid for
        shortened += 1
    while True:
        request = replace(build(), key=f"{key}/shorter-{shortened}" if shortened else key)
        answer = model.ask(request)
        if answer.status == "written_off":
            raise ProposerFailed(f"Call {answer.receipt} was written off: {answer.reason}")
        if answer.cause not in ("too_long", "truncated_prompt"):
            return answer
        if not answer.reused:
            _shrink(model, request, answer)
        if receipts.has(request.key, ""):
            shortened += 1


def _shrink(model: Model, request: Request, answer: Answer) -> None:
    adaptations = model.provider.adaptations
    limit, truncation = adaptations.find("brief"), adaptations.find("truncation")
    room = min(len(request.user), limit.size if limit else len(request.user)) // 2
    if truncation:
        room = min(room, int(truncation.size * _CHARS_PER_TOKEN_READ))
    if room < _SMALLEST_ROOM:
        raise Blocked(
            f"The context of {model.describe()} is too small for even a short brief ({answer.reason.rstrip('.')}). "
            "Give the server a larger context, or lower `max_output_tokens`; then run `keepgain resume`."
        )
    adaptations.add("brief", room)
