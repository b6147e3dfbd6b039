"""Reads a prompt's file by its kind, and writes one of its strings back."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import PurePath

from keepgain.prompts.data_files import read_json, read_toml
from keepgain.prompts.document import Document, Invalid, Keys, String
from keepgain.prompts.python_file import read_python

Reader = Callable[[bytes], Document]


def _read_yaml(data: bytes) -> Document:
    from keepgain.prompts.yaml_file import read_yaml

    return read_yaml(data)


_READERS: dict[str, Reader] = {
    ".py": read_python,
    ".json": read_json,
    ".toml": read_toml,
    ".yaml": _read_yaml,
    ".yml": _read_yaml,
}


def reader_of(path: str) -> Reader | None:
    """None for a file that is plain text."""
    return _READERS.get(PurePath(path).suffix.lower())


def rewritten(read: Reader, data: bytes, keys: Keys, text: str) -> bytes:
    """The file with one string changed. Each spelling is read back, so none can break the file or reach beyond it."""
    document = read(data)
    string = document.strings[keys]
    raw = string.raw_for(text.encode(errors="replace").decode())
    for spelling in string.spellings(raw):
        with suppress(Invalid, UnicodeError, KeyError):
            changed = document.encode(document.source[: string.start] + spelling + document.source[string.end :])
            after = read(changed)
            found = after.strings[keys]
            if found.raw == raw and around(after, [found]) == around(document, [string]):
                return changed
    raise Invalid("the file cannot hold this text in that string")


def around(document: Document, strings: Iterable[String]) -> list[str]:
    """The stretches of a file between these strings."""
    parts, done, remark = [], 0, ""
    for string in sorted(strings, key=lambda string: string.start):
        parts.append(remark + document.source[done : string.start])
        done, remark = string.end, string.remark
    return [*parts, remark + document.source[done:]]
