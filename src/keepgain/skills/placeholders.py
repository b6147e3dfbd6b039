"""Telling a value that was made up for an example from one that could be real."""

import base64
import re

_TEMPLATE = re.compile(
    r"[<>{}…]|\.\.\.|\*\*\*|^\$[A-Za-z_(][a-z_)]*\d?$|^\$[A-Z_(][A-Z_\d)]*$|^\$env:|^%\w+%$|%\(|^\[.*\]$"
)
_SAYS_SO = re.compile(
    r"(?i)your|example|sample|placeholder|change.?(?:me|this|it)|replace|redacted|dummy|fake|x{5}|0{8}|deadbeef"
    r"|abcdef[g1]|1234567|abc123|123abc|(?-i:a1b2c3|1a2b3c|A1B2C3|1A2B3C)"
)
_STOCK_WORDS = re.compile(
    r"pass(?:w(?:or)?d|phrase)?|pwd|secret|secure|strong|super|admin|root|guest|user|test(?:ing)?|demo|dev|local|prod"
    r"|temp|default|postgres|mysql|redis|mongo|minio|token|key|plain|text|hardcoded|wrong|valid|correct|welcome|hello"
    r"|world|qwerty|letmein|foo|bar|new|old|some|very|my|db|app|load|name|abc|xyz"
    r"|argon2id|pbkdf|[bs]crypt|sha|hmac|aes|oauth|base|utf"
)
_LEET = str.maketrans("@4$5031", "aassoei")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}|Key|Has|And|25519")
UUID = re.compile(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")


def is_placeholder(value: str) -> bool:
    """Whether it is a template's field, says that it is an example, or counts up, as `abc123` does."""
    return bool(_TEMPLATE.search(value) or _SAYS_SO.search(value))


def is_stock_password(value: str) -> bool:
    """Whether it is made of the words that manuals use, as `secret123` and `MyP@ssw0rd!` are."""
    if re.search(r"^[A-Za-z_-]+1234?\W?$|(?:^|[a-z_-])(?:Demo|Test)|^(?:demo|test)", value):
        return True
    words = re.sub(r"[\d\W_]+$", "", value.lower())
    return any(len(re.sub(r"[\W\d_]", "", _STOCK_WORDS.sub("", text))) < 3 for text in (words, words.translate(_LEET)))


def is_stock_login(text: str) -> bool:
    """Whether it is such as `user:password`."""
    return bool(text) and (is_placeholder(text) or is_stock_password(text.rpartition(":")[2]))


def decoded(value: str) -> str:
    """The text that `value` is the Base64 of, if any."""
    try:
        text = base64.b64decode(value.rstrip("=") + "=" * (-len(value.rstrip("=")) % 4), validate=True).decode("ascii")
    except ValueError:
        return ""
    text = text.replace("\0", "")  # PowerShell encodes UTF-16
    return text if text.replace("\n", "").isprintable() else ""


def looks_random(value: str) -> bool:
    """Whether it has a long run of letters and digits, of which less than half can be read as words."""
    if len(set(value)) <= 8:
        return False
    if UUID.search(value) or re.search(r"(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{16}", value):
        return True
    if re.fullmatch(r"[a-z]*(?:[A-Z][a-z]+)+", value):
        return False
    runs = " ".join(re.findall(r"[A-Za-z0-9]{10,}", value))
    readable = sum(len(word) for word in _WORD.findall(runs) if _can_be_said(word.lower()))
    mixed = re.search(r"[A-Za-z]\d|\d[A-Za-z]", runs) or len(re.findall("[a-z][A-Z]", runs)) > 2
    return bool(mixed) and 2 * readable < len(runs)


def _can_be_said(word: str) -> bool:
    if len(word) > 7 and 3 * len(re.findall("[aeiou]", word)) >= len(word):
        return True
    return word in ("http", "25519") or not re.search(r"^[^aeiouy]+$|[^aeiouy]{4}|q[^ul]|[jvwxz][^aeiouy]{2}", word)
