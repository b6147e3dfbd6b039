"""Secrets and personal data in a skill's files."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from keepgain.skills import credentials, first_patterns, personal
from keepgain.skills.document import frontmatter_lines, lines
from keepgain.skills.findings import PII, SECRETS, Finding, is_allowed
from keepgain.skills.target import Skill, is_for_people
from keepgain.store.files import sha256
from keepgain.store.terms import Terms
from keepgain.wording import abridge

_WINDOW = 1000
"""Long lines are read in overlapping pieces, since some patterns take time in the square of a line's length."""
_LONGEST_SECRET = 8_000
_REMEDIES = {SECRETS: "Revoke it, and name an environment variable instead", PII: "Use a placeholder"}


class _Hit(NamedTuple):
    line: int
    check: str
    kind: str
    value: str


def began_with_first_patterns(terms: Terms) -> bool:
    return terms.rule_version < 3


def scan(skill: Skill, allow: Collection[str] = (), *, first: bool = False) -> list[Finding]:
    """Every secret and piece of personal data, less those that hold a text in `allow`.

    `first` takes the patterns with which a run up to rule version 2 began.
    """
    return [
        Finding(
            hit.check,
            path,
            hit.line,
            f"{hit.kind} ({_masked(hit.value)}). {_REMEDIES[hit.check]}.",
            sha256(hit.value)[:16],
        )
        for path, hit in _hits(skill, first)
        if not is_allowed(hit.value, allow)
    ]


def personal_values(skill: Skill) -> list[str]:
    """The personal data in full, for its owner to allow."""
    return list(dict.fromkeys(hit.value for _, hit in _hits(skill, False) if hit.check == PII))


def redact(text: str) -> str:
    """`text` with each secret masked, for briefs and reports. Shorten it afterwards: half a secret is not found."""
    for hit in _scan_text(text, False):
        if hit.check == SECRETS:
            text = text.replace(hit.value, _masked(hit.value))
    return text


def redact_abridged(text: str, limit: int, head: float = 0.5) -> str:
    """The masked start and end of a text that may be too long to scan whole."""
    ends = text if len(text) <= 2 * (reach := limit + _LONGEST_SECRET) else f"{text[:reach]}\n{text[-reach:]}"
    return abridge(redact(ends), limit, head=head)


def _hits(skill: Skill, first: bool) -> list[tuple[str, _Hit]]:
    hits = [(path, hit) for path, text in skill.texts.items() for hit in _scan_text(text, first)]
    return [(path, hit) for path, hit in hits if hit.check != PII or not _is_credit(skill, path, hit.line)]


def _is_credit(skill: Skill, path: str, line: int) -> bool:
    """Whether people are named there on purpose: in the frontmatter, a licence or a list of authors."""
    if path == skill.main and line <= frontmatter_lines(skill.texts[path]):
        return True
    return is_for_people(path) and "readme" not in path.lower()


def _masked(value: str) -> str:
    return f"{value[: min(4, len(value) // 4)]}…"


@lru_cache(maxsize=256)
def _scan_text(text: str, first: bool) -> tuple[_Hit, ...]:
    secrets = first_patterns.secrets if first else credentials.secrets
    personal_data = first_patterns.personal_data if first else personal.personal_data
    keys = [] if first else list(credentials.private_keys(text))
    found = [_Hit(len(lines(text[: at + 1])), SECRETS, "a private key", body) for at, body in keys]
    for number, line in enumerate(lines(text), 1):
        seen = [body for _, body in keys]
        for start in range(0, max(1, len(line) - _WINDOW), _WINDOW):
            piece = line[start : start + 2 * _WINDOW]
            hits = [(SECRETS, *hit) for hit in secrets(piece)] + [(PII, *hit) for hit in personal_data(piece)]
            for check, kind, value in hits:
                if not any(value in other or other in value for other in seen):
                    seen.append(value)
                    found.append(_Hit(number, check, kind, value))
    return tuple(sorted(found, key=lambda hit: hit.line))
