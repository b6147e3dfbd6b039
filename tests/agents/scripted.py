"""A loopback server that plays a model for the real agent programs, in each one's streaming protocol.

Its script is a list of tool calls, `(name, arguments)`, and last a text or an `Error`. It answers with the step after
the last tool result in the request.
"""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KINDS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


@dataclass
class Error:
    status: int
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)


def anthropic(body, step):
    usage = {"input_tokens": 1000, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    if isinstance(step, str):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{len(body['messages'])}", "name": step[0], "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}, "tool_use"
        message["id"] += block["id"]
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 50}},
        {"type": "message_stop"},
    ]


def responses(body, step):
    call = {"call_id": f"call_{len(body['input'])}"}
    if isinstance(step, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
    elif isinstance(step[1], str):
        item = call | {"type": "custom_tool_call", "name": step[0], "input": step[1]}
    else:
        item = call | {"type": "function_call", "name": step[0], "arguments": json.dumps(step[1])}
    usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 200}, "output_tokens": 50}
    item |= {"id": f"item_{len(body['input'])}", "status": "completed"}
    deltas = [{"type": "response.output_text.delta", "item_id": item["id"], "delta": step}] * isinstance(step, str)
    return [
        {"type": "response.created", "response": {"id": "resp_1", "created_at": 0, "model": body["model"]}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": usage | {"total_tokens": 1050}}},
    ]


def chat(body, step):
    if isinstance(step, str):
        delta, stop = {"content": step}, "stop"
    else:
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call = {"index": 0, "id": f"call_{len(body['messages'])}", "type": "function", "function": function}
        delta, stop = {"tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}
    return [
        {"id": "c1", "choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        {"id": "c1", "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
    ]


def gemini(body, step):
    part = {"text": step} if isinstance(step, str) else {"functionCall": {"name": step[0], "args": step[1]}}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 50, "totalTokenCount": 1050}
    return [
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    ]


ROUTES = {
    "/messages": (anthropic, '"type": "tool_result"'),
    "/responses": (responses, '_call_output"'),
    "/chat/completions": (chat, '"role": "tool"'),
    ":streamGenerateContent": (gemini, '"functionResponse"'),
}


class Scripted(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.script, self.status, self.requests = ["Done."], 200, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = next((route for end, route in ROUTES.items() if self.path.partition("?")[0].endswith(end)), None)
        if route is None:
            return self.send(404, "application/json", "{}")
        self.server.requests.append(body)
        answer, result = route
        script = self.server.script(body) if callable(self.server.script) else self.server.script
        step = script[min(json.dumps(body).count(result), len(script) - 1)]
        if self.server.status != 200:
            step = Error(self.server.status)
        if isinstance(step, Error):
            kind = KINDS.get(step.status, "api_error")
            error = {"type": kind, "code": step.status, "message": "scripted failure"} | step.fields
            return self.send(
                step.status, "application/json", json.dumps({"type": "error", "error": error}), step.headers
            )
        events = answer(body, step)
        lines = [
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}" for event in events
        ]
        return self.send(200, "text/event-stream", "\n\n".join(lines + ["data: [DONE]"] * (answer is chat)) + "\n\n")

    def send(self, status, kind, text, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
