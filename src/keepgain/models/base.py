"""A request, its answer, and what a provider must do in between."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import Literal

from keepgain.cases.case import Turn
from keepgain.cases.chat import calls_text
from keepgain.models.adaptations import Adaptations, Kind
from keepgain.store.files import Json, canonical, sha256
from keepgain.study.models import ModelTable

INT8 = "+int8"
"""Ends the embedded model's name in the receipts of a keepgain that multiplied in eight bits."""

Cause = Literal["cut_off", "refused", "off_schema", "empty", "too_long", "truncated_prompt", "other"]
"""Why an answer is unusable.

`cut_off`: it ran into the output cap. `refused`: by the model, or by the provider's policy. `too_long`: the server said
that the request does not fit its context. `truncated_prompt`: the server read only a part of the request.
"""


@dataclass(frozen=True)
class Tool:
    """A function that the model may call."""

    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


@dataclass(frozen=True)
class AnswerForm:
    """The JSON that an app asks for. It is sent as it is, and the answer goes to the grader unchecked."""

    schema: Json | None = None
    """None asks for any object."""
    name: str = "answer"
    strict: bool | None = None


@dataclass(frozen=True)
class Request:
    key: str
    """Unique in the run, and the same after a resume."""
    stage: str
    system: str
    user: str
    schema: Json | None = None
    """A strict JSON schema with an object at its root. The answer is checked against it here too."""
    seed: int | None = None
    temperature: float | None = None
    """The table's own, if it has one, wins."""
    max_output_tokens: int | None = None
    """By default the table's."""
    case: str | None = None
    repetition: int | None = None
    loose: bool = False
    """Reuse this key's finished call even if the text has changed since, as a brief that tells the time does."""
    required: bool = False
    """A billed but unusable answer blocks the run."""
    turns: tuple[Turn, ...] = ()
    """All that follows the system message, where that is more than one user message. Set by `with_turns`."""
    tools: tuple[Tool, ...] = ()
    """If the model calls any, the answer's text is those calls, as `calls_text` writes them."""
    tool_choice: str = ""
    """`auto`, `required`, `none`, or a tool's name."""
    form: AnswerForm | None = None

    def with_turns(self, turns: Sequence[Turn]) -> "Request":
        """With this conversation. `user` becomes its transcript, for estimates and for an agent program."""
        opening = list(takewhile(lambda turn: turn.role == "system", turns))[: len(turns) - 1][:1]
        system, rest = "".join(turn.content for turn in opening), _with_call_ids(turns[len(opening) :])
        if [turn.role for turn in rest] == ["user"]:
            return replace(self, system=system, user=rest[0].content, turns=())
        return replace(self, system=system, user=transcript(rest), turns=rest)

    @property
    def conversation(self) -> tuple[Turn, ...]:
        return self.turns or (Turn("user", self.user),)

    def without_system(self) -> "Request":
        """For a model that takes no system message: that text opens the first user message."""
        turns = [turn for turn in self.conversation if turn.role != "system"]
        texts = [self.system, *(turn.content for turn in self.conversation if turn.role == "system")]
        if turns and turns[0].role == "user":
            texts.append(turns.pop(0).content)
        return self.with_turns([Turn("user", "\n\n".join(texts if self.system else texts[1:])), *turns])

    @property
    def definitions(self) -> str:
        """The schemas and tools that go with the messages, as text."""
        schemas = [self.schema, self.form and self.form.schema, *map(asdict, self.tools)]
        return "".join(canonical(each) for each in schemas if each)


def transcript(turns: Sequence[Turn]) -> str:
    said = ((turn.role, f"{turn.content} {calls_text(turn.calls) if turn.calls else ''}") for turn in turns)
    return "\n\n".join(f"{role.title()}: {text.strip()}" for role, text in said)


def _with_call_ids(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """The APIs tie each result to its call by an id, which data sets often leave out."""
    found, waiting = [], list[str]()
    for at, turn in enumerate(turns):
        calls = tuple(replace(call, id=call.id or f"call_{at}_{n}") for n, call in enumerate(turn.calls))
        waiting = [call.id for call in calls] or waiting
        answered = waiting.pop(0) if turn.role == "tool" and waiting else ""
        found.append(replace(turn, calls=calls, call_id=turn.call_id or answered))
    return tuple(found)


def object_schema(**properties: Json) -> Json:
    """A schema that every provider takes, if its properties are basic types, arrays and string enums."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def label_schema(labels: Sequence[str]) -> Json:
    return object_schema(label={"type": "string", "enum": list(labels)})


@dataclass(frozen=True)
class Answer:
    status: Literal["ok", "unusable", "written_off"]
    """`unusable`: it came, and was cut off, refused or off-schema. `written_off`: none came; never score it."""
    text: str = ""
    value: Json = field(default_factory=dict)
    """The parsed object, if the request had a schema and the answer is usable."""
    reason: str = ""
    """Why it is not usable."""
    receipt: int = 0
    """The call's ordinal."""
    usd: float | None = None
    model: str | None = None
    response_id: str | None = None
    usage: Json | None = None
    reused: bool = False
    cause: Cause | None = None
    """Set if the status is `unusable`."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"


@dataclass(frozen=True)
class Reply:
    """A provider's reading of a raw response."""

    kind: Literal["answer", "unusable", "uncertain", "failed", "retry", "rejected", "stop"] = "answer"
    """`failed`: the provider's own error. No answer came, it may be billed, and it is sent again.

    The last three are certainly unbilled: send it again; this one request will never do; a person must act.
    """
    text: str = ""
    reason: str = ""
    usd: float | None = None
    model: str | None = None
    """The model that answered, which is pinned for the run."""
    response_id: str | None = None
    request_id: str | None = None
    usage: Json | None = None
    wait: float | None = None
    """The seconds that the provider asks for before a retry."""
    cause: Cause | None = None
    """Set if the kind is `unusable` or `rejected`."""
    worked: bool = False
    """Whether a try that `failed` had done paid work by then, as an agent that is cut short has."""
    reasoning: str = ""
    """What the server returned as reasoning, apart from the text."""
    habits: tuple[tuple[Kind, int], ...] = ()
    """What this reply showed of its server, each with its size or 0."""


class Provider(ABC):
    """One kind of API. `Model` adds receipts, ceilings, retries, the pin and the schema check.

    Building one must be quick, and load nothing: `keepgain check` does it.
    """

    free = False
    """Its calls cost nothing, so one that was cut short is made again without asking."""
    batch = 1
    """Above 1, a free provider gets this many requests at a time through `send_batch`, on the caller's thread."""
    awaited = False
    """Whether Ctrl-C waits for its calls in flight."""

    def __init__(self, table: ModelTable) -> None:
        self.table = table
        self.concurrency = table.concurrency
        self.payee = f"{table.api}:{table.name}"
        self.adaptations = Adaptations(self.payee)

    def problem(self) -> str | None:
        """What a person must mend before a call can work, such as a missing key."""
        return None

    def is_down(self) -> bool:
        """Whether a question that costs nothing shows that calls would fail now."""
        return False

    def payer(self) -> str:
        """Which key or login pays, in words, such as "the key in $OPENAI_API_KEY". Empty if the calls cost nothing."""
        return ""

    def secret(self) -> str:
        """The key, which is kept out of receipts and errors."""
        return ""

    def subject(self, request: Request) -> str:
        """What makes two requests the same purchase, however they are worded on the wire."""
        asked = [request.system, request.user, request.schema, request.seed, request.temperature]
        if (
            request.turns or request.tools or request.form
        ):  # the subjects of all other requests stay as they were stored
            whole = asdict(request)
            asked += [whole[name] for name in ("turns", "tools", "tool_choice", "form")]
        return sha256(canonical([self.table.api, self.table.name, *asked]))

    @abstractmethod
    def body(self, request: Request) -> Json:
        """What is sent, and kept in the attempt receipt. The request's cap and temperature are already filled in."""

    @abstractmethod
    def worst_usd(self, request: Request) -> float | None:
        """The most that it can cost; None if that is unknown."""

    @abstractmethod
    def send(self, body: Json) -> Json:
        """The raw response, as `{"payload": ...}`. Raises `NotSent` if nothing left; any other error is uncertain."""

    def send_batch(self, bodies: Sequence[Json]) -> list[Json]:
        return [self.send(body) for body in bodies]

    @abstractmethod
    def read(self, request: Request, response: Json) -> Reply:
        """What a raw response means. It must be pure, since a resume reads the stored response again."""

    def adapt(self, body: Json, response: Json, request: Request) -> bool:
        """After an error reply: whether the request's next body will differ in a way that may help."""
        return False

    def note(self, reply: Reply) -> None:
        """Record what a request's final reply showed of the server."""
        for kind, size in reply.habits:
            self.adaptations.add(kind, size)

    def warm_up(self, requests: Sequence[Request]) -> list[Request]:
        """Given the requests about to be bought: those to finish first, so that the rest find their prompt cached."""
        return []
