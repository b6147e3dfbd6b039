"""Personal data in a text: addresses, numbers and labelled names that could be a real person's."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from keepgain.skills.placeholders import is_placeholder

_EMAIL = re.compile(r"(?<![\w.+:/\\-])(?:mailto:)?(\w[\w.+-]*)@((?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,})(?![\w(-]|:\w)")
_STOCK_DOMAIN = re.compile(
    r"(?i)example|contoso|fabrikam|acme|company|domain|(?:^|\.)(?:your|my)|corp\.|gserviceaccount|noreply|onmicrosoft|affil|xmpp"
    r"|(?:^|\.)(?:\w|test|foo|bar|co|org|email|evil|attacker|host|server|site|app|startup|customer|client|vendor"
    r"|partner|university|institution|tenant|external)\.\w+$"
    r"|\.(?:test|invalid|localhost|local|internal|png|jpe?g|svg|gif|webp|service|json|ya?ml|ext|txt|md|vue|[jt]sx?|html|css)$"
)
_NOBODYS = re.compile(
    r"(?i)\w|git|no-?reply|you|me|them|team[.-].*|your.*|my.*|(?:test|user|admin|dev|email|name|first|some|foo|example|demo).*"
    r"|.*(?:support|team|info|help|contact|security|sales|billing|privacy|legal|press|hello|feedback|alerts?|ops|bot"
    r"|oncall|abuse|master|service|notifications?|actions?|office|careers|root|api|list|announce|discuss|questions|code|external|author|name|review)"
    r"|(?:j|john|jane)?[._-]?(?:doe|smith)|john|jane|alice|bob"
)
_OF_AN_OFFICE = re.compile(r"(?i)\b(?:mailing list|support|office|help ?desk|team|inquiries|enquiries|service)\b")
_PHONE = re.compile(
    r"(?<![\w.+-])(?:\+[1-9]\d{0,2}(?:[ .-]?\(?\d\)?){8,12}|(?:\([2-9]\d\d\) ?|[2-9]\d\d-)\d{3}-\d{4})(?![\w-])"
)
_STOCK_PHONE = re.compile(r"555\d{4}$|555\d{7}$|1234567|7654321|7700900\d{3}$|2079460\d{3}$|(\d)\1{6}|^1?8(\d)\2\d{7}$")
_STREET = re.compile(
    r"\b\d{1,5} (?:[A-Z][a-z]+ ){1,3}(?:Street|St\.|Avenue|Ave\.?|Road|Rd\.|Boulevard|Blvd\.?|Lane|Terrace)(?!\w)"
    r"(?!.{0,8}\b(?:Suite|Floor)\b)"  # an office
)
_STOCK_STREET = re.compile(r"(?i)^(?:123|456|789)\d? |\b(?:example|sample|test|your|main|any)\b")
_FULL_NAME = (
    r"([A-Z][^\W\d_A-Z]+(?:-[A-Z]\w+)?(?: [A-Z]\.| (?:van|von|de|da|del|der|bin|al))*"
    r"(?: [A-Z][^\W\d_]*['-]?[^\W\d_]*[^\W\d_A-Z]){1,2})"
)
_LABELLED = r"""["'*]*\s*:[ *]*["']?"""
_TITLED = re.compile(  # someone who is only cited is no finding
    rf"(?:\b(?i:ask|call|contact|e?-?mail|to|for|with|from|dear|name)[ :*]|:)[ *]*(?:Mrs?|Ms|Dr|Prof)\.? {_FULL_NAME}"
)
_PERSON = re.compile(
    r"\b(?i:(?:full|legal|customer|patient|client|employee|contact|candidate)[ _]name|patient)"
    rf"{_LABELLED}{_FULL_NAME}(?! ?\w|:)"
)
_NAMED = re.compile(rf"(?:\b(?i:name)|^\W*(?i:contact|customer|employee|candidate))\**:[ *]*{_FULL_NAME}(?! ?[A-Z]|\w)")
_COMMON_WORD = re.compile(r"(?:[st]ion|ment|ing|ity|ics?|[ct]al|col|ance|ence|ware|work|ology|System|Inc|Corp|Ltd)\b")
_STOCK_NAME = re.compile(
    r"(?i)\b(?:example|sample|doe|roe|test|your|name|user|mustermann|bloggs|lovelace)\b"
    r"|^(?:john|jane) (?:\w\. )?smith|^(?:alice|bob) |^sarah (?:chen|johnson)"
)
_SOCIAL = re.compile(r"(?<![\w-])(?!000|666|9|123-45|(\d)\1\1)\d{3}-(?!00)\d{2}-(?!0000)\d{4}(?![\w-])")
_CARD = re.compile(r"(?<![\w.-])(?!4000)[3-6]\d{3}(?:[ -]\d{4}){3}(?![\w-])")
_TWO_CAPITALS = re.compile(r"[A-Z]\S+ (?:[a-z]{2,3} )*[A-Z]")
_NUMBER = re.compile(r"\d(?:\d[ .)-]|\d{6}| [A-Z])")
CREDIT = re.compile(r"(?i)^\W*(?:__)?(?:authors?|maintainers?|copyright)(?:__)?\s*(?:[:=(©]|\d{4})")


def personal_data(line: str) -> Iterator[tuple[str, str]]:
    """The kind and the value of each piece of personal data in a line, unless the line credits an author."""
    if CREDIT.match(line):
        return
    for mailbox, domain in _EMAIL.findall(line) if "@" in line else ():
        if not _STOCK_DOMAIN.search(domain) and _is_a_persons(mailbox, line):
            yield "an email address", f"{mailbox}@{domain}"
    if _TWO_CAPITALS.search(line):
        yield from (("a person's name", name) for name in _names(line) if not _STOCK_NAME.search(name))
    if _NUMBER.search(line):
        yield from _numbers(line)


def _is_a_persons(mailbox: str, line: str) -> bool:
    """An office's mailbox has a usual name, or one word that the line has twice, or the line says that it is one."""
    if _NOBODYS.fullmatch(mailbox) or is_placeholder(mailbox):
        return False
    if not mailbox.isalpha() or mailbox.title() in _given_names() or re.search(r"(?i)@(?:gmail|proton|yahoo)", line):
        return True
    named_twice = len(re.findall(rf"\b(?:{mailbox.lower()}|{mailbox.upper()})\b", line)) > 1
    return not named_twice and not _OF_AN_OFFICE.search(line)


def _names(line: str) -> list[str]:
    """A bare `Name:` also labels steps, charts and products, so what follows it must begin with a given name."""
    labelled = [name for name in _PERSON.findall(line) if _has_given_name(name) or not _COMMON_WORD.search(name)]
    return [*_TITLED.findall(line), *labelled, *filter(_has_given_name, _NAMED.findall(line))]


def _has_given_name(name: str) -> bool:
    return re.split("[ -]", name)[0] in _given_names()


def _numbers(line: str) -> Iterator[tuple[str, str]]:
    for phone in _PHONE.findall(line):
        if not _STOCK_PHONE.search(re.sub(r"\D", "", phone)) and not re.fullmatch(r"\+\d+\.\d+", phone):
            yield "a phone number", phone
    yield from (("a street address", street) for street in _STREET.findall(line) if not _STOCK_STREET.search(street))
    yield from (("a social security number", match[0]) for match in _SOCIAL.finditer(line))
    yield from (("a card number", value) for value in _CARD.findall(line) if is_card(re.sub(r"\D", "", value)))


def is_card(digits: str) -> bool:
    """Luhn's check. Test cards repeat a few digits."""
    total = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return total % 10 == 0 and len(set(digits)) > 4


@cache
def _given_names() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("given_names.txt").read_text("utf-8").split())
