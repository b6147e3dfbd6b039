"""The conversation that an app sends for one case."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from keepgain.cases.case import Case, Turn
from keepgain.cases.chat import turns_in
from keepgain.errors import InputError
from keepgain.prompts.document import Document, Piece, String, plain_value, strings_in
from keepgain.prompts.editable import Prompts, value_at
from keepgain.prompts.messages import Call, Message, calls_of, messages_of
from keepgain.prompts.row import Row, Unfilled
from keepgain.prompts.template import column_in, name_of
from keepgain.wording import clip, some

Documents = Mapping[str, Document]
_REST = "the rest of the case"


@dataclass(frozen=True)
class _Way:
    call: int | None
    """Which of the file's calls is sent. With None, the named prompts are, in their order."""
    variable: str = ""
    """A variable of the user message that no column is named after. It takes the columns that nothing else uses."""


class Conversation:
    """Fills a version's prompts from a case. How is settled once, on the baseline, with `sample`."""

    def __init__(self, prompts: Prompts, baseline: Documents, sample: Case) -> None:
        self._prompts, self._baseline, self._sample = prompts, baseline, sample
        self._editable = {name: baseline[at.path].strings[at.keys] for name, at in prompts.editable.items()}
        self._last: tuple[Documents, _Way, list[Message]] | None = None
        self.warnings: list[str] = []
        self._way = self._choose()
        self.call = Call(self._messages(baseline, self._way), self._arguments())
        """The baseline's."""
        self.warnings += self._unfilled()

    def turns(self, documents: Documents, case: Case) -> list[Turn]:
        try:
            return self._turns(documents, case, self._way)[0]
        except Unfilled as error:
            raise InputError(
                f"The prompt cannot be filled for the input {clip(case.input, 60)!r}: `{error.name}` has no usable "
                "value there. Mend that case, or remove it."
            ) from None

    def instructions(self) -> str:
        """The name of the editable string that tells the model its task: the system message's, or the longest."""
        system = strings_in([message.content for message in self.call.messages if message.role == "system"])
        strings = self._editable
        return max(strings, key=lambda name: (strings[name] in system, len(strings[name].text)))

    def holds_case(self) -> bool:
        """Whether the file's own call has a user message, which a column of the same name fills."""
        asks = self._way.call is not None and self.call.messages[-1].role == "user"
        return asks and not self._way.variable

    def filled_columns(self) -> list[str]:
        used = self._turns(self._baseline, self._sample, self._way)[1].used
        return [name for name in self._sample.columns if name in used]

    def describe(self) -> str:
        """For the plan: where the messages and their values come from."""
        turns, row = self._turns(self._baseline, self._sample, self._way)
        roles = some([turn.role for turn in turns], 6)
        as_in = f", as {self._prompts.paths[0]} has them" if self._way.call is not None else ""
        parts = [f"{some(list(map(str, self._prompts.addresses)))} in the messages ({roles}){as_in}"]
        if filled := self.filled_columns():
            parts.append(f"placeholders are filled from {some(filled)}")
        rest = some(row.unused) or "the case's last turn"
        if self._way.variable:
            parts.append(f"`{self._way.variable}` stands for {rest}")
        elif row.unused:
            parts.append(f"{rest} is the user message")
        if any(not message.role for message in self.call.messages) and not self._sample.turns:
            parts.append("the app's earlier turns are taken to be none")
        guessed = [string for string in self.call.strings if not string.syntax_known and string.template.syntax.special]
        if guessed:
            parts.append(f"the app is taken to fill it with {guessed[0].template.syntax.title}")
        return "; ".join(parts)

    def _choose(self) -> _Way:
        """The file's own call if one sends every prompt and can be filled; else the prompts alone."""
        editable = set(self._editable.values())
        path = self._prompts.paths[0]
        calls = [at for at, call in enumerate(calls_of(self._baseline[path])) if editable <= set(call.strings)]
        lacking = ""
        for call in [*calls, None]:
            try:
                way = self._fillable(call)
            except Unfilled as error:
                lacking = error.name
                continue
            if calls and call is None:
                self.warnings.append(
                    f"{path} sends more than the prompt, and no input column gives its `{lacking}`. So only the prompt "
                    "and the case are sent. Add that column to `input`, or measure the program itself with `command`."
                )
            return way
        raise InputError(
            f"The prompt needs `{lacking}`, and no input column has that name; `input` has "
            f"{some(list(self._sample.columns)) or 'none'}. Add such a column to the cases and to `input`, or let your "
            "program fill the prompt: put `command` beside `model`."
        )

    def _fillable(self, call: int | None) -> _Way:
        try:
            self._turns(self._baseline, self._sample, _Way(call))
        except Unfilled as error:
            self._turns(self._baseline, self._sample, _Way(call, error.name))
            return _Way(call, error.name)
        return _Way(call)

    def _arguments(self) -> dict[str, Any]:
        """Of the call that sends the prompt, even if its other messages cannot be filled."""
        calls = calls_of(self._baseline[self._prompts.paths[0]])
        if self._way.call is not None:
            return calls[self._way.call].arguments
        first = next(iter(self._editable.values()))
        return next((call.arguments for call in calls if first in call.strings), {})

    def _messages(self, documents: Documents, way: _Way) -> list[Message]:
        """Remembered for one version, since its cases come together."""
        if not (last := self._last) or last[0] is not documents or last[1] != way:
            last = self._last = documents, way, self._find_messages(documents, way)
        return last[2]

    def _find_messages(self, documents: Documents, way: _Way) -> list[Message]:
        if way.call is not None:
            return calls_of(documents[self._prompts.paths[0]])[way.call].messages
        messages = []
        for address in self._prompts.addresses:
            value, name = value_at(documents[address.path], address.keys), (address.keys or [address.path])[-1].lower()
            is_last = address == self._prompts.addresses[-1]
            may_be_users = "user" in name or "human" in name or (way.variable and is_last and "system" not in name)
            role = "user" if may_be_users and _has_placeholders(value) else "system"
            messages += messages_of(value) or [Message(role, value)]
        return messages

    def _turns(self, documents: Documents, case: Case, way: _Way) -> tuple[list[Turn], Row]:
        """The turns, and which columns the placeholders used."""
        messages, history = self._messages(documents, way), list(case.turns)
        aliases = {name: column for document in documents.values() for name, column in document.aliases.items()}
        row = Row(case.columns, aliases)
        if not way.variable:
            turns = _filled(messages, row, history) + ([Turn("user", row.rest())] if row.unused else [])
            if all(turn.role == "system" for turn in turns) and way.call is None:  # the prompt holds the whole case
                turns[-1] = Turn("user", turns[-1].content)
            return turns, row

        def with_rest(text: str) -> Row:
            return Row({**case.columns, _REST: text}, aliases | {way.variable: _REST})

        _filled([message for message in messages if message.role != "user"], row, [])  # these may not use it
        _filled(messages, trial := with_rest("?"), [])
        row.used = trial.used - {_REST}
        if not row.unused and not (history and history[-1].role == "user"):
            raise Unfilled(way.variable)
        rest = row.rest() if row.unused else history.pop().content
        return _filled(messages, with_rest(rest), history), row

    def _unfilled(self) -> list[str]:
        """Warnings of what looks like a placeholder, and is sent as it stands."""
        row, found = Row(self._sample.columns), []
        for string in self.call.strings:
            if _is_filled_here(string):
                names = string.template.placeholders(string.text)
                found += [each for each in names if each[:2] not in ("{%", "{#") and not column_in(name_of(each), row)]
        sent = "".join(turn.content for turn in self.turns(self._baseline, self._sample))
        if not (found := [each for each in dict.fromkeys(found) if each in sent and " " not in name_of(each)]):
            return []
        return [
            f"The prompt has {some(found)}, and no input column has that name, so it is sent unfilled. If your app "
            f"fills it, add that column to `input`, which now has {some(list(self._sample.columns))}."
        ]


def _is_filled_here(string: String) -> bool:
    return not string.syntax_known and not string.template.f_string


def _filled(messages: list[Message], row: Row, history: list[Turn]) -> list[Turn]:
    """The messages as turns. The case's own go where the app puts its history; else before a last user message."""
    turns: list[Turn] = []
    place = None
    for message in messages:
        if not message.role:
            place = len(turns)
            continue
        fields = {"role": message.role, "content": _value(message.content, row)} | plain_value(message.more)
        try:
            turns += turns_in(json.dumps([fields]))
        except ValueError as error:
            raise InputError(f"The prompt {error}.") from None
    if place is None:
        asks = bool(turns) and turns[-1].role == "user" and bool(row.used)
        place = len(turns) - asks
    return turns[:place] + history + turns[place:]


def _value(content: Any, row: Row) -> Any:
    if isinstance(content, dict):
        return {key: _value(each, row) for key, each in content.items()}
    if isinstance(content, list):
        return [_value(each, row) for each in content]
    return content.value(row) if isinstance(content, Piece) else content


def _has_placeholders(value: Any) -> bool:
    strings = value.strings() if isinstance(value, Piece) else []
    return any(string.template.placeholders(string.text) for string in strings)
