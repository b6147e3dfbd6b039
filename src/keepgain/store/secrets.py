"""Keeps keys and passwords out of receipts, responses and errors."""

import json
import os
import re
import threading

from keepgain.store.files import Json

_SECRET_NAME = re.compile(r"(API_?KEY|_TOKEN|_SECRET|SECRET_\w*KEY|_PASSWORD)$", re.IGNORECASE)
DUMMY_KEY = re.compile(r".{0,7}|[A-Za-z]{1,15}|\d{1,15}")
"""A key such as "none", "anything" or "password" is also a word that output may hold, and must not be replaced."""


class Secrets:
    """The texts to conceal. It begins with the values of the variables that are named like a key."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._texts: frozenset[str] = frozenset()
        for name, value in os.environ.items():
            if _SECRET_NAME.search(name):
                self.conceal(value)

    def conceal(self, secret: str) -> None:
        if not DUMMY_KEY.fullmatch(secret := secret.strip()):
            with self._lock:
                self._texts |= {secret}

    def scrub(self, value: Json) -> Json:
        """The value as it will be stored, so that a resumed run reads what this one reads."""
        secrets = sorted(self._texts, key=len, reverse=True)

        def clean(item: object) -> object:
            if isinstance(item, str):
                for secret in secrets:
                    item = item.replace(secret, "[redacted]")
                return item
            if isinstance(item, dict):
                return {clean(name): clean(inner) for name, inner in item.items()}
            return [clean(inner) for inner in item] if isinstance(item, list) else item

        stored: Json = json.loads(json.dumps(value), parse_constant=str)
        return {name: clean(item) for name, item in stored.items()}
