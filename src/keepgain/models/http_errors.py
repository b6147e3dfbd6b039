"""What a server's error reply means for the call and for the bill."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from keepgain.models.base import Reply
from keepgain.store.files import Json, canonical

if TYPE_CHECKING:
    from keepgain.models.http import HttpProvider

_REJECTIONS = (400, 401, 402, 403, 404, 413, 422, 429)
_NO_CREDIT = re.compile(r"insufficient_quota|usage_limit|spend_limit|credit.balance|billing_|API usage limits")
_THIS_REQUEST = re.compile(
    r"context.(length|size|window)|prompt is too long|invalid_prompt|content_(filter|policy)|string_above_max", re.I
)


def read_error(provider: "HttpProvider", status: int, payload: object, headers: Json) -> Reply:
    error = api_error(payload)
    reason = f"HTTP {status}: {error_message(error) if error else 'a reply that is not an error of the API'}"
    if 300 <= status < 400:
        return Reply("stop", reason=f"HTTP {status}, a redirect, which is never followed. Correct `base_url`.")
    if error is None or status not in (*_REJECTIONS, *provider.unbilled_faults):
        return Reply("uncertain", reason=reason)
    if status == 402 or _NO_CREDIT.search(canonical(error).replace(error_message(error), "") + _credit_words(error)):
        return Reply("stop", reason=f"{reason}. Add credit to the account, or raise its limit.")
    if status == 429 or status >= 500:
        return Reply("retry", reason=reason, wait=_retry_after(headers))
    if status == 413 or (status in (400, 422) and _THIS_REQUEST.search(canonical(error))):
        return Reply("rejected", reason=f"rejected: {reason}.")
    key = (
        f"Check the key in ${provider.key_name}." if provider.key_name else "It wants a key: name one in `api_key_env`."
    )
    advice = {401: key, 403: "Check what the key may use."}
    return Reply("stop", reason=f"{reason}. {advice.get(status, 'Check the [models] table and its address.')}")


def api_error(payload: Any) -> Json | None:
    """The API's own error, in any of its shapes: Gemini wraps it in a list, Ollama gives a string, vLLM no wrapper."""
    payload = payload[0] if isinstance(payload, list) and payload else payload
    if not isinstance(payload, dict):
        return None
    error = payload.get("error") or (payload if payload.get("object") == "error" else payload.get("detail"))
    return error if isinstance(error, dict) else {"message": str(error)} if error else None


def error_message(error: Json) -> str:
    words = error.get("message") or error.get("code") or error.get("type") or "no message"
    return " ".join(str(words).split())[:400].rstrip(".")


def _credit_words(error: Json) -> str:
    """Anthropic names a spend limit only in its message; a rate limit's message may merely link to billing."""
    return error_message(error) if error.get("type") == "invalid_request_error" else ""


def _retry_after(headers: Json) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
