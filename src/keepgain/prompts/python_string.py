"""A string in Python source: one literal, an f-string, or several in a row."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

from keepgain.prompts.data_files import escaped
from keepgain.prompts.document import Atom, Invalid, String, newline_of, spliced
from keepgain.prompts.template import F_STRING, Template

_OPENING = re.compile(r"""(?P<prefix>[A-Za-z]{0,2})(?P<quote>\"\"\"|'''|"|')""")
_BETWEEN = re.compile(r"(?:#[^\r\n]*|[\s\\+()])*")
_LINE_END = re.compile(r"\r\n|\r|\n")
_ESCAPE = re.compile(r"\\(?:\r\n|N\{[^}]*\}|x..|u.{4}|U.{8}|[0-7]{1,3}|[^{}])", re.DOTALL)
_RAW_ESCAPE = re.compile(r"""\\[\\'"]""")
_IN_EXPRESSION = re.compile(r"""[{}]|\"\"\".*?\"\"\"|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""", re.DOTALL)


class _Quotes(NamedTuple):
    prefix: str
    quote: str

    def has(self, letter: str) -> bool:
        return letter in self.prefix.lower()


class PythonString(String):
    """The value of an f-string is its text with the expressions in their braces, and literal braces doubled."""

    def __init__(self, source: str, start: int, end: int, *, f_string: bool) -> None:
        self._source, self._f_string, self._newline = source, f_string, newline_of(source)
        self._atoms: list[Atom] = []
        self._quotes: list[_Quotes] = []
        """Those that each atom stands in."""
        self._literals = 0
        self._scan(source[start:end])
        super().__init__(start, end, "".join(atom.value for atom in self._atoms))
        self.template = Template(f_string=f_string)
        self.tidying: list[Callable[[str], str]] = []
        """What the app does to its white space: `dedent`, `strip` and the like, in order."""

    @property
    def text(self) -> str:
        text = self.raw
        for step in self.tidying:
            text = step(text)
        return text

    def raw_for(self, text: str) -> str:
        """With the indentation and the outer white space that the app takes off again."""
        raw, shown = self.raw, self.text
        if raw == shown or not shown.strip() or not text.strip():
            return text
        last, last_shown = (each.rstrip().rpartition("\n")[2] for each in (raw, shown))
        margin = last[: len(last) - len(last_shown)]
        if "\n" not in shown.strip() and all(step.__name__.endswith("strip") for step in self.tidying):
            margin = ""
        gap = margin if f"\n{margin}\n" in raw else ""

        def indented(part: str) -> str:
            return re.sub(r"\n(?=(\n)?)", lambda end: "\n" + (gap if end[1] else margin), part)

        (lead, _, trail), (shown_lead, _, shown_trail) = _outer_space(raw), _outer_space(shown)
        new_lead, core, new_trail = _outer_space(text)
        lead = lead if new_lead == shown_lead else indented(margin + new_lead)
        return lead + indented(core) + (trail if new_trail == shown_trail else indented(new_trail))

    def spellings(self, raw: str) -> Iterator[str]:
        first = self._quotes[0]
        prefix = re.sub("[rR]", "", first.prefix) if first.has("f") == self._f_string else "f"
        long = _Quotes(prefix, first.quote[0] * 3)
        if self._literals > 1:
            in_rows = spliced(self._atoms, raw, self._in_rows)
            yield re.sub(r"""(?:\r\n|\r|\n)[ \t]*[fF]?(?:""|'')(?=[\r\n]|\Z)""", "", in_rows)
        elif len(first.quote) == 1 and raw.count("\n") > self.raw.count("\n"):
            yield self._whole(raw, long)
        yield spliced(self._atoms, raw, lambda text, at: self._spelled(text, self._quotes[at]))
        for quote in (long.quote, '"""', "'''"):  # an expression may hold either kind
            yield self._whole(raw, _Quotes(prefix, quote))
            yield self._whole(raw, _Quotes(prefix, quote), only_ascii=True)

    def _whole(self, raw: str, quotes: _Quotes, *, only_ascii: bool = False) -> str:
        return quotes.prefix + quotes.quote + self._spelled(raw, quotes, only_ascii=only_ascii) + quotes.quote

    def _in_rows(self, text: str, at: int) -> str:
        """Each new line as a literal of its own, under the others."""
        quotes = self._quotes[at]
        if len(quotes.quote) == 3:
            return self._spelled(text, quotes)
        column = len(_LINE_END.split(self._source[: self.start])[-1].expandtabs())
        indent = _LINE_END.split(self._source[: self.start])[-1]
        row = quotes.quote + self._newline + (indent if indent.isspace() else " " * column) + "".join(quotes)
        rows = row.join(self._spelled(line, quotes) for line in re.findall(r"[^\n]*\n+|[^\n]+", text))
        return row + rows if text and self._atoms[at].value == "\n" else rows

    def _spelled(self, text: str, quotes: _Quotes, *, only_ascii: bool = False) -> str:
        if self._f_string and not quotes.has("f"):
            text = text.replace("{{", "{").replace("}}", "}")
        holes = [token.span() for token in F_STRING.token.finditer(text) if token["hole"] and quotes.has("f")]
        mark, long = quotes.quote[0], len(quotes.quote) == 3
        parts, done = [], 0
        for start, end in [*holes, (len(text), len(text))]:
            part = text[done:start]
            if not quotes.has("r"):
                part = escaped(part, "\"'" + ("\n\t" if long else ""), only_ascii=only_ascii)
                part = re.sub(f"{mark}(?={mark * 2}|{mark}?\\Z)" if long else mark, rf"\\{mark}", part)
            parts += [part, text[start:end]]
            done = end
        return "".join(parts).replace("\n", self._newline)

    def _scan(self, written: str) -> None:
        at, quotes = 0, _Quotes("", "")

        def take(source: str, value: str = "") -> None:
            nonlocal at
            self._atoms.append(Atom(source, value))
            self._quotes.append(quotes)
            at += len(source)

        while at < len(written):
            lead = found[0] if (found := _BETWEEN.match(written, at)) else ""
            if not (opening := _OPENING.match(written, at + len(lead))):
                take(written[at:])
                break
            quotes = _Quotes(opening["prefix"], opening["quote"])
            self._literals += 1
            take(lead + opening[0])
            while not written.startswith(quotes.quote, at):
                if at >= len(written):
                    raise Invalid("it has a string that keepgain cannot follow")
                take(*self._atom(written, at, quotes))
            take(quotes.quote)

    def _atom(self, written: str, at: int, quotes: _Quotes) -> Atom:
        char = written[at]
        if char in "{}" and quotes.has("f"):
            source = char * 2 if written.startswith(char * 2, at) else _expression(written, at)
            return Atom(source, _LINE_END.sub("\n", source))
        if char == "\r":
            return Atom("\r\n" if written.startswith("\r\n", at) else char, "\n")
        source = value = char
        if char == "\\" and (escape := (_RAW_ESCAPE if quotes.has("r") else _ESCAPE).match(written, at)):
            source = value = escape[0]
            if not quotes.has("r"):
                with warnings.catch_warnings(action="ignore"):  # for an unknown escape, such as \d
                    value = ast.literal_eval(f'"{source}"')
        return Atom(source, value * 2 if self._f_string and value in ("{", "}") else value)


def _expression(written: str, start: int) -> str:
    depth = 0
    for token in _IN_EXPRESSION.finditer(written, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return written[start : token.end()]
    raise Invalid("it has an f-string that keepgain cannot follow")


def _outer_space(text: str) -> tuple[str, str, str]:
    return text[: len(text) - len(text.lstrip())], text.strip(), text[len(text.rstrip()) :]
