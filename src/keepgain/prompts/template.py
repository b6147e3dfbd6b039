"""The ways in which apps fill a prompt: what each takes for a placeholder, and how it spells a literal brace."""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from keepgain.prompts.row import Row, Unfilled
from keepgain.wording import clip

if TYPE_CHECKING:
    import jinja2

_NAME = r"[^\W\d][\w-]*(?: [\w-]+)*(?:\.\w+|\[\w+\])*"
_FIELD = re.compile(rf"\{{(?P<name>{_NAME})(?:!(?P<convert>[rsa]))?(?::(?P<spec>[<>^]?[\d,_.]*[sdfg%]?))?\}}")
_DOUBLE = re.compile(rf"\{{\{{\{{?-?\s*(?P<name>{_NAME})\s*(?P<filter>\|[^{{}}]*)?-?\}}\}}\}}?")
_BLOCK = re.compile(r"\{%-?\s*(?:if|for|set|raw)\b")


@dataclass(frozen=True)
class Syntax:
    title: str
    token: re.Pattern[str]
    """Matches a doubled special character as `pair`, a placeholder as `hole`, and what would break it as `stray`."""
    special: str = ""
    """The characters that are written twice to stand for themselves."""


def _syntax(title: str, hole: str, special: str = "", stray: str = "") -> Syntax:
    pair = "|".join(re.escape(mark * 2) for mark in special) or "(?!)"
    stray = stray or "|".join(map(re.escape, special)) or "(?!)"
    return Syntax(title, re.compile(f"(?P<pair>{pair})|(?P<hole>{hole})|(?P<stray>{stray})", re.DOTALL), special)


_NESTED = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
F_STRING = _syntax("an f-string", _NESTED, "{}")
FORMAT = _syntax("str.format", _NESTED, "{}")
JINJA = _syntax("Jinja or Mustache", r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", stray=r"\{[{%#]")
DOLLAR = _syntax("string.Template", r"\$[^\W\d]\w*|\$\{[^\W\d]\w*\}", "$")
PERCENT = _syntax("the % operator", r"%(?:\(\w+\))?[-#0+]*[\d.]*[sdrfgi]", "%")
REPLACE = _syntax("plain replacement", rf"\{{\{{\s*{_NAME}\s*\}}\}}|\$?\{{{_NAME}\}}")
"""Every other character stands for itself. A text with no placeholder is of this kind."""


def name_of(placeholder: str) -> str:
    """`text`, for `{text!r}`, `{{ text }}`, `${text}` or `%(text)s`. Empty for one that goes by position."""
    found = re.search(r"\((\w+)\)" if placeholder.startswith("%") else _NAME, placeholder)
    return found[0].strip("()") if found else ""


def guess(text: str, columns: Container[str] | None) -> Syntax:
    """How a text is filled, judged by its look. With `columns`, only a placeholder that names one is evidence."""

    def names_a_column(pattern: str | re.Pattern[str], within: str = text) -> bool:
        names = [name_of(found[0]) for found in re.finditer(pattern, within)]
        return any(" " not in name if columns is None else column_in(name, columns) for name in names)

    if names_a_column(r"\$\{\w+\}") or (columns is not None and names_a_column(r"\$[^\W\d]\w*")):
        return REPLACE if _strays(DOLLAR, text) else DOLLAR
    if names_a_column(r"%\(\w+\)s") and not _strays(PERCENT, text):
        return PERCENT
    double, single = names_a_column(_DOUBLE), names_a_column(_FIELD, _DOUBLE.sub("", text))
    if (_BLOCK.search(text) or (double and not single)) and _jinja(text):
        return JINJA
    holes = [found[0] for found in FORMAT.token.finditer(text) if found["hole"]]
    is_format = not _strays(FORMAT, text) and all(map(_FIELD.fullmatch, holes))
    return FORMAT if single and is_format and not (double and columns is not None) else REPLACE


@dataclass(frozen=True)
class Template:
    """The rules of one string, which every version of it keeps."""

    syntax: Syntax = REPLACE
    f_string: bool = False
    """Python fills it first, and `syntax` applies to the result."""
    markers: tuple[str, ...] = ()
    """What the app replaces in it, in any spelling, such as `<<TEXT>>`."""

    def placeholders(self, text: str) -> list[str]:
        found = []
        for syntax in self._passes:
            found += [token[0] for token in syntax.token.finditer(text) if token["hole"]]
            text = _without_placeholders(syntax, text)
        return found + [marker for marker in self.markers if marker in text]

    def fixed_parts(self, text: str) -> list[str]:
        """What is sent of the text whatever the case: the stretches between its placeholders."""
        for syntax in self._passes:
            text = _without_placeholders(syntax, text)
        return text.split("\0")

    def escaped(self, text: str) -> str:
        """Spelled so that it is sent as it is."""
        for syntax in self._passes:
            for mark in syntax.special:
                text = text.replace(mark, mark * 2)
        return text

    def mended(self, passage: str, original: str) -> str:
        """A passage for `original` whose writer may have left literal braces single. Placeholders stay as they are."""
        known = set(self.placeholders(original))
        if not self._stray(passage) and set(self.placeholders(passage)) <= known:
            return passage
        parts = re.split("(" + ("|".join(map(re.escape, sorted(known))) or "(?!)") + ")", passage)
        return "".join(part if part in known else self.escaped(part) for part in parts)

    def problem(self, original: str, text: str, columns: Container[str] = ()) -> str | None:
        """Why the app could not fill `text` as it fills `original`."""
        before, after = self.placeholders(original), self.placeholders(text)
        if lost := [each for each in before if each not in after and not each.startswith("{#")]:
            return f"drops the placeholder {lost[0]}, which the app fills. Keep it as it is"
        added = [each for each in after if each not in before]
        if self.syntax is REPLACE:  # other text in braces is only text
            code = [token[0] for token in F_STRING.token.finditer(text)] if self.f_string else []
            added = [each for each in added if each in code or column_in(name_of(each), columns)]
        if wrong := added or (self._stray(text) if not self._stray(original) else []):
            marks = "".join(dict.fromkeys("".join(syntax.special for syntax in self._passes)))
            advice = f"Write a literal {' or '.join(marks)} twice" if marks else "Leave it out"
            return f"adds {clip(wrong[0], 40)}, which the app would not send as it is. {advice}"
        ordered = [[each for each in found if each[:2] == "{%" or not name_of(each)] for found in (before, after)]
        if ordered[0] != ordered[1]:
            return f"repeats or reorders {ordered[0][0]} and its like, which the app fills by position"
        if self.syntax is JINJA and _jinja(original) and not _jinja(text):
            return "is no longer a valid Jinja template"
        return None

    def fill(self, text: str, row: Row, *, strict: bool = False) -> str:
        """The text for one case. A placeholder that names no column stays, or with `strict`, raises `Unfilled`."""
        if self.syntax is JINJA and (compiled := _jinja(text)) and _needs_jinja(text):
            return _rendered(compiled, text, row)

        def value(token: re.Match[str]) -> str:
            if token["pair"]:
                return token[0][0]
            with suppress(*([] if strict else [Unfilled])):
                return _formatted(token[0], row) if token["hole"] else token[0]
            return token[0]

        return self.syntax.token.sub(value, text)

    @property
    def _passes(self) -> list[Syntax]:
        return [F_STRING, self.syntax] if self.f_string else [self.syntax]

    def _stray(self, text: str) -> list[str]:
        found = []
        for syntax in self._passes:
            found += _strays(syntax, text)
            text = _without_placeholders(syntax, text)
        return found


def _rendered(compiled: "jinja2.Template", text: str, row: Row) -> str:
    """Raises `Unfilled` for a variable that the template prints and that has no value."""
    from jinja2 import TemplateError, meta

    values, missing = {}, []
    for name in sorted(meta.find_undeclared_variables(compiled.environment.parse(text))):
        try:
            values[name] = row[name]
        except Unfilled:
            missing.append(name)
    try:
        return compiled.render(values)
    except (TemplateError, TypeError, ValueError) as error:
        raise Unfilled(missing[0] if missing else str(error)) from None


@lru_cache(maxsize=64)
def _jinja(text: str) -> "jinja2.Template | None":
    import jinja2
    from jinja2.sandbox import SandboxedEnvironment

    undefined = type("Undefined", (jinja2.Undefined,), {"__str__": jinja2.StrictUndefined.__str__})
    try:
        return SandboxedEnvironment(keep_trailing_newline=True, undefined=undefined).from_string(text)
    except (jinja2.TemplateError, RecursionError):
        return None


def _needs_jinja(text: str) -> bool:
    holes = [token[0] for token in JINJA.token.finditer(text)]
    return not all(re.fullmatch(r"\{\{\s*\w[\w.-]*\s*\}\}", hole) for hole in holes)


def column_in(name: str, columns: Container[str]) -> bool:
    parts = re.findall(r"[^.\[\]]+", name)
    return bool(parts) and any(each in columns for each in (name, parts[0], parts[-1]))


def _formatted(placeholder: str, row: Row) -> str:
    """The value of `{text}`; of `{ticket.text}`, from the column `text` or from JSON in `ticket`; of `{price:.2f}`."""
    name = name_of(placeholder)
    first, *keys = re.findall(r"[^.\[\]]+", name) or [""]
    try:
        if keys and name not in row and first in row:
            value: object = row[first]
            for key in keys:
                value = value[int(key) if key.isdigit() else key]  # type: ignore[index]
        else:
            value = row[name if name in row or not keys else keys[-1]]
        field = _FIELD.fullmatch(placeholder)
        spec = (field and field["spec"]) or ""
        if field and field["convert"] in ("r", "a"):
            value = repr(value)
        elif spec.endswith(tuple("dfg%,")):
            value = int(str(value)) if str(value).lstrip("-").isdigit() else float(str(value))
        return format(value, spec)
    except (LookupError, TypeError, ValueError):
        raise Unfilled(name) from None


def _strays(syntax: Syntax, text: str) -> list[str]:
    return [token[0] for token in syntax.token.finditer(text) if token["stray"]]


def _without_placeholders(syntax: Syntax, text: str) -> str:
    return syntax.token.sub(lambda token: "\0" if token["hole"] else token[0][0] if token["pair"] else token[0], text)
