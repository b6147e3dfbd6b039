"""Answers a batch of requests on the embedded model, one pass through the network for all of them at a time."""

from collections.abc import Sequence

from jinja2 import TemplateError

from keepgain.models.local.network import Network, Past, Step, shared
from keepgain.models.local.writer import CutOff, UnknownSchema, Writer, Writing
from keepgain.store.files import Json

_PASS_TOKENS = 256
"""More in one pass gains no speed, and needs more memory."""


def answer(network: Network, bodies: Sequence[Json]) -> list[Json]:
    """For each body, `text`, `finish` (stop or length) and `usage`; or `refusal`, with the reason."""
    calls = [_Call(network, body) for body in bodies]
    while waiting := [call for call in calls if call.result is None]:
        steps: list[Step] = []
        for call in waiting:
            if sum(len(step.tokens) for step in steps) < _PASS_TOKENS:
                steps.append(call.step())
        for call, step, scores in zip(waiting, steps, network.scores(steps), strict=False):
            call.own = step.after
            call.write(scores)
    return [call.result or {} for call in calls]


def _writing(writer: Writer, body: Json) -> Writing[None]:
    choice = body.get("tool_choice", "auto")
    if choice in ("auto", "none"):
        return writer.write_object() if body.get("any_object") else writer.write(body["schema"])
    tools = [tool["function"] for tool in body["tools"] if choice in ("required", tool["function"]["name"])]
    return writer.write_call({tool["name"]: tool.get("parameters") or {"type": "object"} for tool in tools})


class _Call:
    def __init__(self, network: Network, body: Json) -> None:
        self.network, self.own = network, Past()
        self.result: Json | None = None
        self._prompt: Past | None = None
        messages, tools = body.get("messages") or body["user"], body.get("tools", ())
        try:
            self._asked = network.chat(body["system"], messages, tools)
        except TemplateError as error:
            self.result = {"refusal": f"its chat template refuses these messages: {error}"}
            return
        common = shared(self._asked, network.chat(body["system"], "", tools))
        # A long input is read in blocks like a prompt, and is not copied at each token of the answer.
        self._split = len(self._asked) - 1 if len(self._asked) - common > _PASS_TOKENS else common
        self._split = min(self._split, len(self._asked) - 1)
        room = network.context - len(self._asked)
        self._writer = Writer(network, min(body["max_output_tokens"], room), body["temperature"] or 0, body["seed"])
        self._writing = _writing(self._writer, body)
        self._written: list[int] = []
        if room < 1:
            refusal = f"it has {len(self._asked):,} tokens, and the model takes {network.context:,}"
            self.result = {"refusal": refusal, "cause": "too_long"}
        else:
            self.write(None)

    def step(self) -> Step:
        self._prompt = self._prompt or self.network.read(self._asked[: self._split])
        tokens = self._asked[self._split :] + self._written
        known = min(shared(self.own.tokens, tokens), len(tokens) - 1)
        return Step(self._prompt, self.own.first(known), tokens[known:])

    def write(self, scores: object) -> None:
        try:
            self._written = self._writing.send(scores)
        except StopIteration:
            self._finish("stop")
        except CutOff:
            self._finish("length")
        except UnknownSchema as error:
            self.result = {"refusal": f"the embedded model cannot write this part of its schema: {error}"}

    def _finish(self, finish: str) -> None:
        usage = {"input_tokens": len(self._asked), "output_tokens": len(self.network.encode(self._writer.text))}
        self.result = {"text": self._writer.text, "finish": finish, "usage": usage}
        self._prompt, self.own = None, Past()
