"""Which model an app names, and whose server answers it: its vendor's, or one such as Ollama or llama-server."""

import os
import re
from urllib.parse import urlsplit

from keepgain.models.http.transport import is_loopback
from keepgain.study.models import url_problem

_VENDORS = {"claude-": "anthropic", r"gpt-(?!oss)|o\d": "openai"}
_ADDRESS = re.compile(r"""base_?url\w*["']?\s*[=:]\s*["'`](http[^\s"'`]+)""", re.IGNORECASE)


def short_form(name: str, source: str) -> str | None:
    """The study's name for a model that this source names. None if it is not known where to ask it."""
    vendor = _vendor(name) or ("openai" if name and _other_server(source) else None)
    return vendor and f"{vendor}:{name}"


def server_of(model: str, source: str) -> str | None:
    """The address for a model that is asked in OpenAI's API, but is not one of OpenAI's."""
    prefix, _, name = model.partition(":")
    return _other_server(source) if prefix == "openai" and not _vendor(name) else None


def _vendor(name: str) -> str | None:
    return next((vendor for start, vendor in _VENDORS.items() if re.match(start, name)), None)


def _other_server(source: str) -> str | None:
    # An address in the source must be on this machine, since it would be sent the key in $OPENAI_API_KEY.
    written = [url for url in _ADDRESS.findall(source) if not url_problem(url) and is_loopback(_host(url))]
    address = next(iter(written), os.environ.get("OPENAI_BASE_URL", "").strip())
    return None if url_problem(address) or _host(address) == "api.openai.com" else address


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""
