"""SKILL.md: its frontmatter, its body, and the form that an edit must leave as it was."""

import codecs
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from keepgain.encoding import WESTERN, decode
from keepgain.errors import InputError
from keepgain.skills.findings import FORMAT, Finding

MAX_FRONTMATTER = 64_000
MAX_DESCRIPTION = 1024
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_OPEN = re.compile(r"\s*?^---[ \t]*(?:\r\n|\r|\n)", re.MULTILINE)
_CLOSE = re.compile(r"(?<=[\r\n])---[ \t]*(?:\r\n|\r|\n|\Z)")
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\xa0\u200b\ufeff]")
_LIMITS = {"name": 64, "description": MAX_DESCRIPTION, "compatibility": 500}


class Unreadable(InputError):
    def __init__(self, path: str, line: int, message: str) -> None:
        super().__init__(f"{path}, line {line}: {message}")
        self.finding = Finding(FORMAT, path, line, message, "unreadable")


@dataclass(frozen=True)
class Document:
    path: str
    head: str
    """Everything before the body, exactly as saved: any byte-order mark, and the frontmatter with its fences."""
    body: str
    meta: dict[str, Any] = field(default_factory=dict)
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Where in `head` each top-level key stands, with its value."""

    @property
    def description(self) -> str:
        value = self.meta.get("description")
        return value.strip() if isinstance(value, str) else ""

    def line_of(self, key: str) -> int:
        return _line_at(self.head, self.spans.get(key, (0, 0))[0])

    def head_without(self, key: str) -> tuple[str, str]:
        start, end = self.spans.get(key, (0, 0))
        return self.head[:start], self.head[end:].lstrip()


def lines(text: str) -> list[str]:
    """With their ends. Unlike `splitlines`, this counts lines as an editor does."""
    return _LINE.findall(text)


def _line_at(text: str, index: int) -> int:
    return len(lines(text[:index] + "."))


def lenient_text(data: bytes) -> str | None:
    """The text of a file however it was saved, or None for a binary file."""
    # The text goes into paid requests and exposure hashes, so no other regional encoding may be guessed.
    text = decode(data, WESTERN).text
    return None if "\0" in text else text


def read_document(data: bytes, path: str = "SKILL.md") -> Document:
    """Parse a file. A SKILL.md must have frontmatter, and any other file is all body."""
    text = _utf8(data, path)
    mark = int(text.startswith("\ufeff"))
    if path.rpartition("/")[2].lower() != "skill.md":
        return Document(path, text[:mark], text[mark:])
    opening = _OPEN.match(text[mark:])
    if not opening:
        raise Unreadable(path, 1, "there is no frontmatter. Begin with `---`, `name: …`, `description: …` and `---`.")
    start = mark + opening.end()
    closing = _CLOSE.search(text, start)
    if not closing:
        raise Unreadable(path, 1, "the frontmatter never ends. Put a line of `---` before the instructions.")
    if closing.start() > MAX_FRONTMATTER:
        raise Unreadable(path, 1, f"the frontmatter is over {MAX_FRONTMATTER:,} characters. Move text to the body.")
    meta, spans = _mapping(text, start, closing.start(), path)
    return Document(path, text[: closing.end()], text[closing.end() :], meta, spans)


def frontmatter_lines(text: str) -> int:
    """How many lines the frontmatter takes, whether or not its YAML parses."""
    closing = (opening := _OPEN.match(text)) and _CLOSE.search(text, opening.end())
    return _line_at(text, closing.start()) if closing else 0


def _utf8(data: bytes, path: str) -> str:
    remedy = "agents read only UTF-8, and this is not. Save the file as UTF-8."
    if b"\0" in data[:4]:
        raise Unreadable(path, 1, remedy)
    if b"\0" in data:
        raise Unreadable(path, data.count(b"\n", 0, data.index(0)) + 1, "it holds a NUL character. Retype the line.")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Unreadable(path, data.count(b"\n", 0, error.start) + 1, remedy) from None


class _Loader(yaml.SafeLoader):
    """Leaves dates as text, since `updated: 2025-13-01` is no reason to refuse a skill."""

    yaml_constructors = {  # noqa: RUF012
        **yaml.SafeLoader.yaml_constructors,
        "tag:yaml.org,2002:timestamp": yaml.SafeLoader.construct_yaml_str,
    }


def _mapping(text: str, start: int, end: int, path: str) -> tuple[dict[str, Any], dict[str, tuple[int, int]]]:
    try:
        loader = _Loader(text[start:end])
        node = loader.get_single_node()
        pairs = list(node.value) if isinstance(node, yaml.MappingNode) else []
        meta = loader.construct_document(node) if node else {}  # type: ignore[no-untyped-call,unused-ignore]
    except (yaml.YAMLError, ValueError, KeyError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = _line_at(text, start + (mark.index if mark else getattr(error, "position", 0)))
        if unseen := _UNSEEN.search(text, start, end):
            remedy = f"an invisible character (U+{ord(unseen[0]):04X}) is in the frontmatter. Retype the line."
            raise Unreadable(path, _line_at(text, unseen.start()), remedy) from None
        raise Unreadable(path, line, _remedy(error)) from None
    if not isinstance(meta, dict):
        raise Unreadable(path, _line_at(text, start), "the frontmatter must be `key: value` lines.")
    spans: dict[str, tuple[int, int]] = {}
    for key, value in pairs:
        at = start + key.start_mark.index
        if str(key.value) in spans:
            raise Unreadable(path, _line_at(text, at), f"`{key.value}` is given twice. Keep one.")
        spans[str(key.value)] = (at, start + value.end_mark.index)
    return {str(key): value for key, value in meta.items()}, spans


def _remedy(error: Exception) -> str:
    problem = str(getattr(error, "problem", None) or getattr(error, "reason", None) or "it cannot be parsed")
    if "mapping values are not allowed" in problem:
        return "a colon in an unquoted value breaks the frontmatter's YAML. Put the whole value in double quotes."
    if "\\t" in problem:
        return "YAML does not allow a tab here. Indent with spaces."
    return f"the frontmatter is not valid YAML ({problem}). Put the value in double quotes, or mend its indentation."


def departures(document: Document, folder: str) -> list[Finding]:
    """Where a readable SKILL.md departs from the Agent Skills specification. Some agents load it all the same."""
    found: list[Finding] = []

    def add(key: str, message: str) -> None:
        found.append(Finding(FORMAT, document.path, document.line_of(key), message, key))

    if not document.head.startswith("---"):
        add("", "a byte-order mark or blank line hides the frontmatter from some agents. Make `---` the first bytes.")
    for key, limit in _LIMITS.items():
        value = document.meta.get(key)
        if value is None or value == "":
            if key != "compatibility":
                add(key, f"`{key}` is missing. Add `{key}: {folder if key == 'name' else 'what it does, and when'}`.")
        elif not isinstance(value, str):
            add(key, f"`{key}` must be text. Put it in double quotes.")
        elif len(value.strip()) > limit:
            add(key, f"`{key}` has {len(value.strip()):,} characters, and the limit is {limit:,}. Shorten it.")
        elif key == "name" and (not _NAME.fullmatch(value) or value != value.lower()):
            add(key, "`name` takes lowercase letters, digits and single hyphens. Rename the skill.")
        elif key == "name" and value != folder:
            add(key, f"`name` is {value}, but the folder is {folder}. Make them the same.")
    return found


def line_end(data: bytes) -> bytes | None:
    """The one line end that a file uses; None if it mixes them or has none."""
    ends = set(re.findall(rb"\r\n|\r|\n", data))
    return ends.pop() if len(ends) == 1 else None


def in_form_of(original: bytes, edited: bytes) -> bytes:
    """`edited` with the byte-order mark and line ends of `original`, which editors and agents often change."""
    if b"\0" in original or b"\0" in edited:
        return edited
    mark = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    edited = edited.removeprefix(codecs.BOM_UTF8)
    if end := line_end(original):
        return mark + re.sub(rb"\r\n|\r|\n", end, edited)
    return mark + _with_old_ends(original.removeprefix(mark), edited)


def _with_old_ends(original: bytes, edited: bytes) -> bytes:
    from difflib import SequenceMatcher

    old, new = original.splitlines(keepends=True), edited.splitlines(keepends=True)
    for i, j, size in SequenceMatcher(None, original.splitlines(), edited.splitlines()).get_matching_blocks():
        for was, at in zip(old[i : i + size], range(j, j + size), strict=True):
            if was.endswith((b"\r", b"\n")) and new[at].endswith((b"\r", b"\n")):
                new[at] = was
    return b"".join(new)
