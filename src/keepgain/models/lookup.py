"""Asks a provider, free of charge, whether it still serves a model. A look-up that fails says nothing."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote, urlsplit

from keepgain.errors import InputError
from keepgain.models.http.errors import api_error, error_message
from keepgain.models.http.provider import HttpProvider

SECONDS = 4.0
_SOON = timedelta(days=90)
_LISTS_ONLY = "openrouter.ai"
"""It describes its models in one list, and has no route for a single one."""


@dataclass(frozen=True)
class _Finding:
    text: str
    fatal: bool = False


def check_models(providers: Iterable[HttpProvider]) -> list[str]:
    """Warnings about these models. Raises `InputError` for one that is certain to answer no call."""
    keyed = {(one.base_url, one.table.name): one for one in providers if one.secret() and not one.problem()}
    found: dict[tuple[str, str], _Finding | None] = {}

    def look(key: tuple[str, str]) -> None:
        with suppress(Exception):  # whatever is wrong with the network or the reply, the first call will tell
            found[key] = _look_up(keyed[key])

    # Daemon threads, since no time limit covers the look-up of a host's name.
    threads = [threading.Thread(target=look, args=(key,), daemon=True) for key in keyed]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + SECONDS
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    findings = [finding for finding in map(found.get, keyed) if finding]
    if fatal := [finding.text for finding in findings if finding.fatal]:
        raise InputError(f"{' '.join(fatal)} Nothing was spent.")
    return [finding.text for finding in findings]


def _look_up(provider: HttpProvider) -> _Finding | None:
    name, listed = provider.table.name, provider.host == _LISTS_ONLY
    url = provider.base_url + ("/v1/models" if provider.table.api == "anthropic" else "/models")
    url += "" if listed else f"/{quote(name, safe=':')}"
    reply = provider.transport.get(url, provider.headers(provider.secret()), SECONDS)
    if reply.status_code == 404 and _names_no_model(reply.json(), name):
        return _unknown(provider)
    if reply.status_code != 200:
        return None
    model = reply.json()
    if listed:
        # A suffix such as :nitro chooses a route, and a name with @ is a preset. Neither need be listed.
        models = {entry["id"]: entry for entry in model["data"]}
        model = models.get(name) or models.get(name.partition(":")[0])
        if model is None:
            return _unknown(provider) if models and "@" not in name else None
    return _ending(name, model)


def _names_no_model(payload: object, name: str) -> bool:
    """Whether a 404 is about the model. One from a server that lacks the route proves nothing."""
    error = api_error(payload) or {}
    message = error_message(error)
    about_the_model = name in message and "models/" not in message
    return error.get("code") == "model_not_found" or (error.get("type") == "not_found_error" and about_the_model)


def _unknown(provider: HttpProvider) -> _Finding:
    """The finding that a model is unknown. Only the vendor's is final: a gateway may serve names it does not list."""
    text = (
        f"{urlsplit(provider.base_url).netloc} knows no model {provider.table.name} for the key in "
        f"${provider.key_name}. It may be mistyped or retired: name another in the study."
    )
    return _Finding(text, fatal=provider.host == urlsplit(provider.vendor_url).hostname)


def _ending(name: str, model: dict[str, str | None]) -> _Finding | None:
    """Whether the model is or will be shut down. OpenAI's day is a fact; other vendors' are plans."""
    today = datetime.now(UTC).date()
    stamp = model.get("shutdown_date") or model.get("retires_at") or model.get("expiration_date")
    day = date.fromisoformat(stamp[:10]) if stamp else None
    if model.get("lifecycle") == "retired" or (model.get("shutdown_date") and day and day < today):
        return _Finding(f"{name} was shut down{f' on {day}' if day else ''}. Name another model in the study.", True)
    if day and day <= today + _SOON:
        return _Finding(f"{name} is due to be shut down on {day}. A gain on it may not hold on its successor.")
    return None
