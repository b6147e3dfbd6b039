"""Reading what each agent program prints. Every enum is open, and lines that are not JSON are passed over."""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from keepgain.store.files import Json, amount, at

_OUTAGE = re.compile(
    r"high demand|at capacity|overloaded|rate limit|stream disconnected|error sending request|token refresh failed"
    r"|connection (error|failed|refused|reset|closed)|(cannot|unable to) connect|fetch failed|request timed out",
    re.IGNORECASE,
)
"""How the programs word a provider's failure that has no HTTP status."""
_CLAUDE_DOWN = ("overloaded_error", "api_error", "timeout_error")


@dataclass
class AgentReport:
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
    outage: bool = False
    """Whether the provider was down or limiting when it ended, or when it was ended."""
    resets_at: float | None = None
    """When the usage limit that stopped it is lifted, in seconds since the epoch."""

    def fail(self, error: object, status: int | None) -> None:
        self.ended, self.error, self.status = True, str(error), status
        self.outage = _passes(status) if status else bool(_OUTAGE.search(self.error))

    def say(self, text: object) -> None:
        if isinstance(text, str) and text.strip():
            self.text = text
            self.steps.append({"text": text})


def _passes(status: int) -> bool:
    """Whether an error with this HTTP status may end by itself."""
    return status in (408, 429) or status >= 500


def read_claude(output: str, exit_status: int) -> AgentReport:
    report = AgentReport()
    for event in _events(output):
        if event.get("type") == "result":
            _close_claude(report, event)
        elif event.get("subtype") == "api_retry":
            report.status = _count(event, "error_status") or None
            report.outage = report.status is None or _passes(report.status)
        elif event.get("type") == "rate_limit_event":
            limit = event.get("rate_limit_info")
            stopped = at(limit, "status") == "rejected" and not at(limit, "isUsingOverage")
            report.resets_at = amount(at(limit, "resetsAt")) if stopped else None
        elif event.get("type") in ("assistant", "user") and not event.get("is_api_error_message"):
            report.outage, report.status = False, None
            for block in _objects(at(event, "message", "content")):
                if block.get("type") == "tool_use":
                    report.steps.append({"tool": block.get("name"), "input": block.get("input")})
                elif block.get("type") == "tool_result":
                    report.steps.append({"result": block.get("content")})
                elif event.get("type") == "assistant" and block.get("type") == "text":
                    report.say(block.get("text"))
    return report


def _close_claude(report: AgentReport, event: Json) -> None:
    report.ended = True
    # An API error has the subtype "success", and at the budget's end `usage` is zero while `modelUsage` is right.
    if event.get("is_error") or event.get("subtype") != "success":
        report.fail(event.get("result") or event.get("subtype"), _count(event, "api_error_status") or None)
        report.outage |= event.get("api_error") == "connection_failed" or event.get("api_error_type") in _CLAUDE_DOWN
    elif isinstance(event.get("result"), str):
        report.text = event["result"]
    models = event["modelUsage"] if isinstance(event.get("modelUsage"), dict) else {}
    for usage in models.values():
        report.input_tokens += _count(usage, "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        report.output_tokens += _count(usage, "outputTokens")
    report.model = max(models, key=lambda name: _count(models[name], "outputTokens"), default=None)
    # It puts a figure even on a model whose price it does not know.
    if all(at(usage, "costBasis") != "unknown" for usage in models.values()):
        report.usd = amount(event.get("total_cost_usd"))


def read_codex(output: str, exit_status: int) -> AgentReport:
    report = AgentReport()
    for event in _events(output):
        kind, item = event.get("type"), event.get("item")
        # An `error` event or item can be a mere warning; only `turn.failed` ends the run.
        if kind == "turn.failed":
            message = str(at(event, "error", "message"))
            status = re.search(r"status:? (\d{3})\b", message)
            report.fail(message, int(status[1]) if status else None)
            report.resets_at = _codex_reset(message)
        elif kind == "error":
            report.outage = str(event.get("message")).startswith("Reconnecting")
        elif kind == "turn.completed":
            report.ended = True
            report.input_tokens += _count(event.get("usage"), "input_tokens")
            report.output_tokens += _count(event.get("usage"), "output_tokens")
        elif kind == "item.completed" and isinstance(item, dict):
            report.outage &= item.get("type") == "error"
            if item.get("type") == "agent_message":
                report.say(item.get("text"))
            elif item.get("type") not in ("reasoning", "error"):
                given = {key: item[key] for key in ("command", "changes", "query", "arguments") if key in item}
                report.steps.append({"tool": item.get("type"), "input": given})
                report.steps.append({"result": item.get("aggregated_output", item.get("status"))})
    return report


def _codex_reset(message: str) -> float | None:
    """When codex's limit resets. It gives the local time, cut to the minute, with the date unless that is today."""
    match = re.search(r"(?i)try again at (?:(\w{3} \d+)\w\w,( \d{4}) )?(\d+):(\d\d) ([AP])M", message)
    if not match:
        return None
    try:
        day = datetime.strptime(match[1] + match[2], "%b %d %Y") if match[1] else datetime.now()
        hour = int(match[3]) % 12 + 12 * (match[5] == "P")
        return day.replace(hour=hour, minute=int(match[4]), second=59).timestamp() + 1
    except ValueError:
        return None


def read_gemini(output: str, exit_status: int) -> AgentReport:
    report, message = AgentReport(), []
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
                # It exits with the HTTP status, of which the system keeps the low byte.
                status = next((code for code in range(400, 530) if code % 256 == exit_status > 1), None)
                report.fail(at(event, "error", "message") or event.get("status"), status)
                report.resets_at = _gemini_reset(str(report.error))
    return report


def _gemini_reset(message: str) -> float | None:
    match = re.search(r"(?:reset after|retry in) (?=\d+[hms.])(?:(\d+)h)?(?:(\d+)m(?!s))?(?:(\d+)[.\d]*s)?", message)
    if not match:
        return None
    hours, minutes, seconds = map(int, match.groups("0"))
    return time.time() + 3600 * hours + 60 * minutes + seconds + 1


def read_opencode(output: str, exit_status: int) -> AgentReport:
    # It prints nothing while it retries: between steps, it is waiting for the provider.
    report, usd = AgentReport(outage=True), 0.0
    for event in _events(output):
        kind, part = event.get("type"), event.get("part")
        if kind == "text":
            report.say(at(part, "text"))
        elif kind == "tool_use":
            report.steps.append({"tool": at(part, "tool"), "input": at(part, "state", "input")})
            report.steps.append({"result": at(part, "state", "output") or at(part, "state", "error")})
        elif kind == "step_start":
            report.ended = report.outage = False
        elif kind == "step_finish":
            report.ended, report.outage = True, at(part, "reason") == "tool-calls"
            tokens = at(part, "tokens")
            report.input_tokens += _count(tokens, "input") + _count(at(tokens, "cache"), "read", "write")
            report.output_tokens += _count(tokens, "output", "reasoning")
            usd += amount(at(part, "cost")) or 0.0
        elif kind == "error":
            data = at(event, "error", "data")
            report.fail(at(data, "message") or at(event, "error", "name"), _count(data, "statusCode") or None)
            reset = re.search(r'"resets_at": ?(\d{10})\b', str(at(data, "responseBody")))
            report.resets_at = float(reset[1]) if reset else None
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


def _count(table: object, *keys: str) -> int:
    return sum(int(amount(at(table, key)) or 0) for key in keys)
