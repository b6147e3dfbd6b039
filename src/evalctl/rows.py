"""What an observation and a journal may hold. Every check raises ValueError."""

from __future__ import annotations

import json
import re
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Row = dict[str, Any]

MAX_BYTES = 65_536
SLOTS = 20
OUTCOMES = ("completed", "failed", "abandoned")
COUNTS = ("defects_caught_before_terminal", "added_user_interventions", "interaction_seconds")
BLOCKED = "normal_work_blocked"

_VERSION = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,127}"
_TIME = r"(\d{4})-(\d\d)-(\d\d)T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{0,8}[1-9])?Z"


def decode(data: bytes) -> Row:
    _require(len(data) <= MAX_BYTES, f"it is over {MAX_BYTES} bytes")
    try:
        value = json.loads(data.decode("utf-8"), object_pairs_hook=_unique, parse_int=_count)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def encode(row: Row) -> bytes:
    return json.dumps(row, separators=(",", ":")).encode()


def observation(value: Row, modules: tuple[str, ...]) -> Row:
    """The checked observation, with its keys in the journal's order."""
    checked = _ordered(value, ("outcome", "rework_required", *modules))
    _require(checked.get("outcome") in OUTCOMES, f"`outcome` must be one of {', '.join(OUTCOMES)}")
    _require(isinstance(checked.get("rework_required", False), bool), "`rework_required` must be true or false")
    return checked | {name: _module(name, checked.get(name)) for name in modules}


def row(schema: str, slot: int, recorded_at: str, observed: Row) -> Row:
    return {"schema_version": schema, "slot": slot, "recorded_at": recorded_at} | observed


def journal(data: bytes, schema: str, modules: tuple[str, ...]) -> list[Row]:
    """Every row. Each line must be, byte for byte, what the recorder would have written in its slot."""
    *lines, rest = data.split(b"\n")
    _require(len(data) <= MAX_BYTES and len(lines) <= SLOTS, "it is too long")
    _require(not rest, "its last line is unfinished")
    rows = []
    for slot, line in enumerate(lines, 1):
        try:
            value = decode(line)
            value.pop("schema_version", None)
            value.pop("slot", None)
            rows.append(row(schema, slot, _moment(value.pop("recorded_at", None)), observation(value, modules)))
            _require(encode(rows[-1]) == line, f"it is not slot {slot} of {schema}, as the recorder writes it")
        except ValueError as error:
            raise ValueError(f"line {slot}: {error}") from None
    return rows


def now() -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{nanoseconds:09}".rstrip("0").rstrip(".") + "Z"


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _unique(pairs: list[tuple[str, Any]]) -> Row:
    value = dict(pairs)
    _require(len(value) == len(pairs), "a key appears twice")
    return value


def _count(digits: str) -> int:
    _require(len(digits) < 20 and not digits.startswith("-") and int(digits) < 2**63, "a count is out of range")
    return int(digits)


def _ordered(value: Row, keys: tuple[str, ...]) -> Row:
    _require(value.keys() <= set(keys), f"the only keys allowed here are {', '.join(keys)}")
    return {key: value[key] for key in keys if key in value}


def _module(name: str, value: object) -> Row:
    if not isinstance(value, dict):
        raise ValueError(f"`{name}` must be an object")
    module = _ordered(value, ("used", "version", *COUNTS, BLOCKED))
    version = module.get("version", "")
    _require(isinstance(module.get("used"), bool), f"`{name}.used` must be true or false")
    _require(
        version is None or (isinstance(version, str) and re.fullmatch(_VERSION, version)),
        f"`{name}.version` must be null or a version",
    )
    _require(module["used"] or (version is None and len(module) == 2), f"an unused `{name}` has no version or effects")
    _require(all(type(module.get(key, 0)) is int for key in COUNTS), "a count must be a whole number")
    _require(isinstance(module.get(BLOCKED, False), bool), f"`{name}.{BLOCKED}` must be true or false")
    return module


def _moment(value: object) -> str:
    match = re.fullmatch(_TIME, value, re.ASCII) if isinstance(value, str) else None
    if match:
        year, month, day = map(int, match.groups())
        february = 29 if year % 4 == 0 and (year % 100 or year % 400 == 0) else 28
        if 1 <= month <= 12 and 1 <= day <= (february if month == 2 else 30 if month in (4, 6, 9, 11) else 31):
            return match[0]
    raise ValueError("`recorded_at` is not a UTC time")
