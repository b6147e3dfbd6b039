"""A script for the loopback server that bills prompt caching by the vendors' rules. A token is four characters.

At both, a prefix is cached only at a breakpoint and only from a minimum length. A write costs 1.25 times the input
price and a read 0.1 times, and an entry can be read only once the reply that wrote it has begun. Anthropic's
breakpoints are the blocks with `cache_control`. OpenAI, from GPT-5.6, adds one at the end of the request unless the
mode is explicit.
"""

import json
import threading
import time

from support.server import Say

INPUT, OUTPUT = 0.1, 0.5
"""Dollars per million tokens, of both models."""
MODELS = {"responses": "gpt-6-luna", "chat": "gpt-6-luna", "anthropic": "claude-haiku-5-5"}
_MINIMUM = {"responses": 1024, "chat": 1024, "anthropic": 512}
_OUTPUT_TOKENS = 8


class CachingVendor:
    def __init__(self, answer, latency=0.05):
        self.answer, self.latency = answer, latency
        self.plain = self.read = self.written = self.output = 0
        self._entries = set()
        self._lock = threading.Lock()

    @property
    def input_usd(self):
        return (self.plain + 1.25 * self.written + 0.1 * self.read) * INPUT / 1e6

    @property
    def usd(self):
        return self.input_usd + self.output * OUTPUT / 1e6

    def __call__(self, call):
        whole, prefixes = _prefixes(call)
        key = call.body.get("prompt_cache_key")
        with self._lock:
            read = max((len(prefix) // 4 for prefix in prefixes if (key, prefix) in self._entries), default=0)
        written = max((len(prefix) // 4 for prefix in prefixes), default=0) - read
        plain = len(whole) // 4 - read - written
        time.sleep(self.latency)
        with self._lock:
            self._entries.update((key, prefix) for prefix in prefixes)
            self.plain, self.read, self.written = self.plain + plain, self.read + read, self.written + written
            self.output += _OUTPUT_TOKENS
        return Say(self.answer(call), patch={"usage": _usage(call.api, plain, read, written)})


def _prefixes(call):
    """The whole prompt, and its parts up to each breakpoint that are long enough to be cached."""
    turns = call.body.get("input") or call.body["messages"]
    contents = [call.body.get("system", ""), *(turn["content"] for turn in turns)]
    mark = "cache_control" if call.api == "anthropic" else "prompt_cache_breakpoint"
    text, prefixes = json.dumps(call.schema), []
    for content in contents:
        for part in [{"text": content}] if isinstance(content, str) else content:
            text += part["text"]
            if mark in part:
                prefixes.append(text)
    if call.api != "anthropic" and call.body.get("prompt_cache_options", {}).get("mode") != "explicit":
        prefixes.append(text)
    return text, [prefix for prefix in prefixes if len(prefix) // 4 >= _MINIMUM[call.api]]


def _usage(api, plain, read, written):
    if api == "anthropic":
        cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"input_tokens": plain, "output_tokens": _OUTPUT_TOKENS} | cache
    asked, answered = (
        ("input_tokens", "output_tokens") if api == "responses" else ("prompt_tokens", "completion_tokens")
    )
    details = {"cached_tokens": read, "cache_write_tokens": written}
    return {asked: plain + read + written, f"{asked}_details": details, answered: _OUTPUT_TOKENS}
