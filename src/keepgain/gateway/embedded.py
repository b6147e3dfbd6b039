"""A program's call to a model that has no server: the embedded one, or an agent program in a model's place."""

from keepgain.gateway import chat
from keepgain.gateway.wire import JSON_MODE, completion, require_only, text_of, untranslatable
from keepgain.models import Answer, Request
from keepgain.store.files import Json, at
from keepgain.study.models import ModelTable


def plain_request(body: Json, cap: int, table: ModelTable) -> Request:
    """A request of Chat Completions as keepgain's own, without its key."""
    require_only(body, chat.TRANSLATED)
    if body.get("tools"):
        raise untranslatable("tools")
    instructions = [turn for turn in body["messages"] if turn["role"] in ("system", "developer")]
    turns = [turn for turn in body["messages"] if turn not in instructions]
    system = [text_of(turn["content"]) for turn in instructions]
    if at(body, "response_format", "type") == "json_object":
        system.append(JSON_MODE)
    return Request(
        *("", "", "\n\n".join(system), text_of(turns[-1]["content"]) if turns else ""),
        schema=at(body, "response_format", "json_schema", "schema"),
        seed=body.get("seed"),
        temperature=body.get("temperature"),
        max_output_tokens=cap,
    )


def completion_of(answer: Answer, name: str) -> Json:
    """The answer as a reply of Chat Completions, whose id holds `name`."""
    usage, head = answer.usage or {}, {"id": f"chatcmpl-{name}", "model": answer.model or ""}
    ending = "stop" if answer.ok else "length"
    read, written = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
    return completion(head, {"content": answer.text}, ending, read, written)
