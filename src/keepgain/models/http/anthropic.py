"""Anthropic's Messages API."""

from keepgain.cases.case import Turn
from keepgain.cases.chat import calls_text, tool_call
from keepgain.models import turns
from keepgain.models.base import Cause, Reply, Request
from keepgain.models.http.provider import HttpProvider, cut_off
from keepgain.models.prices import Tokens
from keepgain.store.files import Json
from keepgain.study.models import ModelTable

API_VERSION = "2026-10-21"
_CAUSES: dict[str, Cause] = {"model_context_window_exceeded": "too_long", "schema_enforcement_failed": "off_schema"}


class Messages(HttpProvider):
    vendor_url = "https://api.anthropic.com"
    variables = "ANTHROPIC"
    route = "/v1/messages"
    models_route = "/v1/models"
    min_cached_tokens = 512
    unbilled_faults = (500, 529)

    def __init__(self, table: ModelTable) -> None:
        super().__init__(table)
        # Anthropic's addresses go without the version and OpenAI's with it, so people write both.
        self.base_url = self.base_url.removesuffix("/v1")

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": API_VERSION} | ({"x-api-key": key} if key else {})

    def fields(self, request: Request) -> Json:
        schema = request.schema or (request.form and request.form.schema)
        output: Json = {"format": {"type": "json_schema", "schema": schema}} if schema else {}
        later = [turn for turn in request.turns if turn.role != "system"]
        if later and len(later) < len(request.turns):  # the API takes all system text in one place
            texts = [request.system, *(turn.content for turn in request.turns if turn.role == "system")]
            request = request.with_turns([Turn("system", "\n\n".join(filter(None, texts))), *later])
        if self.table.effort:
            output["effort"] = self.table.effort
        cached = [{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}]
        return {
            "max_tokens": request.max_output_tokens,
            "system": cached if self.cache.marks(request) else request.system or None,
            "messages": turns.anthropic_messages(request),
            "output_config": output or None,
            **turns.anthropic_tools(request),
        }

    def content(self, request: Request, payload: Json) -> Reply:
        text = "".join(block["text"] for block in payload["content"] if block.get("type") == "text")
        match payload["stop_reason"]:
            case "end_turn" | "stop_sequence":
                thoughts = [block.get("thinking") for block in payload["content"] if block.get("type") == "thinking"]
                return Reply(text=text, reasoning="".join(filter(None, thoughts)))
            case "tool_use" if request.tools:
                calls = [tool_call(block) for block in payload["content"] if block.get("type") == "tool_use"]
                return Reply(text=calls_text(list(filter(None, calls))))
            case "max_tokens":
                return cut_off(request, text)
            case "refusal":
                category = (payload.get("stop_details") or {}).get("category") or "no reason given"
                return Reply("unusable", text, f"refused: {category}", cause="refused")
            case other:
                return Reply("unusable", text, f"cut off: {other}", cause=_CAUSES.get(other, "other"))

    def tokens(self, usage: Json) -> Tokens:
        read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        return Tokens(usage["input_tokens"] + read + written, usage["output_tokens"], read, written)
