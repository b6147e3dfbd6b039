"""How a run adapted to its servers, kept in `adaptations.json` beside its receipts so that a resume does the same."""

import sys
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from keepgain.errors import InputError
from keepgain.store.calls import read_calls, read_part
from keepgain.store.files import Json, read_json, write_json
from keepgain.store.receipts import Receipts

Field = Literal["temperature", "seed", "store", "max_tokens", "system", "schema"]
"""A part of a request that a server may refuse, and that keepgain can do without."""
Habit = Literal["reasoning", "loose_json", "answer_as_reasoning", "truncation", "cache", "cap", "brief", "float32"]
Kind = Field | Habit

_FILE = "adaptations.json"
_FORMAT = 1
_SENTENCES: dict[Kind, str] = {
    "temperature": "refuses `temperature`; going on without it",
    "seed": "refuses `seed`; going on without it",
    "store": "refuses `store`; going on without it",
    "max_tokens": "refuses `max_tokens`; sending `max_completion_tokens`",
    "system": "takes no system message, so that text opens the user message",
    "schema": "refuses a JSON schema, so the schema is stated in the prompt and checked on arrival",
    "reasoning": "writes its reasoning into its replies; only the answer beside it is used",
    "loose_json": "does not keep to the JSON schema; the object or label in its reply is used",
    "answer_as_reasoning": "returns its JSON answer as `reasoning_content`, and it is read from there",
    "truncation": (
        "truncated a prompt to {size:,} tokens without an error, and such answers are not used. "
        "Give the server a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx)"
    ),
    "cache": "refuses prompt caching; going on without it",
    "cap": "has no room for `max_output_tokens`, which is halved until a request fits (to {size:,} at the least)",
    "brief": (
        "has a small context, so its brief and files are cut to {size:,} characters. "
        "With a larger context, a new run shows it more"
    ),
    "float32": (
        "was pinned to eight-bit arithmetic, which keepgain no longer has, and answers in float32 from here on. "
        "That changes a few close answers, so a comparison of an earlier answer with a later one is less exact. "
        "A new run has one arithmetic throughout"
    ),
}


@dataclass(frozen=True)
class Adaptation:
    payee: str
    role: str
    kind: Kind
    size: int = 0
    """For a limit, the smallest that was met."""

    def sentence(self) -> str:
        return f"The {self.role}, {self.payee}, {_SENTENCES[self.kind].format(size=self.size)}."


_LOCK = threading.Lock()
_LOADED: WeakKeyDictionary[Receipts, list[Adaptation]] = WeakKeyDictionary()


def describe_adaptations(folder: Path) -> list[str]:
    """One sentence for each way in which the run whose receipts are in `folder` adapted to a server."""
    return [adaptation.sentence() for adaptation in _read(folder)]


class Adaptations:
    """Those of one model in one role. Without `receipts`, they last as long as this object."""

    def __init__(self, payee: str = "", role: str = "model", receipts: Callable[[], Receipts] | None = None) -> None:
        self.payee, self.role, self._receipts = payee, role, receipts
        self._unsaved: list[Adaptation] = []

    def find(self, kind: Kind) -> Adaptation | None:
        with _LOCK:
            return self._find(kind)

    def add(self, kind: Kind, size: int = 0) -> None:
        """Record it, and tell the user the first time."""
        new = Adaptation(self.payee, self.role, kind, size)
        with _LOCK:
            known, of_run = self._find(kind), self._of_run()
            if known and known.size <= size:
                return
            updated = [adaptation for adaptation in of_run if adaptation != known] + [new]
            if self._receipts:
                listed = [asdict(adaptation) for adaptation in updated]
                write_json(self._receipts().folder / _FILE, {"v": _FORMAT, "adaptations": listed})
            of_run[:] = updated
        if not known:
            print(new.sentence(), file=sys.stderr)

    def answered(self, matches: Callable[[Json], bool]) -> bool:
        """Whether this run holds an answer of this model, in this role, to a request whose body `matches`."""
        if not self._receipts:
            return False
        folder, ours = self._receipts().folder, (self.payee, self.role, "success")
        ordinals = [call.ordinal for call in read_calls(folder) if (call.payee, call.role, call.standing) == ours]
        return any(matches(read_part(folder, ordinal, "attempt")["requestBody"]) for ordinal in ordinals)

    def _find(self, kind: Kind) -> Adaptation | None:
        wanted = (self.payee, self.role, kind)
        return next((known for known in self._of_run() if (known.payee, known.role, known.kind) == wanted), None)

    def _of_run(self) -> list[Adaptation]:
        if not self._receipts:
            return self._unsaved
        receipts = self._receipts()
        if receipts not in _LOADED:
            _LOADED[receipts] = _read(receipts.folder)
        return _LOADED[receipts]


def _read(folder: Path) -> list[Adaptation]:
    path = folder / _FILE
    if not path.exists():
        return []
    stored = read_json(path)
    if stored.get("v") != _FORMAT:
        raise InputError(f"{path} has format {stored.get('v')}; this keepgain reads {_FORMAT}. Upgrade keepgain.")
    try:
        adaptations = [Adaptation(**entry) for entry in stored["adaptations"]]
        for adaptation in adaptations:
            adaptation.sentence()
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Delete it, and the run adapts again.") from None
    return adaptations
