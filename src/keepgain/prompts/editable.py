"""The strings that a study's `prompt` names: how they are read from a version, written, and kept sound."""

import posixpath
import re
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from keepgain.errors import InputError
from keepgain.prompts.data_files import read_text
from keepgain.prompts.document import Document, Invalid, Keys, Piece, String, keys_text, strings_in
from keepgain.prompts.files import Reader, around, reader_of, rewritten
from keepgain.prompts.find import candidates, listing, words_in
from keepgain.prompts.messages import messages_of
from keepgain.prompts.template import Template
from keepgain.wording import some

Files = Callable[[str], bytes]
"""A version: the bytes of a file, by its path."""


@dataclass(frozen=True)
class Address:
    """A file, and the keys of a value in it."""

    path: str
    keys: Keys = ()

    def __str__(self) -> str:
        return f"{self.path}:{keys_text(self.keys)}" if self.keys else self.path


def split_address(address: str) -> tuple[str, str]:
    """The file and the key path of `app.py:SYSTEM`. A file of another kind has no keys, whatever its name holds."""
    found = re.fullmatch(r"(.+?\.(?:py|json|toml|ya?ml)):(.*)", address, re.IGNORECASE | re.DOTALL)
    path, keys = found.groups() if found else (address, "")
    return posixpath.normpath(path), keys.strip()


def locate(document: Document, path: str, wanted: str) -> Keys:
    """The keys of the value that `wanted` names. It may leave out keys at the start, such as a class's name."""
    dotted = re.sub(r"""\[["']?(.*?)["']?\]""", r".\1", wanted).strip(".")
    paths = {keys: ".".join(keys) for keys in {**document.values, **document.strings}}
    exact = [keys for keys, joined in paths.items() if joined == dotted]
    ending = [keys for keys, joined in paths.items() if f".{re.sub(r'#[0-9]+', '', joined)}".endswith(f".{dotted}")]
    if len(found := exact or ending) > 1:
        raise InputError(f"{path} has several values called {wanted}. Name one: {some(list(map(keys_text, found)))}.")
    if not found:
        raise KeyError(wanted)
    return found[0]


class Prompts:
    def __init__(
        self,
        addresses: Sequence[str],
        baseline: Files,
        columns: Container[str] | None,
        is_replaced: Callable[[str], bool] = lambda placeholder: False,
    ) -> None:
        """`columns` are what fills the placeholders; None where a program fills them.

        `is_replaced` tells whether code in another file fills a placeholder by plain replacement.
        """
        self._baseline, self._columns = baseline, columns
        self._readers: dict[str, Reader] = {}
        self._documents: dict[str, Document] = {}
        self.addresses = [self._resolved(*split_address(address)) for address in addresses]
        self.editable: dict[str, Address] = {}
        """By its name, where each editable string is."""
        for address in self.addresses:
            document = self._documents[address.path]
            names = {string: Address(address.path, keys) for keys, string in document.strings.items()}
            for string in _editable(document, address):
                self.editable[str(names[string])] = names[string]
                guessed = not string.syntax_known and string.template.syntax.special
                if guessed and any(map(is_replaced, string.template.placeholders(string.text)[:3])):
                    string.template = Template()

    @property
    def paths(self) -> list[str]:
        return list(self._documents)

    def baseline(self, name: str) -> String:
        return self._string(self._documents, name)

    def template(self, name: str) -> Template:
        return self.baseline(name).template

    def documents(self, files: Files) -> dict[str, Document]:
        """A version's prompt files, whose strings are filled as the baseline's are. Raises `Invalid`."""
        documents = {path: read(files(path)) for path, read in self._readers.items()}
        for path, document in documents.items():
            for keys, string in document.strings.items():
                if first := self._documents[path].strings.get(keys):
                    string.template = replace(first.template, f_string=string.template.f_string)
        return documents

    def texts(self, files: Files) -> dict[str, str]:
        documents = self.documents(files)
        return {name: self._string(documents, name).text for name in self.editable}

    def edited(self, files: Files, texts: Mapping[str, str]) -> dict[str, bytes]:
        """By path, the files that change when the strings take these texts. Raises `Invalid`."""
        changed: dict[str, bytes] = {}
        now = self.texts(files)
        for name, text in texts.items():
            if text != now[name]:
                at = self.editable[name]
                changed[at.path] = rewritten(
                    self._readers[at.path], changed.get(at.path) or files(at.path), at.keys, text
                )
        return changed

    def rules(self) -> str:
        """What a proposer that edits the files must know."""
        strings = [name for name, at in self.editable.items() if at.keys]
        lines = [f"Edit only the text of {some(strings, 12)}: no other byte of its file may change."] if strings else []
        for name in self.editable:
            first = self.baseline(name)
            if found := list(dict.fromkeys(first.template.placeholders(first.text))):
                lines.append(f"{name} must keep {some(found, 12)}, and gain no other placeholder.")
            if first.template.escaped("{") != "{":
                lines.append(f"In {name}, a literal brace is written twice.")
        return " ".join(lines)

    def problem_of(self, name: str, text: str) -> str | None:
        """Why the app could not use this text for that string."""
        first = self.baseline(name)
        if not text.strip():
            return "is left empty"
        return first.template.problem(first.text, text, self._columns or ())

    def problem(self, before: Files, after: Files) -> str | None:
        """Why a version is no sound edit of the one before."""
        for path, read in self._readers.items():
            parse = reader_of(path) if read is read_text and _parses(path, before(path)) else read
            try:
                (parse or read)(after(path))
            except Invalid as error:
                return f"it leaves {path} unable to parse: {error}"
        old, new = self.documents(before), self.documents(after)
        for name, at in self.editable.items():
            string = new[at.path].strings.get(at.keys)
            if not string or string.template != self.template(name):
                return f"it removes {name}, or makes it another kind of value. Change only its text"
            if problem := self.problem_of(name, string.text):
                return f"{name} {problem}"
        for path in (path for path, read in self._readers.items() if read is not read_text):
            if self._rest(old[path], path) != self._rest(new[path], path):
                names = some([name for name, at in self.editable.items() if at.path == path])
                return f"it changes {path} outside {names}. Keep every other byte, line ends included"
        return None

    def _rest(self, document: Document, path: str) -> bytes:
        """A file without its editable strings, or the parentheses that a longer one may need."""
        strings = [document.strings[at.keys] for at in self.editable.values() if at.path == path]
        rest = "\0".join(around(document, strings))
        return document.encode(re.sub(r"\(\s*\0\s*\)", "\0", rest))

    def _string(self, documents: Mapping[str, Document], name: str) -> String:
        at = self.editable[name]
        if at.keys not in documents[at.path].strings:
            raise Invalid(f"it lacks {name}")
        return documents[at.path].strings[at.keys]

    def _resolved(self, path: str, wanted: str) -> Address:
        data, read = self._baseline(path), reader_of(path)
        if not read or not (wanted or is_chat(read, data)):
            read = read_text
        if self._readers.setdefault(path, read) is not read:
            raise InputError(f"`prompt` names both the whole of {path} and a string in it. Keep one.")
        if path not in self._documents:
            try:
                self._documents[path] = read(data)
            except Invalid as error:
                raise InputError(f"{path} does not parse: {error}. Mend it, and commit it.") from None
            self._documents[path].guess_templates(self._columns)
        with suppress(KeyError):
            address = Address(path, locate(self._documents[path], path, wanted) if wanted else ())
            if _editable(self._documents[path], address):
                return address
        found = candidates(path, data)
        advice = f"These may be prompts:{listing(found)}" if found else "Name a string, or a list of chat messages."
        raise InputError(f"`prompt` names {wanted}, and {path} has no such text. {advice}")


def value_at(document: Document, keys: Keys) -> Any:
    """The value at an address. For a single string, that is the expression in which the app uses it."""
    if keys in document.strings:
        return document.uses[document.strings[keys]]
    value = document.values[keys]
    if isinstance(value, dict) and messages_of(value.get("messages")):
        return value["messages"]
    return value


def _editable(document: Document, address: Address) -> list[String]:
    """A string itself; of a list of messages or an expression, the strings that are more than glue or a name."""
    if string := document.strings.get(address.keys):
        return [string]
    value = value_at(document, address.keys)
    contents = [each.content for each in messages_of(value) if each.role in ("system", "user", "assistant")]
    named, found = set(document.strings.values()), []
    for content in [value] if isinstance(value, Piece) else contents:
        blocks = content if isinstance(content, list) else [content]
        for block in blocks:
            strings = strings_in(block.get("text") if isinstance(block, dict) else block)
            found += [each for each in strings if each in named and words_in(each) >= (1 if each is strings[0] else 4)]
    return found


def is_chat(read: Reader, data: bytes) -> bool:
    """Whether a file is a list of chat messages, alone or under `messages`."""
    with suppress(Invalid, KeyError):
        return bool(messages_of(value_at(read(data), ())))
    return False


def _parses(path: str, data: bytes) -> bool:
    with suppress(Invalid):
        return bool((read := reader_of(path)) and read(data))
    return False
