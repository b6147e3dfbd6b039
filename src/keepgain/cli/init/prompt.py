"""What `keepgain init` learns from the prompt that the owner's app already has."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keepgain.cases.case import Case
from keepgain.cases.guess import Guess
from keepgain.cases.tables import read_table
from keepgain.cli.init.text import line
from keepgain.errors import InputError
from keepgain.prompts.editable import Prompts, is_chat, split_address
from keepgain.prompts.files import reader_of
from keepgain.prompts.find import candidates, clear_choice, listing, refuse_other_language
from keepgain.prompts.request import Conversation
from keepgain.prompts.row import Row
from keepgain.targets.call_settings import model_of, settings_of
from keepgain.wording import plural, some


@dataclass(frozen=True)
class OwnPrompt:
    folder: Path
    addresses: list[str]

    @property
    def editable(self) -> list[str]:
        """The files, from the study's folder."""
        return self._prompts().paths

    @property
    def text(self) -> str:
        return "\n\n".join(self._prompts().texts(self._read).values())

    @property
    def key(self) -> str:
        """The study's `prompt` line."""
        value = self.addresses[0] if len(self.addresses) == 1 else self.addresses
        return line("prompt", value, "sent as your app sends it; `keepgain check` shows one request")

    @property
    def told(self) -> list[str]:
        strings = [name for name, address in self._prompts().editable.items() if address.keys]
        return [f"Found the prompt in {some(strings)}. No other byte will change."] if strings else []

    def guess(self, cases: Path, inputs: Sequence[str], guess: Callable[[Sequence[str]], Guess]) -> Guess:
        """The columns, with those that the prompt is filled from among the inputs. `guess` takes the known inputs."""
        found = guess(inputs)
        header = [name for name in read_table(cases, sheet=found.sheet).header if name != found.columns.expected]
        with suppress(InputError):  # the plan says what is lacking
            conversation = self._conversation(header)
            filled = conversation.filled_columns()
            others = [] if conversation.holds_case() and filled and not inputs else found.columns.input
            if (wanted := list(dict.fromkeys([*others, *filled]))) != list(found.columns.input):
                return guess(wanted)
        return found

    @property
    def source(self) -> str:
        """The whole of the files, unless they are plain prompts."""
        return "\n".join(self._read(path).decode(errors="replace") for path in self.editable if reader_of(path))

    def model(self, found: Guess) -> str:
        """The model that the app's call names; empty if it names none."""
        with suppress(InputError):
            return model_of(self._conversation(found.columns.input).call.arguments)
        return ""

    def shapes_answer(self, found: Guess) -> bool:
        """Whether the app's call has a schema or tools of its own. So it is taken to be, if that cannot be read."""
        with suppress(InputError):
            settings = settings_of(self._conversation(found.columns.input).call.arguments, self.editable[0])
            return bool(settings.form or settings.tools)
        return True

    def _conversation(self, columns: Sequence[str]) -> Conversation:
        cells = tuple((name, "1") for name in columns if name)
        prompts = self._prompts(Row(dict(cells)))
        return Conversation(prompts, prompts.documents(self._read), Case("", "", cells=cells))

    def _prompts(self, columns: Row | None = None) -> Prompts:
        return Prompts(self.addresses, self._read, columns)

    def _read(self, path: str) -> bytes:
        return (self.folder / path).read_bytes()


def own_prompt(folder: Path, named: Sequence[Path], *, every: bool = False) -> OwnPrompt | None:
    """The prompts that `--prompt` names. None for a text file that is missing or empty, and so is to be drafted.

    With `every`, as for a program, a file that sends several requests gives the prompts of them all.
    """
    addresses = []
    for each in named:
        name, keys = split_address(str(each))
        file, path = Path(name), os.path.relpath(Path(name).absolute(), folder.absolute())
        if path.startswith("../") or file.is_dir():
            raise InputError(f"--prompt must name a text file inside {folder}. {file} is not.")
        if not file.is_file() or not file.read_bytes().strip():
            if reader_of(path) or len(named) > 1:
                raise InputError(f"{file} is missing or empty. Name the file that holds the prompt.")
            return None
        addresses += [f"{path}:{keys}"] if keys else _found_in(path, file.read_bytes(), every)
    return OwnPrompt(folder, addresses) if addresses else None


def _found_in(path: str, data: bytes, every: bool) -> list[str]:
    if not every:
        refuse_other_language(path)
    if not (read := reader_of(path)) or is_chat(read, data):
        return [path]
    found = candidates(path, data)
    if chosen := clear_choice(found, every=every):
        return [each.address for each in chosen]
    if not found:
        raise InputError(f"No string in {path} looks like a prompt. Name it: --prompt {path}:<name>.")
    raise InputError(
        f"{path} has {plural(len(found), 'string')} that may be the prompt. Name one, as in `--prompt "
        f"{found[0].address}`, or repeat the flag for several:{listing(found)}"
    )
