"""The archive's files: one JSON record per line, in a global file and in one per target."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_origin

from keepgain.encoding import decode, verbatim
from keepgain.errors import InputError
from keepgain.store.files import Json, canonical
from keepgain.store.layout import StateFolder
from keepgain.study.place import Place, expand_home

SCHEMA_VERSION = "1"
MAX_BYTES = 100_000_000
CONFIDENCES = ("low", "medium", "high")


@dataclass(frozen=True, kw_only=True)
class ArchiveRecord:
    """What one run learned."""

    schema_version: str = SCHEMA_VERSION
    record_id: str
    created_at: str = ""
    source_run: str = ""
    target_slug: str
    target_type: str
    domain_tags: list[str] = field(default_factory=list)
    artifact_paths: list[str] = field(default_factory=list)
    problem_summary: str = ""
    patch_summary: str
    patch_kind: str = "other"
    failure_mode_tags: list[str] = field(default_factory=list)
    preconditions: list[str] = field(default_factory=list)
    do_not_apply_when: list[str] = field(default_factory=list)
    evaluator_type: str = ""
    benchmark_fingerprint: str = ""
    must_have_status_before: dict[str, Any] = field(default_factory=dict)
    must_have_status_after: dict[str, Any] = field(default_factory=dict)
    metrics_before: dict[str, Any] = field(default_factory=dict)
    metrics_after: dict[str, Any] = field(default_factory=dict)
    improvement_delta: dict[str, Any] = field(default_factory=dict)
    keep_reason: str = ""
    confidence: str = "low"
    generalization_note: str = ""
    near_misses: list[str] = field(default_factory=list)
    """Hypotheses that were ahead, by too little to be kept."""

    @property
    def created(self) -> datetime:
        """When it was made. A time that cannot be read counts as long ago."""
        try:
            moment = datetime.fromisoformat(self.created_at.strip())
        except ValueError:
            moment = datetime(1970, 1, 1)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def mentions(self, words: Iterable[str]) -> bool:
        values = (value if isinstance(value, list) else [value] for value in vars(self).values())
        text = " ".join(part for value in values for part in value if isinstance(part, str)).casefold()
        return all(word in text for word in " ".join(words).casefold().split())


@dataclass(frozen=True)
class Records:
    """The records of one file, oldest first, and a sentence for each line that is not one."""

    records: list[ArchiveRecord]
    damaged: list[str]


def archive_folder(place: Place, path: str | None) -> Path:
    """The archive's folder. A scheduled study's is in its committed state, as nothing else outlasts a runner."""
    if path:
        return place.folder / expand_home(path)
    return (place.state_path if place.scheduled else place.private_path.parent) / "autoresearch_archive"


def global_file(folder: Path) -> Path:
    return folder / "success_patterns.jsonl"


def target_file(folder: Path, target: str) -> Path:
    return folder / "by_target" / f"{slug(target)}.jsonl"


def suspicious_file(folder: Path) -> Path:
    """Ids of records whose reuse raised a score and broke a Must-Have, one per line."""
    return folder / "suspicious.txt"


def lookup_file(state: StateFolder, run: str) -> Path:
    return state.log(run, 0).with_name("archive_lookup.json")


def export_file(state: StateFolder, run: str) -> Path:
    return state.log(run, 0).with_name("archive_export.json")


def slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")[:60] or "target"


def read(path: Path) -> Records:
    """A file's records. A damaged line is skipped, and reported."""
    shelf = Records([], [])
    for number, line in enumerate(lines(path), 1):
        try:
            if line:
                shelf.records.append(_parse(line))
        except ValueError as error:
            shelf.damaged.append(f"{path}, line {number}, was skipped: {error}. Mend or delete that line.")
    return shelf


def read_all(folder: Path) -> Records:
    """Every record once. One whose line is damaged in one file is still found in the other."""
    shelves = [read(path) for path in (*sorted(folder.glob("by_target/*.jsonl")), global_file(folder))]
    found = {record.record_id: record for shelf in shelves for record in shelf.records}
    damaged = [problem for shelf in shelves for problem in shelf.damaged]
    return Records(sorted(found.values(), key=lambda record: record.created), damaged)


def lines(path: Path) -> list[str]:
    if not path.exists():
        return []
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes, which is the limit. Delete its oldest lines.")
    found = re.split(r"\r*\n|\r", verbatim(path.read_bytes()).text)
    return [_readable(line).strip().strip("\ufeff\x1a") for line in found]


def _readable(line: str) -> str:
    """Decode one line by itself, since runs append UTF-8 to a file that an editor may have saved otherwise."""
    return decode(line.encode(errors="surrogateescape")).text if re.search("[\udc80-\udcff]", line) else line


def add(path: Path, record: ArchiveRecord) -> None:
    """Append the record, unless the file has it already."""
    if all(known.record_id != record.record_id for known in read(path).records):
        append_line(path, canonical(asdict(record)))


def append_line(path: Path, line: str) -> None:
    """Append a line in one write, so runs that share the file need no lock. A torn last line is closed first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = verbatim(path.read_bytes() if path.exists() else b"")
    start = "\n" if file.text and not file.text.endswith("\n") else ""
    with path.open("ab", buffering=0) as handle:
        handle.write(f"{start}{line}\n".encode(file.encoding))
        os.fsync(handle.fileno())


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


def _parse(line: str) -> ArchiveRecord:
    try:
        value = json.loads(line, parse_constant=_refuse_constant)
        canonical(value)  # 1e999 parses, and cannot be written again.
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    if str(version := value.get("schema_version")) != SCHEMA_VERSION:
        raise ValueError(f"its schema_version is {str(version)[:20]}, and this keepgain reads {SCHEMA_VERSION}")
    known: Json = {}
    for each in fields(ArchiveRecord)[1:]:
        if (item := value.get(each.name)) is None:
            continue
        kind: Any = get_origin(each.type) or each.type
        if not isinstance(item, kind) or (kind is list and not all(isinstance(part, str) for part in item)):
            wanted = {str: "a string", list: "a list of strings", dict: "an object"}[kind]
            raise ValueError(f"`{each.name}` is not {wanted}")
        known[each.name] = item
    for name in ("record_id", "target_slug", "target_type", "patch_summary"):
        if not known.get(name):
            raise ValueError(f"it has no `{name}`")
    known["confidence"] = known.get("confidence", "low").strip(" .").lower()
    if known["confidence"] not in CONFIDENCES:
        raise ValueError("`confidence` is not high, medium or low")
    return ArchiveRecord(**known)
