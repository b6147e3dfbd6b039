"""What a server's error reply means for the call and for the bill."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from keepgain.models.base import Cause, Reply
from keepgain.store.files import Json, canonical

if TYPE_CHECKING:
    from keepgain.models.http.provider import HttpProvider

_REJECTIONS = (400, 401, 402, 403, 404, 413, 422, 429)
_FREE_FAULTS = {"generativelanguage.googleapis.com": (500,)}
"""By host, more server errors that the vendor says are free."""
_POLICY = re.compile(
    r"(bio|cyber|content|safety|usage)_policy|content_filter|invalid_prompt|moderation|flagged_input", re.I
)
_NO_CREDIT = re.compile(r"insufficient_quota|usage_limit|spend_limit|credit.balance|billing_|API usage limits")
_TOO_LONG = re.compile(r"context.(length|size|window)|prompt is too long|string_above_max", re.I)


def read_error(provider: "HttpProvider", status: int, payload: object, headers: Json) -> Reply:
    """The meaning of a reply whose status is not 200."""
    error = api_error(payload)
    reason = f"HTTP {status}: {error_message(error) if error else 'a reply that is not an error of the API'}"
    if 300 <= status < 400:
        return Reply("stop", reason=f"HTTP {status}, a redirect, which is never followed. Correct `base_url`.")
    if error is None:
        return Reply("uncertain", reason=reason)
    # OpenRouter holds credit for the calls in flight, and frees it as they settle.
    held = status == 402 and "in_flight_budget" in canonical(error)
    if held or status in (*provider.unbilled_faults, *_FREE_FAULTS.get(provider.host, ())):
        return Reply("retry", reason=reason, wait=_retry_after(headers))
    if status >= 500 or status in (408, 409):
        return Reply("failed", reason=reason, wait=_retry_after(headers))
    if status not in _REJECTIONS:
        return Reply("uncertain", reason=reason)
    if status == 402 or is_out_of_credit(error):
        return Reply("stop", reason=f"{reason}. Add credit to the account, or raise its limit.")
    if status == 429:
        return Reply("retry", reason=reason, wait=_retry_after(headers))
    cause = "too_long" if status == 413 else _fault_of_request(error)
    if cause and status in (400, 403, 413, 422):
        return Reply("rejected", reason=f"rejected: {reason}.", cause=cause)
    name = provider.key_name
    key = f"Check the key in ${name}." if name else "It wants a key: name one in `api_key_env`."
    advice = {401: key, 403: "Check what the key may use."}
    return Reply("stop", reason=f"{reason}. {advice.get(status, 'Check the [models] table and its address.')}")


def read_error_in_200(provider: "HttpProvider", payload: Any, headers: Json) -> Reply | None:
    """The meaning of an error that the API sent with status 200; None if the payload holds none."""
    if not isinstance(payload, dict):
        return None
    choices = payload.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    error = api_error(payload) or api_error(choice)
    if not (error or payload.get("status") == "failed" or choice.get("finish_reason") == "error"):
        return None
    error = error or {"message": "the generation failed"}
    reason = f"HTTP 200 with an error: {error_message(error)}"
    if cause := _fault_of_request(error):
        return Reply("unusable", reason=f"rejected: {reason}.", cause=cause)
    # OpenRouter gives the status that it would have sent as the error's code.
    if error.get("code") in (401, 402, 404):
        return read_error(provider, error["code"], {"error": error}, headers)
    return Reply("failed", reason=reason, wait=_retry_after(headers))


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


def is_out_of_credit(error: Json) -> bool:
    return bool(_NO_CREDIT.search(canonical(error).replace(error_message(error), "") + _credit_words(error)))


def _fault_of_request(error: Json) -> Cause | None:
    """Why this one request will never do, if the error says so."""
    if _POLICY.search(canonical(error)):
        return "refused"
    return "too_long" if _TOO_LONG.search(canonical(error)) else None


def _credit_words(error: Json) -> str:
    """The message, if it may name a spend limit, as Anthropic's does. A rate limit's may merely link to billing."""
    return error_message(error) if error.get("type") == "invalid_request_error" else ""


def _retry_after(headers: Json) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
