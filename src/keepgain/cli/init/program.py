"""What `keepgain init` learns from a program that answers the cases and calls a model itself."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keepgain.cli.init.case_study import CaseStudy
from keepgain.cli.init.prompt import OwnPrompt, own_prompt
from keepgain.cli.init.text import line
from keepgain.errors import InputError
from keepgain.prompts.find import is_source_file
from keepgain.wording import some
from keepgain.workspace.scripts import command_words

_MODEL = re.compile(r"""["'`](gpt-(?!oss)[\w.-]+|o\d(?:-[\w.-]+)?|claude-[\w.-]+)["'`]""")
_ANY_MODEL = re.compile(r"""model(?:_?(?:name|id))?["']?\s*[=:]\s*["'`]([\w.:/@-]+)["'`]""", re.IGNORECASE)
_CHAT = re.compile(r"chat[./]completions|ChatCompletion|ChatOpenAI", re.IGNORECASE)
_PROMPT_FILE = re.compile(r"""["'`]([\w./-]+\.(?:txt|md|prompt|j2|jinja2?))["'`]""")
_LARGEST_SOURCE = 1_000_000
_CALLS_AN_ANSWER = 3
"""For the ceilings. The plan finds out how many it takes."""
_AT_ONCE = 4


@dataclass(frozen=True)
class OwnProgram:
    folder: Path
    command: str
    editable: Sequence[str] = ()
    """The owner's patterns."""

    def prompt(self, named: Sequence[Path]) -> OwnPrompt | None:
        """The prompts to improve: those `named`, or else those that the command's scripts hold or read.

        None if whole files are edited instead.
        """
        if missing := [each for each in named if ":" not in each.name and not each.is_file()]:
            raise InputError(f"There is no {missing[0]}. Name the file that holds your program's prompt.")
        if named or self.editable:
            return own_prompt(self.folder, named, every=True)
        read = [script.parent / name for script in self._scripts() for name in _PROMPT_FILE.findall(_text(script))]
        for files in (self._inside(read), self._scripts()):
            with suppress(InputError):  # no string stands out, so the whole script is edited
                if found := own_prompt(self.folder, files, every=True):
                    return found
        return None

    def files(self, own: OwnPrompt | None) -> list[str]:
        """The editable files, from the study's folder."""
        matched = [path for pattern in self.editable for path in sorted(self.folder.glob(_as_glob(pattern)))]
        paths = self._inside(matched) if own or self.editable else self._scripts()
        files = [*(own.editable if own else []), *(os.path.relpath(path, self.folder) for path in paths)]
        if not files or (self.editable and not paths):
            what = f"--editable {some(self.editable)} matches" if self.editable else f"`{self.command}` names"
            raise InputError(f"{what} no file in {self.folder}. Name the file that holds the prompt with --prompt.")
        return list(dict.fromkeys(files))

    def complete(self, study: CaseStudy, own: OwnPrompt | None) -> list[str]:
        """Make it the study of this program. Gives what to tell the owner."""
        source = "\n".join(map(_text, [*self._scripts(), *(self.folder / path for path in study.editable)]))
        told = [f"`{self.command}` gets each input on standard input, and its model calls go through keepgain."]
        if own:
            named = own.addresses[0] if len(own.addresses) == 1 else own.addresses
            study.measure.append(line("prompt", named, "the text that may change"))
        texts = own.addresses if own else study.editable
        code = list(filter(is_source_file, texts))
        study.takes_examples = not code and bool(own or len(texts) == 1)
        if not own:
            told.append(f"All of {some(texts)} may change. Narrow that with --prompt.")
        elif code:
            told.append(f"All of {some(code)} may change. To narrow that, move the prompt to a text file.")
        told += own.told if own else []
        told += study.take_model_of(source, _MODEL.findall(source) or _ANY_MODEL.findall(source))
        # The program's own effort and cap are what it runs with, so the table sets neither.
        study.model_keys |= {"effort": None, "max_output_tokens": None}
        if (study.model or "").startswith("openai:") and _CHAT.search(source):
            study.model_keys["api"] = "chat"
        study.calls_an_answer = _CALLS_AN_ANSWER
        study.measure += [
            line("command", self.command, "it reads one input, and prints the answer"),
            line("concurrency", _AT_ONCE, "cases at once, in one folder"),
            line("# calls_per_case", 30, "one more model call than this is a crash"),
        ]
        return told

    def _scripts(self) -> list[Path]:
        """The project's text files that the command names, also as a Python module."""
        words = command_words(self.command)
        modules = [f"{word.replace('.', '/')}{end}" for word in words for end in (".py", "/__main__.py")]
        return [path for path in self._inside([self.folder / name for name in (*words, *modules)]) if _text(path)]

    def _inside(self, paths: Sequence[Path]) -> list[Path]:
        top = self.folder.resolve()
        return [path for path in dict.fromkeys(paths) if path.is_file() and path.resolve().is_relative_to(top)]


def _as_glob(pattern: str) -> str:
    return re.sub(r"(/\*\*|/)$", "/**/*", pattern.lstrip("/"))


def _text(path: Path) -> str:
    """Empty for a compiled program."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_SOURCE)
    return "" if b"\0" in data else data.decode(errors="replace")
