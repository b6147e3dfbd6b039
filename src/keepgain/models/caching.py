"""Decides which system prompts are worth a place in the provider's cache, where a write costs a quarter more."""

import threading
import time
from collections.abc import Sequence

from keepgain.models.base import Request
from keepgain.store.files import canonical, sha256

_CHARS_PER_TOKEN = 3
"""On the low side: to mark a prompt that is under the provider's minimum costs nothing."""
_LIFETIME = 270.0
"""In seconds. An entry lasts at least five minutes from its last use."""


def prefix_of(request: Request) -> str:
    """Names the part of a request that comes before the case."""
    return sha256(canonical(request.system))[:32]


class PromptCache:
    def __init__(self, min_tokens: int) -> None:
        self.min_chars = min_tokens * _CHARS_PER_TOKEN
        self.refused = False
        """The server answered a request for caching with an error."""
        self._lock = threading.Lock()
        self._sent: dict[str, float] = {}
        self._cached: dict[str, float] = {}
        """By prefix, when it was last sent, and last sent with a mark."""
        self._marked_keys: set[str] = set()

    def warm_up(self, requests: Sequence[Request]) -> list[Request]:
        """Mark the requests whose prompt is used again. Returns one for each shared prompt that is not yet cached."""
        groups: dict[str, list[Request]] = {}
        for request in requests:
            if len(request.system) >= self.min_chars and not self.refused:
                groups.setdefault(prefix_of(request), []).append(request)
        first, now = [], time.time()
        with self._lock:
            for prefix, group in groups.items():
                if len(group) > 1 and now - self._cached.get(prefix, 0) > _LIFETIME:
                    first.append(group[0])
                if len(group) > 1 or now - self._sent.get(prefix, 0) <= _LIFETIME:
                    self._marked_keys.update(request.key for request in group)
                    self._cached[prefix] = now
                self._sent[prefix] = now
        return first

    def marks(self, request: Request) -> bool:
        """Whether this request asks for its system prompt to be cached."""
        return request.key in self._marked_keys and bool(request.system) and not self.refused
