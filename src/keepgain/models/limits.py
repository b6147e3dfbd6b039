"""Recognises a server's limits: what its error complains of, and a prompt that it cut short without an error."""

import re
import string

from keepgain.models.adaptations import Field

_NO_SYSTEM_ROLE = re.compile(
    r"system (role|message|prompt|instruction)s?\W+(is |are )?(not|unsupported)|(not|unsupported)[\w ]{0,12}\W+system\b"
    r"|roles must alternate|only user and assistant roles|developer instruction is not enabled",
    re.IGNORECASE,
)
_NO_SCHEMA = re.compile(r"response.format|json.schema|(text|output_config)\.format|structured.output|json mode", re.I)
_CAP_NAME = re.compile(r"max_(completion_|output_|new_)?tokens")
_TOO_MUCH = re.compile(r"too (large|long|many)|maximum|at most|exceed|valid range|less than|<=", re.IGNORECASE)
OPTIONAL: tuple[Field, ...] = ("temperature", "seed", "store")

USUAL_CONTEXTS = [2**power for power in range(10, 21)]
_MARKS = re.escape(string.punctuation)
_WORD = re.compile(rf"[^\s{_MARKS}]+")
_ABOUT_A_TOKEN = re.compile(rf"[^\s\d{_MARKS}]{{1,12}}|\d{{1,3}}|[{_MARKS}]+")
_SMALLEST_CONTEXT = 1_020
"""A server that reports fewer tokens than this for a long prompt has miscounted them, or left out the cached ones."""


def refuses_system_role(complaint: str) -> bool:
    return bool(_NO_SYSTEM_ROLE.search(complaint))


def refused_fields(complaint: str) -> list[Field]:
    """The parts of a request that an error may be refusing, the likeliest first."""
    fields: list[Field] = ["system"] if refuses_system_role(complaint) else []
    if "max_tokens" in complaint and re.search("max_completion_tokens|unsupported|not supported", complaint.lower()):
        fields.append("max_tokens")
    fields += [name for name in OPTIONAL if re.search(rf"\b{name}\b", complaint)]
    return [*fields, "schema"] if _NO_SCHEMA.search(complaint) else fields


def blames_cap(complaint: str, cap: int) -> bool:
    """Whether an error says that the output cap is more than the model, or its context, has room for."""
    named = _CAP_NAME.search(complaint) or re.search(rf"\b{cap}\b", complaint)
    return bool(named and _TOO_MUCH.search(complaint))


def filled_context(read: int, written: int, cap: int) -> bool:
    """Whether an answer that was cut off ran into the end of the context. Contexts are multiples of 256 tokens."""
    return written < cap and read + written > 250 and (read + written + 1) % 256 <= 2


def was_truncated(prompt: str, read: int, *, ollama: bool) -> bool:
    """Whether `read`, the count of tokens that the server reports, is too few for all of `prompt`."""
    if read < _SMALLEST_CONTEXT:
        return False
    # Servers cut to their context or to half of it, give or take a few tokens, and contexts are powers of two.
    off_a_power = min(abs(read - context) for context in USUAL_CONTEXTS)
    if ollama and off_a_power == 0:
        return True
    if off_a_power <= 5 and len(_ABOUT_A_TOKEN.findall(prompt)) > 1.25 * read:
        return True
    # No tokenizer makes one token of two words, but for a few such as "don't".
    return len(prompt) / 5 > read and 0.8 * len(_WORD.findall(prompt)) > read
