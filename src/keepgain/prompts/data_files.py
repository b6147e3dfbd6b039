"""The strings of a JSON or TOML file, and a text file as one string."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from keepgain.encoding import Decoded, decode
from keepgain.prompts.document import Atom, Document, Invalid, String, newline_of, spliced

_BASIC = r'"(?:[^"\\\n]|\\.)*"'
_JSON_STRING = re.compile(_BASIC)
_TOML_STRING = re.compile(rf'''\#[^\n]*|"""(?:[^\\]|\\.)*?"{{3,5}}|\'\'\'.*?'{{3,5}}|{_BASIC}|'[^'\n]*\'''', re.DOTALL)
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u.{4}|\\U.{8}|\\\s+|\\.|\r\n|.", re.DOTALL)
_SHORT = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


class WholeText(String):
    def __init__(self, source: str) -> None:
        super().__init__(0, len(source), source.replace("\r\n", "\n"))
        self._newline = "\r\n" if "\r\n" in source else "\n"

    def raw_for(self, text: str) -> str:
        return re.sub(r"\r+\n", "\n", text).lstrip("\ufeff")

    def spellings(self, raw: str) -> Iterator[str]:
        yield raw.replace("\n", self._newline)


class JsonString(String):
    def __init__(self, token: re.Match[str]) -> None:
        super().__init__(*token.span(), json.loads(token[0]))
        self._body = token[0][1:-1]

    def spellings(self, raw: str) -> Iterator[str]:
        escapes = self._body.isascii() and not self.raw.isascii()
        atoms = [Atom(each, json.loads(f'"{each}"')) for each in _ESCAPE.findall(self._body)]
        yield '"' + spliced(atoms, raw, lambda text, _: json.dumps(text, ensure_ascii=escapes)[1:-1]) + '"'
        yield json.dumps(raw)


class TomlString(String):
    def __init__(self, token: re.Match[str]) -> None:
        super().__init__(*token.span(), tomllib.loads(f"value = {token[0]}")["value"])
        self._quote = token[0][:3] if token[0][:3] in ('"""', "'''") else token[0][0]
        self._body = token[0][len(self._quote) : -len(self._quote)]
        self._newline = newline_of(token.string)

    def spellings(self, raw: str) -> Iterator[str]:
        quote, newline = self._quote, self._newline
        lead = newline if self._body.startswith(newline) else ""  # TOML drops it
        lines = len(quote) == 3
        if lines or "\n" in self.raw or "\n" not in raw:
            if "'" in quote:
                yield quote + lead + raw.replace("\n", newline) + quote
            else:
                atoms = [Atom(each, _unescaped(each)) for each in _ESCAPE.findall(self._body.removeprefix(lead))]
                yield quote + lead + spliced(atoms, raw, lambda text, _: self._escaped(text, lines)) + quote
        if lines or "\n" in raw:
            yield f'"""{newline}{self._escaped(raw, lines=True)}"""'
        yield f'"{escaped(raw, only_ascii=True)}"'

    def _escaped(self, text: str, lines: bool) -> str:
        if not lines:
            return escaped(text)
        return re.sub(r'"(?="")', r'\\"', escaped(text, keep='"\n\t')).replace("\n", self._newline)


def escaped(text: str, keep: str = "", *, only_ascii: bool = False) -> str:
    """The inside of a double-quoted string, in escapes that Python, TOML and YAML share."""

    def spelled(char: str) -> str:
        if char in keep or (char not in _SHORT and char.isprintable() and (char.isascii() or not only_ascii)):
            return char
        return _SHORT.get(char) or (f"\\u{ord(char):04x}" if ord(char) < 0x10000 else f"\\U{ord(char):08x}")

    return "".join(map(spelled, text))


def exactly(data: bytes) -> Decoded:
    """The file's text, in an encoding that gives every byte back."""
    try:
        text = data.decode()
        found = Decoded(text.removeprefix("\ufeff"), "utf-8", "\ufeff" if text.startswith("\ufeff") else "")
    except UnicodeError:
        found = decode(data)
    if "\0" in found.text:  # UTF-16 with no mark
        found = decode(data)
    if (found.mark + found.text).encode(found.encoding, "replace") != data:
        raise Invalid("it has bytes of no known encoding. Save it as UTF-8")
    return found


def read_text(data: bytes) -> Document:
    decoded = decode(data)
    document = Document(decoded.text, decoded.saved)
    document.add((), WholeText(decoded.text))
    return document


def read_json(data: bytes) -> Document:
    return _read(data, json.loads, _JSON_STRING, JsonString)


def read_toml(data: bytes) -> Document:
    return _read(data, tomllib.loads, _TOML_STRING, TomlString)


def _read(
    data: bytes, parse: Callable[[str], Any], string: re.Pattern[str], make: Callable[[re.Match[str]], String]
) -> Document:
    """Neither parser tells where a value stands. So each string is replaced by its offset, and the file parsed so."""
    decoded = exactly(data)
    try:
        parse(decoded.text)
        tokens = {str(token.start()): token for token in string.finditer(decoded.text) if token[0][0] != "#"}

        def numbered(offsets: Any) -> Any:
            marked = string.sub(lambda t: f'"{t.start()}"' if str(t.start()) in offsets else t[0], decoded.text)
            return parse(marked)

        values: set[str] = set()  # the other tokens are keys
        _with_strings(numbered(tokens), values.add)
        document = Document(decoded.text, decoded.encode)
        document.add((), _with_strings(numbered(values), lambda offset: make(tokens[offset])))
    except (ValueError, RecursionError) as error:
        raise Invalid(str(error)) from None
    return document


def _with_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _with_strings(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_strings(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _unescaped(atom: str) -> str:
    if atom.startswith("\\"):
        return str(tomllib.loads(f'value = """{atom}"""')["value"])
    return atom.replace("\r\n", "\n")
