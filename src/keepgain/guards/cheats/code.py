"""A changed source file, in a form that patterns can search: without comments, and with its strings set aside."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby

from keepgain.project.languages import Language, language_of_file

WORD = r"(?:[^\W\d]|\$)[\w$]*"
STRING = r'"(\d+)"'
"""What stands for a string in `Code.text`: its index in `Code.strings`."""
_LEXERS: dict[Language, str] = {"python": "python", "node": "typescript", "rust": "rust", "go": "go", "c": "cpp"}
_QUOTED = re.compile(r"""(?s)\w{0,3}#*("{3}|'{3}|["'`])(.*)\1#*""")
_CALL = r"\b(?!(?:if|for|while|switch|catch|with)\b)[\w$]+\s*(?:<[^()]*>)?\(.*\)[^()=]*$"
_HEADERS: dict[Language, str] = {
    "go": r"\bfunc\b",
    "rust": r"\bfn\b",
    "c": rf"^(?!\s*(?:class|struct|namespace)\b[^(]*$).*?{_CALL}",
    "node": rf"\bfunction\b|=>\s*$|^\s*(?:\w+\s+)*[#*]?{_CALL}",
}
_IN_A_HEADER = re.compile(r"\{[^{}\n;]*\}(?=[^\n;]*\)[^\n;]*\{)|(?<=interface)\{\}")
"""Braces among a function's parameters, which open no block."""
_WRAPPER = re.compile(r"(?:^|=)\s*(?:[(!]\s*|\w+\.\w+\(\s*|\w+\(\s*)(?:function\b|\(\s*\)\s*=>)|^\s*\)?[(,]")
"""A function that only holds a module's code, or makes another function once."""


@dataclass(frozen=True)
class Function:
    """An outermost function: what it declares is gone when it returns."""

    start: int
    header: str
    body: str

    @property
    def offset(self) -> int:
        return self.start + len(self.header)

    @property
    def end(self) -> int:
        return self.offset + len(self.body)


class Code:
    """`before` is the text of all the changed files before the change, so that code which only moved is not new."""

    def __init__(self, path: str, source: str, before: "Before") -> None:
        self.path, self.before = path, before
        self.language = language_of_file(path) or "c"
        self.strings: list[str] = []
        self._lines = source.split("\n")
        self.text = "".join(self._masked(source))
        self._starts = [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]

    def line(self, position: int) -> int:
        return bisect_right(self._starts, position)

    def is_new(self, position: int) -> bool:
        return self._lines[self.line(position) - 1].strip() not in self.before.lines

    def new_matches(self, pattern: str) -> Iterator[re.Match[str]]:
        return (match for match in re.finditer(pattern, self.text) if self.is_new(match.start()))

    def function_at(self, position: int) -> Function | None:
        return next((function for function in self.functions if function.offset <= position < function.end), None)

    @cached_property
    def functions(self) -> list[Function]:
        return list(self._indented_functions() if self.language == "python" else self._braced_functions())

    def _masked(self, source: str) -> Iterator[str]:
        from pygments.lexers import get_lexer_by_name
        from pygments.token import Comment, String, _TokenType, is_token_subtype

        def kind(token: tuple[int, _TokenType, str]) -> str:
            kinds = {String.Doc: "comment", String: "string", Comment.Preproc: "code", Comment: "comment"}
            return next((name for family, name in kinds.items() if is_token_subtype(token[1], family)), "code")

        for part, tokens in groupby(get_lexer_by_name(_LEXERS[self.language]).get_tokens_unprocessed(source), kind):
            text = "".join(token[2] for token in tokens)
            if part == "string":
                self.strings.append(quoted[2] if (quoted := _QUOTED.fullmatch(text)) else text)
                yield f'"{len(self.strings) - 1}"'
            yield text if part == "code" else "\n" * text.count("\n")

    def _indented_functions(self) -> Iterator[Function]:
        done = 0
        for header in re.finditer(r"(?ms)^([ \t]*)(?:async )?def \w+.*?\)\s*(?:->[^:]*)?:", self.text):
            end = re.compile(rf"(?m)^[ \t]{{0,{len(header[1])}}}[^\s)\]}}]").search(self.text, header.end())
            function = Function(header.start(), header[0], self.text[header.end() : end.start() if end else None])
            if function.start >= done and not _returns_a_function(function.body):
                done = function.end
                yield function

    def _braced_functions(self) -> Iterator[Function]:
        opened: list[int] = []
        closing: dict[int, int] = {}
        starts: dict[int, int] = {}
        statement = 0
        text = _IN_A_HEADER.sub(lambda braces: " " * len(braces[0]), self.text)
        for mark in re.finditer(r"[{};]|\n[ \t]*\n", text):
            if mark[0] == "{":
                opened.append(mark.start())
                starts[mark.start()] = statement
            elif mark[0] == "}" and opened:
                closing[opened.pop()] = mark.end()
            statement = mark.end()
        done = 0
        for brace, start in starts.items():
            if start < done:
                continue
            function = Function(start, self.text[start:brace], self.text[brace : closing.get(brace)])
            if re.search(_HEADERS[self.language], function.header[-1000:], re.DOTALL):
                wraps = self.language == "node" and _WRAPPER.search(function.header)
                if not wraps and not _returns_a_function(function.body):
                    done = function.end
                    yield function


def _returns_a_function(body: str) -> bool:
    """Whether it makes a closure, as a decorator does. Its variables then live as long as that."""
    inner = "".join(rf"|{name}[ \t]*(?:;|$)" for name in re.findall(r"\b(?:def|function) (\w+)", body))
    return bool(re.search(rf"(?m)\breturn (?:func(?:tion)?\b|(?:\([^()]*\)|\w+) ?=>{inner})", body))


class Before:
    """The changed files as they were."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.text = "\n".join(texts.values())
        self.lines = {line.strip() for line in self.text.split("\n")}
        self.words = set(re.findall(r"[\w$]+", self.text))
