"""Decides which system prompts are worth a place in the provider's cache, where a write costs a quarter more."""

import threading
import time
from collections.abc import Sequence

from keepgain.models.base import Request
from keepgain.store.files import canonical, sha256

CHARS_PER_TOKEN = 3
"""On the low side: to mark a prompt that is under the provider's minimum costs nothing."""
_LIFETIME = 270.0
"""In seconds. An entry lasts at least five minutes from its last use."""


def prefix_of(request: Request) -> str:
    """Names the part of a request that comes before the case."""
    return sha256(canonical(request.system))[:32]


class PromptCache:
    def __init__(self, min_tokens: int) -> None:
        self.min_chars = min_tokens * CHARS_PER_TOKEN
        self.refused = False
        """The server answered a request for caching with an error."""
        self._lock = threading.Lock()
        self._last_used: dict[str, float] = {}
        self._marked: set[str] = set()

    def warm_up(self, requests: Sequence[Request]) -> list[Request]:
        """Mark the prompts that are used again. Returns one request for each that is shared, and not yet cached."""
        groups: dict[str, list[Request]] = {}
        for request in requests:
            if len(request.system) >= self.min_chars and not self.refused:
                groups.setdefault(prefix_of(request), []).append(request)
        first = []
        with self._lock:
            now = time.monotonic()
            for prefix, group in groups.items():
                recent = now - self._last_used.get(prefix, -float("inf")) < _LIFETIME
                if len(group) > 1 and not (recent and prefix in self._marked):
                    first.append(group[0])
                if len(group) > 1 or recent:
                    self._marked.add(prefix)
                else:
                    self._marked.discard(prefix)
                self._last_used[prefix] = now
        return first

    def marks(self, request: Request) -> bool:
        """Whether this request asks for its system prompt to be cached."""
        return not self.refused and len(request.system) >= self.min_chars and prefix_of(request) in self._marked
