"""The patterns of runs up to rule version 2. They are frozen: such a run compares new findings with recorded ones."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from keepgain.skills.personal import CREDIT, is_card

_PLACEHOLDER = re.compile(
    r"(?i)[<>{}$*…\[\]%]|\.\.\.|x{4}|0{8}|your|example|sample|placeholder|change.?me|redacted|dummy"
    r"|^(?:my)?[_-]?(?:pass(?:word|wd)?|pwd|secret|token|key)$"
)
# Vendors' formats that detect-secrets lacks, or knows only at one exact length.
_KEYS = re.compile(
    r"\b(?:sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|AIza[\w-]{30,}|hf_[A-Za-z0-9]{30,}|github_pat_\w{30,}"
    r"|gh[pousr]_\w{20,})|(?<=\bBearer )[\w.~+/-]{20,}"
)
_ASSIGNED = re.compile(
    r"""(?i)(?:api[ _-]?key|access[ _-]?key|secret(?:[ _-]?key)?|token|passw(?:or)?d)["'`*]*"""
    r"""(?:\s*[:=]\s*|\s+is\s+|(?<=-token)\s+|(?<=-key)\s+|(?<=-password)\s+)["'`]?([^\s"'`,;()]{8,})(?![^\s"'`,;)])"""
)
_CONNECTION = re.compile(r"\b[a-z][a-z0-9+]{1,20}://[^\s:/@]*:([^\s/@]+)@")
_EMAIL = re.compile(r"(?<![\w.+:/-])(?:mailto:)?([\w.+-]+@(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,})(?![\w-]|:\w)")
_SAFE_EMAIL = re.compile(
    r"(?i)[@.](?:example\.\w+|example|test|invalid|localhost|local|your[\w-]*\.\w+|(?:domain|company)\.com)$"
    r"|^(?:git|no-?reply|you|your[\w.-]*|user(?:name)?|name|email|someone)@|\.(?:png|jpe?g|svg|gif|webp)$"
)
_PHONE = re.compile(
    r"(?<![\w.+-])(?:\+[1-9]\d{0,2}(?:[ .-]?\(?\d\)?){8,12}|(?:\(\d{3}\) ?|\d{3}-)\d{3}-\d{4})(?![\w-])"
)
_SAFE_PHONE = re.compile(r"55501\d\d$|555\d{7}$|1234567|7700900\d{3}$|2079460\d{3}$|(\d)\1{6}")
_STREET = re.compile(
    r"\b\d{1,5} (?:[A-Z][a-z]+ ){1,3}(?:Street|St\.|Avenue|Ave\.?|Road|Rd\.|Boulevard|Blvd\.?|Lane|Terrace)(?!\w)"
)
_PERSON = re.compile(
    r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof)\.? "
    r"|\b(?i:(?:full|customer|patient|client|employee|contact)[ _]name|patient)[\"'*]*: *[\"']?)"
    r"([A-Z][a-z]+ [A-Z][a-z]+)"
)
_SAFE_WORDS = re.compile(r"(?i)^123 |\b(?:example|sample|doe|test|your|name|john smith|jane smith)\b")
_SOCIAL = re.compile(r"(?<![\w-])(?!000|666|9|123-45)\d{3}-(?!00)\d{2}-(?!0000)\d{4}(?![\w-])")
_CARD = re.compile(r"(?<![\w.-])[3-6]\d{3}(?:[ -]\d{4}){3}(?![\w-])")


@cache
def _detectors() -> list[Any]:
    """detect-secrets' detectors. Only their patterns are used, so no key is ever tried against its vendor."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    kinds = get_mapping_from_secret_type_to_class().values()
    unwanted = ("IPPublicDetector", "BasicAuthDetector", "ArtifactoryDetector")
    return [kind() for kind in kinds if issubclass(kind, RegexBasedDetector) and kind.__name__ not in unwanted]


def secrets(line: str) -> Iterator[tuple[str, str]]:
    hits = [("an API key or token", key) for key in _KEYS.findall(line) if _looks_random(key)]
    hits += [("a password in a connection string", password) for password in _CONNECTION.findall(line)]
    for detector in _detectors():
        for pattern in detector.denylist:
            hits += [(f"a secret: {detector.secret_type}", match[0].strip()) for match in pattern.finditer(line)]
    values = (value.rstrip(".") for value in _ASSIGNED.findall(line))
    hits += [("a password, key or token", value) for value in values if _looks_random(value)]
    return (hit for hit in hits if not _PLACEHOLDER.search(hit[1]) or re.fullmatch(r"\w+[$*%]\w*", hit[1]))


def _looks_random(value: str) -> bool:
    """False for the name of a variable, a path or a phrase."""
    if re.fullmatch(r"[A-Z]+\d?(?:_[A-Z]+\d?)+|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|(?:~|\.{0,2})/.*|\w+://.*", value):
        return False
    return bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value)) or len(re.findall("[a-z][A-Z]", value)) > 5


def personal_data(line: str) -> Iterator[tuple[str, str]]:
    if CREDIT.match(line):
        return
    yield from (("an email address", email) for email in _EMAIL.findall(line) if not _SAFE_EMAIL.search(email))
    for phone in _PHONE.findall(line):
        if not _SAFE_PHONE.search(re.sub(r"\D", "", phone)) and not re.fullmatch(r"\+\d+\.\d+", phone):
            yield "a phone number", phone
    for kind, pattern in (("a street address", _STREET), ("a person's name", _PERSON)):
        yield from ((kind, value) for value in pattern.findall(line) if not _SAFE_WORDS.search(value))
    yield from (("a social security number", value) for value in _SOCIAL.findall(line))
    yield from (("a card number", value) for value in _CARD.findall(line) if is_card(re.sub(r"\D", "", value)))
