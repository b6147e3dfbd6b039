"""Canonical JSON, hashes, and writes that a kill cannot tear."""

import hashlib
import json
import os
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from keepgain.errors import InputError

Json = dict[str, Any]


def canonical(value: object) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    # A lone surrogate, from a file name or a model, has no UTF-8 form; its JSON escape does.
    return text.encode("utf-8", "backslashreplace").decode()


def at(value: Any, *keys: str) -> Any:
    """The value under these nested keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def amount(value: Any) -> float | None:
    """A JSON value as a count, a price or a time; None if it cannot be one."""
    return float(value) if type(value) in (int, float) and 0 <= value < 2**40 else None


def sha256(data: bytes | str) -> str:
    return hashlib.sha256(data.encode("utf-8", "backslashreplace") if isinstance(data, str) else data).hexdigest()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_bytes(path: Path, data: bytes, *, mode: int | None = None) -> None:
    """Replace `path` in one step, and flush it to disk."""
    folder = path.parent
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as handle:
            handle.write(data)
            handle.flush()
            if mode is not None:
                temporary.chmod(mode)
            os.fsync(handle.fileno())
        os.replace(temporary, path)  # noqa: PTH105 - `Path.replace` parses a new path, for every receipt
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    sync_folder(folder)


def write_json(path: Path, value: object) -> str:
    """Write one canonical line, and return the file's hash."""
    data = (canonical(value) + "\n").encode()
    write_bytes(path, data)
    return sha256(data)


def read_json(path: Path) -> Json:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from git or a backup.") from None
    if not isinstance(value, dict):
        raise InputError(f"{path} should hold one JSON object. Restore it from git or a backup.")
    return value
