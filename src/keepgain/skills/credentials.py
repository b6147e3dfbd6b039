"""Keys, tokens and passwords in a text. A value counts if it has a vendor's shape or a label, and is no placeholder."""

import re
from collections.abc import Iterator
from functools import cache

from keepgain.skills.placeholders import UUID, decoded, is_placeholder, is_stock_login, is_stock_password, looks_random

_LONG = re.compile(r"[\w+/=.~-]{16,}")
_UNBROKEN = re.compile(r"[A-Z0-9]{20}|[a-z0-9]{24}")
_ABOUT_A_LOGIN = re.compile(r"pass|pwd|identified|securestring|@|curl|auth|login|credential| -[pa]")
# Vendors' formats that detect-secrets lacks, or knows only at one exact length.
_VENDORS = re.compile(
    r"(?<![\w-])(?:sk-|[sr]k_|AIza|hf_|github_pat_|gh[pousr]_|gsk_|r8_|pplx-|xai-|tvly-|pcsk_|lsv2_|nvapi-|whsec_"
    r"|shp(?:at|ss|ca|pa)_|do[por]_v1_|dckr_pat_|npm_|rubygems_|hv[sb]\.|dp\.[a-z]{2}\.|dapi|GOCSPX-|ya29\.|xapp-"
    r"|lin_api_|ntn_|figd_|glsa_|glc_|sntry[su]_|sbp_|ATATT|PMAK-|AGE-SECRET-KEY-"
    r"|gl[a-z]{2,4}-|xox[a-z]-|ops_|pnu_|pul-|sgp_|xkeysib-|dt0c01\.|ABSK|eyJrIjoi|API-"
    r"|(?:[a-z]+_)?(?:api|key|pat|tkn|token|secret|live|pw|oauth)[_-])[\w.-]{20,}"
    r"|\b\w{3}\dQ~[\w~.-]{31,}|\.atlasv1\.[\w-]{60,}|webhook\.office\.com/webhookb2/\S{80,}"
    r"|(?<=\bbot)\d{8,10}:[\w-]{30,}|\b[\w-]{23,28}\.[\w-]{6}\.[\w-]{27,}|/api/webhooks/\d+/[\w-]{40,}"
    r"|\beyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}"
)
_VALUE = r"""(?:[bru]?"([^"\s]{6,})"|[bru]?'([^'\s]{6,})'|`([^`\s]{6,})`|([^\s"'`,;<>|\\]{6,}))"""
_JOINER = r"""["'`*\]]*(?:\s*(?::=|=>|[:=|>(,])[\s*]*|\s+(?:is|to|of)\s+|\s+)(?:\S+ (?:\|\||\?\?|or) )?"""
_PASSWORD = re.compile(
    rf"(?i)(?:pass(?:w(?:or)?d|phrase)|(?<![a-z])(?:pass|pwd)(?=\W?\s*[:=])|identified by|SecureString|sshpass -p)"
    rf"{_JOINER}(?={_VALUE})"
)
_KEY = re.compile(
    r"(?i)(?:key|secret|token|auth(?:orization)?|credentials?|bearer|basic|login|client|(?<![a-z])(?:pat|sig|appid)"
    rf"|session_?id|cookie){_JOINER}(?={_VALUE})"
)
_NO_SECRET = re.compile(
    r"(?i)(?:public(?:key)?|publishable|pub|site|cache|idempotency|partition|primary|row|sort|page|next|cursor|item|project"
    r"|continuation|instrumentation|experiment|gpg|recv|ssh|host|websocket)[ _-]?$|\?alt=media\\?&\S*$"
)
_SURE_LABEL = re.compile(r"(?i)secret|token|bearer|(?:api|access|licen[cs]e|auth)\W?_?key")
_LOGINS = re.compile(
    r"""\b[a-z][a-z0-9+]{1,20}://([^\s:/@]*):([^\s/@]+)@"""
    r"""|\bcurl\b.*? (?:-u|--user)[ =]["']?([^\s:]*):([^\s"']+)"""
    r"""|(?i:auth|login|credentials?)=?\(\s*["']([^"']+)["'],\s*["']([^"'\s]+)["']"""
    r"""|\b(mysql\w*|mariadb|login|upload|redis-cli|mongo\w*)\b.*? -[pa] ?["']?([^\s"']{8,})"""
)
_UNLABELLED = re.compile(r"(?<![^\s\"'`=(\[>])[A-Za-z0-9][\w-]{31,199}=?(?![^\s\"'`,;)\]<.])(?!\.\w)")
_ENCODED_DATA = re.compile(r"[A-Za-z0-9+/]{300}|^\W*[A-Za-z0-9]{64}(?:\w{12})?\W*$")
_PUBLIC = re.compile(
    r"(?i)(?:id|hash|sha\d*|digest|integrity|checksum|nonce|address|cursor|ssh-\w+|base64|pub\w*|etag|challenge|verifier)s?\b"
)
_BETWEEN_LINES = r"\\[rn]|[\s>#]|^-(?!-)"
"""A key's lines may be escaped in a string, quoted, commented out, or removed in a diff."""
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_BETWEEN_LINES}|^[\w-]+: .*$)*+((?:[A-Za-z0-9+/=]{{40,}}(?:{_BETWEEN_LINES})*)+[A-Za-z0-9+/=]*)?",
    re.MULTILINE,
)


def private_keys(text: str) -> Iterator[tuple[int, str]]:
    """Where each private key begins, and its body. A header that is only mentioned, or has `...` below it, is none."""
    for match in _PRIVATE_KEY.finditer(text):
        rest = text[match.end() : match.end() + 40]
        if match[1] and not rest.startswith(("...", "…")) and not is_placeholder(match[1][:64]):
            yield match.start(), match[1].rstrip("># \t\r\n")
        elif not match[1] and not rest and text[match.start() - 1 : match.start()] in "\r\n":
            yield match.start(), match[0].strip()  # the file was cut short


def secrets(line: str) -> Iterator[tuple[str, str]]:
    """The kind and the value of each secret in a line. The surest reading of a value comes first."""
    if any(looks_random(run) or _UNBROKEN.search(run) for run in _LONG.findall(line)):
        yield from _by_shape(line)
        yield from (("a key or token", value) for value in _by_label(line))
        yield from (("a random text that looks like a key", value) for value in _unlabelled(line))
    if _ABOUT_A_LOGIN.search(line.lower()):
        yield from _passwords(line)


def _by_shape(line: str) -> Iterator[tuple[str, str]]:
    yield from (("an API key or token", key) for key in _VENDORS.findall(line) if _fills_a_shape(key))
    for kind, pattern in _library_patterns():
        for value in (match[0].strip() for match in pattern.finditer(line)):
            if _fills_a_shape(value):
                yield (
                    f"a secret: {kind}",
                    value.rstrip(")"),
                )


def _by_label(line: str) -> Iterator[str]:
    for match in _KEY.finditer(line):
        value = _value(match).partition("&")[0].removesuffix("%3D").rstrip(")]}")
        label = line[max(0, match.start() - 20) : match.start()]
        cut_short = f"{value}..." in line
        names_a_record = UUID.fullmatch(value) and not _SURE_LABEL.search(label + match[0])
        if _NO_SECRET.search(label) or cut_short or names_a_record:
            continue
        if re.fullmatch(r"[\w+/=.:~#(-]{16,}", value) and _is_key(value) and not _is_name(value):
            yield value


def _unlabelled(line: str) -> Iterator[str]:
    """Hashes are hexadecimal, and the ids of messages and objects have prefixes, so only plain mixed case counts."""
    if _ENCODED_DATA.search(line):
        return
    for match in _UNLABELLED.finditer(line):
        value = match[0]
        mixed = all(len(re.findall(kind, value)) >= 2 for kind in (r"\d", "[g-z]", "[G-Z]"))
        plain = re.search(r"[A-Za-z0-9]{24}", value) and not re.match(r"[a-z]+_|eyJ", value) and not decoded(value)
        before = line[: match.start()]
        public = _PUBLIC.search(before[-24:]) or re.search(r"://\S*$", before)
        if mixed and plain and not public and f"{value}..." not in line and _is_key(value):
            yield value


def _passwords(line: str) -> Iterator[tuple[str, str]]:
    for match in _LOGINS.finditer(line):
        user, password = [group for group in match.groups() if group is not None]
        if password != user and _is_password(password):
            yield "a password in a login or connection string", password
    yield from (("a password", _value(match)) for match in _PASSWORD.finditer(line) if _is_password(_value(match)))


def _value(match: re.Match[str]) -> str:
    *quoted, bare = match.groups()
    return next(filter(None, quoted), None) or bare.rstrip(".")


def _fills_a_shape(value: str) -> bool:
    """A vendor's shape is evidence itself, so a long run need not look random: by chance, some can be pronounced."""
    if any(is_placeholder(re.sub("[{}]", "", decoded(part))) for part in value.split(".")[1:-1]):  # a JWT's claims
        return False
    return _is_key(value) or bool(_UNBROKEN.search(value) and len(set(value)) > 10 and not is_placeholder(value))


def _is_key(value: str) -> bool:
    return looks_random(value) and not is_placeholder(value) and not is_stock_login(decoded(value))


def _is_password(value: str) -> bool:
    """One that a person chose has a digit or a sign, as words alone cannot be told from prose."""
    if len(value) < 8 or is_placeholder(value) or is_stock_password(value) or _is_name(value):
        return False
    if re.match(r"[(\[]|[a-z_]+[=:]\w", value) or is_stock_login(decoded(value)):
        return False
    return bool(re.search("[A-Za-z]", value) and re.search(r"\d|\w[!@#$%^&*]+\w", value)) or looks_random(value)


def _is_name(value: str) -> bool:
    """The name of a variable, a call, a path or an address, which says where a secret is kept."""
    return bool(
        re.fullmatch(
            r"[A-Z]+\d?(?:_[A-Z]+\d{0,3}[A-Z]*)+|[\w/-]+/[\w-]+\.[a-z]\w{1,6}|[a-z]+\d?(?:_[a-z]+\d?)+|[A-Za-z_]\w{0,24}(?:\.[A-Za-z_]\w{0,24})+",
            value.rstrip(")"),
        )
        or re.match(r"[\w.:]+[(\[]|\([\w-]+\)|(?:~|\.{1,2})/|/[a-z]+/|[A-Z]:\\|\w+://|arn:|--", value)
    )


@cache
def _library_patterns() -> list[tuple[str, re.Pattern[str]]]:
    """The vendors' formats of detect-secrets. Only its patterns are used, so no key is ever tried against a vendor."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    unwanted = (
        "IPPublicDetector",
        "BasicAuthDetector",
        "ArtifactoryDetector",
        "PrivateKeyDetector",
        "JwtTokenDetector",
    )
    return [
        (name, pattern)
        for name, kind in get_mapping_from_secret_type_to_class().items()
        if issubclass(kind, RegexBasedDetector) and kind.__name__ not in unwanted
        for pattern in kind().denylist
    ]
