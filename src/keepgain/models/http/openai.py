"""OpenAI's two APIs. Chat Completions is also what Ollama, vLLM, llama.cpp, OpenRouter and Gemini speak."""

import re

from keepgain.cases.chat import calls_text, tool_call
from keepgain.models import turns
from keepgain.models.base import AnswerForm, Reply, Request
from keepgain.models.caching import prefix_of
from keepgain.models.http.provider import HttpProvider, cut_off
from keepgain.models.limits import USUAL_CONTEXTS
from keepgain.models.prices import Tokens
from keepgain.store.files import Json

_GPT_VERSION = re.compile(r"\bgpt-(\d+)(?:\.(\d+))?")
_OLDER_MODEL = re.compile(r"\b(gpt-oss|o\d\b|chatgpt-4)")


class _OpenAI(HttpProvider):
    vendor_url = "https://api.openai.com/v1"
    variables = "OPENAI"
    min_cached_tokens = 1024
    text_part: str
    """What the API calls a part of a message that is text."""
    counts: tuple[str, str]
    """What the API calls the tokens that it read and wrote."""

    def tokens(self, usage: Json) -> Tokens:
        read, written = usage[self.counts[0]], usage[self.counts[1]]
        details = usage.get(f"{self.counts[0]}_details") or {}
        # Where a server leaves thinking out of the output count, it is still in the total.
        written = max(written, (usage.get("total_tokens") or 0) - read)
        return Tokens(read, written, details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0)

    def system_message(self, request: Request) -> list[Json]:
        system: str | list[Json] = request.system
        if self.cache.marks(request) and self._takes_breakpoints():
            system = [{"type": self.text_part, "text": system, "prompt_cache_breakpoint": {"mode": "explicit"}}]
        elif self.cache.marks(request) and self.host == "openrouter.ai" and self.table.name.startswith("anthropic/"):
            system = [{"type": self.text_part, "text": system, "cache_control": {"type": "ephemeral"}}]
        return [{"role": "system", "content": system}] if system else []

    def cache_fields(self, request: Request) -> Json:
        """The fields that steer caching. Without them the API caches each whole request, at a premium, in vain."""
        long = len(request.system) + len(request.user) >= self.cache.min_chars
        if self.cache.refused or not (long and self._takes_breakpoints()):
            return {}
        key = prefix_of(request) if self.cache.marks(request) else None
        return {"prompt_cache_options": {"mode": "explicit"}, "prompt_cache_key": key}

    def _takes_breakpoints(self) -> bool:
        """Whether the model takes cache breakpoints, as GPT-5.6 and later do. A deployment's name may stand for any."""
        if version := _GPT_VERSION.search(self.table.name):
            return (int(version[1]), int(version[2] or 0)) >= (5, 6)
        return self.table.api == "responses" and not _OLDER_MODEL.search(self.table.name)


class Responses(_OpenAI):
    route = "/responses"
    counts = ("input_tokens", "output_tokens")
    text_part = "input_text"

    def fields(self, request: Request) -> Json:
        form = _form(request)
        return {
            "store": False,
            "input": self.system_message(request) + turns.responses_items(request),
            "max_output_tokens": request.max_output_tokens,
            "text": {"format": turns.responses_format(form)} if form else None,
            "temperature": request.temperature,
            "reasoning": {"effort": self.table.effort} if self.table.effort else None,
            **turns.responses_tools(request),
        } | self.cache_fields(request)

    def content(self, request: Request, payload: Json) -> Reply:
        status = payload["status"]
        if status not in ("completed", "incomplete"):
            return Reply("uncertain", reason=f"HTTP 200 with status {status}")
        messages = [item for item in payload.get("output") or () if item.get("type") == "message"]
        parts = [part for item in messages if item.get("phase") != "commentary" for part in item["content"]]
        text = "".join(part["text"] for part in parts if part.get("type") == "output_text")
        if refusals := [part.get("refusal") for part in parts if part.get("type") == "refusal"]:
            return Reply("unusable", text, f"refused: {str(refusals[0])[:200]}", cause="refused")
        if status == "incomplete" or any(item.get("status") == "incomplete" for item in messages):
            why = (payload.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
            if why == "max_output_tokens":
                return cut_off(request, text)
            return Reply("unusable", text, f"cut off: {why}", cause="refused" if why == "content_filter" else "other")
        calls = [tool_call(item) for item in payload.get("output") or () if item.get("type") == "function_call"]
        if request.tools and any(calls):
            return Reply(text=calls_text(list(filter(None, calls))))
        # Ollama and llama-server call a reply complete even when it ran into the cap, or the end of the context.
        usage = payload.get("usage") or {}
        at_context = "incomplete_details" not in payload and usage.get("total_tokens") in USUAL_CONTEXTS
        if not request.schema and (usage.get("output_tokens") == request.max_output_tokens or at_context):
            return cut_off(request, text)
        return Reply(text=text)


class Chat(_OpenAI):
    route = "/chat/completions"
    counts = ("prompt_tokens", "completion_tokens")
    text_part = "text"

    def fields(self, request: Request) -> Json:
        vendor = self.host == "api.openai.com"
        form = _form(request)
        # Some servers ignore the newer name, and would then write without a cap.
        cap = "max_completion_tokens" if vendor or self.adaptations.find("max_tokens") else "max_tokens"
        return {
            "messages": self.system_message(request) + turns.chat_messages(request),
            cap: request.max_output_tokens,
            "response_format": turns.chat_format(form) if form else None,
            "temperature": request.temperature,
            "seed": None if request.seed is None else request.seed % 2**31,
            "reasoning_effort": self.table.effort,
            "store": False if vendor else None,
            "provider": {"require_parameters": True} if self.host == "openrouter.ai" else None,
            **turns.chat_tools(request),
        } | self.cache_fields(request)

    def content(self, request: Request, payload: Json) -> Reply:
        choice = payload["choices"][0]
        message, ending = choice.get("message") or {}, choice.get("finish_reason")
        content = message.get("content") or ""
        text = content if isinstance(content, str) else "".join(map(_answer_part, content))
        if ending == "error" or choice.get("error"):
            return Reply("uncertain", reason="HTTP 200 with an error during generation")
        if message.get("refusal") or ending == "content_filter":
            return Reply("unusable", text, f"refused: {str(message.get('refusal') or ending)[:200]}", cause="refused")
        if ending == "length":
            return cut_off(request, text)
        calls = list(filter(None, map(tool_call, message.get("tool_calls") or [message.get("function_call")])))
        if request.tools and calls:
            return Reply(text=calls_text(calls))
        if ending in ("tool_calls", "function_call"):
            return Reply("unusable", text, "it called a tool", cause="other")
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        return Reply(text=text, reasoning=reasoning if isinstance(reasoning, str) else "")


def _form(request: Request) -> AnswerForm | None:
    return AnswerForm(request.schema, strict=True) if request.schema else request.form


def _answer_part(part: Json) -> str:
    """The text of one part of a message, unless it is a thought."""
    spoken = part.get("type") in (None, "text", "output_text") and not part.get("thought")
    return str(part.get("text") or "") if spoken else ""
