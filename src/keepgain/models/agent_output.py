"""Reading what each agent program prints. Every enum is open, and lines that are not JSON are passed over."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from keepgain.store.files import Json


@dataclass
class Report:
    """One agent run, in its own words."""

    text: str = ""
    """Its last message."""
    steps: list[Json] = field(default_factory=list)
    """In order, each `{"text"}`, `{"tool", "input"}` or `{"result"}`."""
    error: str | None = None
    ended: bool = False
    """Whether it gave its closing report. Without one, its tokens and cost are unknown."""
    model: str | None = None
    input_tokens: int = 0
    """Cached tokens included."""
    output_tokens: int = 0
    usd: float | None = None
    status: int | None = None
    """The HTTP status that it failed with."""

    def say(self, text: object) -> None:
        if isinstance(text, str) and text.strip():
            self.text = text
            self.steps.append({"text": text})


def read_claude(output: str, exit_status: int) -> Report:
    report = Report()
    for event in _events(output):
        if event.get("type") == "result":
            _close_claude(report, event)
        elif not event.get("is_api_error_message"):
            for block in _objects(_at(event, "message", "content")):
                if block.get("type") == "tool_use":
                    report.steps.append({"tool": block.get("name"), "input": block.get("input")})
                elif block.get("type") == "tool_result":
                    report.steps.append({"result": block.get("content")})
                elif event.get("type") == "assistant":
                    report.say(block.get("text"))
    return report


def _close_claude(report: Report, event: Json) -> None:
    report.ended = True
    # An API error has the subtype "success", and at the budget's end `usage` is zero while `modelUsage` is right.
    if event.get("is_error") or event.get("subtype") != "success":
        report.error = str(event.get("result") or event.get("subtype"))
        report.status = _count(event, "api_error_status") or None
    elif isinstance(event.get("result"), str):
        report.text = event["result"]
    models = event["modelUsage"] if isinstance(event.get("modelUsage"), dict) else {}
    for usage in models.values():
        report.input_tokens += _count(usage, "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        report.output_tokens += _count(usage, "outputTokens")
    report.model = max(models, key=lambda name: _count(models[name], "outputTokens"), default=None)
    # It puts a figure even on a model whose price it does not know.
    if all(_at(usage, "costBasis") != "unknown" for usage in models.values()):
        report.usd = _number(event.get("total_cost_usd"))


def read_codex(output: str, exit_status: int) -> Report:
    report = Report()
    for event in _events(output):
        kind, item = event.get("type"), event.get("item")
        # An `error` event or item can be a mere warning; only `turn.failed` ends the run.
        if kind == "turn.failed":
            report.ended, report.error = True, str(_at(event, "error", "message"))
            report.status = int(match[1]) if (match := re.search(r"status:? (\d{3})\b", report.error)) else None
        elif kind == "turn.completed":
            report.ended = True
            report.input_tokens += _count(event.get("usage"), "input_tokens")
            report.output_tokens += _count(event.get("usage"), "output_tokens")
        elif kind == "item.completed" and isinstance(item, dict):
            if item.get("type") == "agent_message":
                report.say(item.get("text"))
            elif item.get("type") not in ("reasoning", "error"):
                given = {key: item[key] for key in ("command", "changes", "query", "arguments") if key in item}
                report.steps.append({"tool": item.get("type"), "input": given})
                report.steps.append({"result": item.get("aggregated_output", item.get("status"))})
    return report


def read_gemini(output: str, exit_status: int) -> Report:
    report, message = Report(), []
    for event in [*_events(output), {}]:
        kind = event.get("type")
        if kind == "message" and event.get("role") == "assistant":
            message.append(str(event.get("content", "")))
            continue
        report.say("".join(message))
        message = []
        if kind == "init":
            report.model = str(event.get("model"))
        elif kind == "tool_use":
            report.steps.append({"tool": event.get("tool_name"), "input": event.get("parameters")})
        elif kind == "tool_result":
            report.steps.append({"result": event.get("output", event.get("status"))})
        elif kind == "result":
            report.ended = True
            report.input_tokens = _count(event.get("stats"), "input_tokens")
            # Its output count leaves out thinking, which is billed.
            total = _count(event.get("stats"), "total_tokens")
            report.output_tokens = max(total - report.input_tokens, _count(event.get("stats"), "output_tokens"))
            if event.get("status") != "success":
                report.error = str(_at(event, "error", "message") or event.get("status"))
                # It exits with the HTTP status, of which the system keeps the low byte.
                report.status = exit_status + 256 if 400 <= exit_status + 256 < 512 else None
    return report


def read_opencode(output: str, exit_status: int) -> Report:
    report, usd = Report(), 0.0
    for event in _events(output):
        kind, part = event.get("type"), event.get("part")
        if kind == "text":
            report.say(_at(part, "text"))
        elif kind == "tool_use":
            report.steps.append({"tool": _at(part, "tool"), "input": _at(part, "state", "input")})
            report.steps.append({"result": _at(part, "state", "output") or _at(part, "state", "error")})
        elif kind == "step_start":
            report.ended = False
        elif kind == "step_finish":
            report.ended = True
            tokens = _at(part, "tokens")
            report.input_tokens += _count(tokens, "input") + _count(_at(tokens, "cache"), "read", "write")
            report.output_tokens += _count(tokens, "output", "reasoning")
            usd += _number(_at(part, "cost")) or 0.0
        elif kind == "error":
            report.ended = True
            report.error = str(_at(event, "error", "data", "message") or _at(event, "error", "name"))
            report.status = _count(_at(event, "error", "data"), "statusCode") or None
    report.usd = usd or None  # it reports 0 for a model that it has no price for
    return report


def _events(output: str) -> Iterator[Json]:
    for line in output.split("\n"):
        try:
            event = json.loads(line, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            continue
        if isinstance(event, dict):
            yield event


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _number(value: object) -> float | None:
    usable = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf
    return value if usable else None  # type: ignore[return-value]


def _count(table: object, *keys: str) -> int:
    return sum(int(_number(_at(table, key)) or 0) for key in keys)
