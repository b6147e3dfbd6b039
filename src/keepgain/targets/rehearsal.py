"""For the plan: one run of the owner's program whose calls are noted and not sent. It shows what an answer takes."""

import threading
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from keepgain.cases.case import Case
from keepgain.errors import InputError
from keepgain.gateway.destination import Bought, Destination, Order, in_programs_api
from keepgain.gateway.visit import Runaway, Step, Visit
from keepgain.gateway.wire import NAMES, Unsupported, completion, conversation
from keepgain.measures import cost
from keepgain.measures.base import Survey
from keepgain.measures.cases.reserve import ProgramTerms
from keepgain.models import Answer, Request, connect
from keepgain.models.adaptations import Adaptations
from keepgain.store.files import Json, at, canonical
from keepgain.targets.runnable import Ran, Runnable
from keepgain.wording import plural, some

NOT_REACHED = (
    "No call of the program reached keepgain. It must take its address from $OPENAI_BASE_URL or $ANTHROPIC_BASE_URL, "
    "as the official SDKs do when they are given none, and a function must make its client when it is called. If it "
    "calls no model, remove `model` from [measure]."
)
_USUAL_CALLS = 2
_USUAL_PROMPT_CHARS, _REPLY_CHARS = 2_000, 200
_STAND_INS: dict[str, object] = {"string": "example", "number": 1, "integer": 1, "boolean": True, "array": []}
_DEEPEST_SCHEMA = 10


class _NotSent(Exception):
    """Ends a rehearsal at its first call."""


class _Rehearsed(Visit):
    goes_on = False
    """Whether calls get made-up replies, which lets a program show its later steps."""

    def buy(self, step: Step, request: Request) -> Bought:
        if not self.goes_on:
            raise _NotSent("this is a rehearsal for the plan")
        return Bought(Answer("ok"), _made_up(step.order))


@dataclass(frozen=True)
class _Seen:
    case: Case
    orders: list[Order]
    ran: Ran
    whole: bool
    """Whether the program got to its end."""


class Rehearsal:
    def __init__(self, program: Runnable) -> None:
        self._program, self._site = program, program.context.site
        self._model = connect(self._site, program.table.model or "", "target")
        self._model.provider.adaptations = Adaptations()  # the run's own are kept with its receipts
        self._seen: _Seen | None = None

    def cost(self, case: Case, room: int) -> cost.Cost:
        """Of one answer, if it takes the calls that the rehearsal did."""
        self._seen = seen = self._seen or self._run(case)
        sizes = [
            (sum(len(said.text) for said in conversation(order.asked.whole)), order.request.max_output_tokens or 1)
            for order in seen.orders
        ]
        # Steps that the rehearsal did not get to are taken to be like its last.
        usual = sizes[-1:] or [(_USUAL_PROMPT_CHARS, self._model.long_answer_cap)]
        sizes += usual * (0 if seen.whole and sizes else max(_USUAL_CALLS - len(sizes), 0))
        total = cost.Cost()
        for chars, cap in sizes[: self._program.table.calls_per_case]:
            own = max(chars - len(seen.case.input), 0)
            likely = Request("", "", "x" * int(own + cost.LIKELY_GROWTH * room), case.input, max_output_tokens=cap)
            worst = self._model.worst_usd(replace(likely, system="x" * (own + room)))
            total += replace(cost.of_call(self._model, likely, _REPLY_CHARS), worst=worst)
        return replace(
            total, basis=total.basis and f"an answer takes {plural(int(total.calls), 'call')}; {total.basis}"
        )

    def overrun(self) -> float:
        return self._program.table.calls_per_case / self.cost(self._seen.case, 0).calls if self._seen else 1.0

    def survey(self, shown: Case, room: int) -> Survey:
        each, table = self.cost(shown, room), self._model.table
        seen = self._seen if self._seen and self._seen.case == shown else self._run(shown)
        chats = [order.asked for order in seen.orders if order.asked.api != "embeddings"]
        limit = self._program.table.calls_per_case
        rows = [("Program's calls", f"about {each.calls:.0f} a case, and at most {limit}; each has a receipt")]
        warnings = [problem] if (problem := self._model.problem()) else []
        if others := sorted({str(asked.body.get("model")) for asked in chats} - {table.name}):
            warnings.append(
                f"The program asks for {some(others)}, and {table.name} answers in its place. "
                f"A gain is shown for {table.name} alone."
            )
        if apis := sorted({NAMES[asked.api] for asked in chats if asked.api != table.api}):
            rows.append(("Translated", f"the program speaks {some(apis)}, and its calls are put into the model's API"))
        reached = bool(seen.orders or (self._seen and self._seen.orders))
        if not reached and seen.ran.failure:
            output = seen.ran.output
            raise InputError(
                f"Before its first model call, {seen.ran.failure} on case {shown.id}."
                f"{self._site.shell.sandbox.advice(output)} If it does call a model, it must take its address from "
                f"$OPENAI_BASE_URL or $ANTHROPIC_BASE_URL.\n{output}"
            )
        if not (reached or self._site.target):
            warnings.append(f"On the cases that were tried: {NOT_REACHED}")
        first = next((order.model.body(order.request) for order in seen.orders), None)
        return Survey(ProgramTerms(each.calls, each.worst).stored(), rows, warnings=warnings, request=first)

    def _run(self, case: Case) -> _Seen:
        if self._site.target:  # a function may hold a client of its own, and the plan pays for nothing
            return _Seen(case, [], Ran(""), whole=False)
        context, sandbox = self._program.context, self._site.shell.sandbox
        name = Request("rehearsal", "", "", "")
        visit = _Rehearsed(
            Destination(self._site, self._model), name, self._program.table.calls_per_case, threading.Event()
        )
        # A program that can reach anything beyond its copy might act on a made-up reply, or keep it in a cache.
        visit.goes_on = not (sandbox.network or sandbox.table.writable)
        with closing(context.copies):
            ran = self._program.run(case, context.copies.of(context.state.origin), 0, visit)
        visit.close()
        if isinstance(visit.error, Unsupported):
            raise InputError(f"The program uses {visit.error}. The gateway cannot take that call.")
        if isinstance(visit.error, InputError):
            raise visit.error
        orders = [step.order for step in visit.steps]
        if isinstance(visit.error, Runaway):  # the made-up replies kept it going, which says nothing of real ones
            orders = orders[:_USUAL_CALLS]
        return _Seen(case, orders, ran, whole=not (visit.error or ran.failure))


def _made_up(order: Order) -> Json:
    """A reply of the form that the request asks for."""
    body = order.asked.body
    if order.asked.api == "embeddings":
        texts = body["input"] if isinstance(body.get("input"), list) else [""]
        vector = [1.0] * (body.get("dimensions") or 1536)
        data = [{"object": "embedding", "index": index, "embedding": vector} for index in range(len(texts))]
        return {
            "object": "list",
            "data": data,
            "model": body["model"],
            "usage": {"prompt_tokens": 1, "total_tokens": 1},
        }
    form = body.get("response_format") or at(body, "text", "format") or at(body, "output_config", "format") or {}
    schema = at(form, "json_schema", "schema") or form.get("schema") or {"type": "object"}
    text = "example" if form.get("type", "text") == "text" else canonical(_instance(schema, schema))
    return in_programs_api(order, completion({"id": "rehearsal"}, {"content": text}, "stop", 1, 1))


def _instance(schema: Any, root: Json, depth: int = 0) -> object:
    """A value that most schemas accept."""
    if not isinstance(schema, dict) or depth > _DEEPEST_SCHEMA:
        return None
    if "$ref" in schema or schema.get("anyOf"):
        inner = at(root, *schema["$ref"].split("/")[1:]) if "$ref" in schema else schema["anyOf"][0]
        return _instance(inner, root, depth + 1)
    if schema.get("enum") or "const" in schema:
        return schema.get("const") or schema.get("enum", [None])[0]
    if schema.get("type") == "object":
        return {name: _instance(inner, root, depth + 1) for name, inner in schema.get("properties", {}).items()}
    return _STAND_INS.get(str(schema.get("type")))
