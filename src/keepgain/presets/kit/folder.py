"""A kit's files, validated, and the hashes that bind a run to them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from keepgain.cases.exposure import MARK_FIELDS
from keepgain.encoding import decode
from keepgain.errors import InputError
from keepgain.store.files import Json, canonical, sha256
from keepgain.store.receipts import RUNNER_SHA256
from keepgain.study.kit import CASES, CONFIG, SKILL, FilledIn, KitConfig, KitRecord, problems, read_config

SPLITS = ("development", "heldout")
WORKFLOW = ".github/workflows/autoresearch.yml"
MAX_BYTES = 64_000_000
_SHOWN = 10


class KitCase(KitRecord):
    id: str = Field(pattern=r"^[A-Za-z0-9_-]{1,80}$")
    split: Literal["development", "heldout"]
    group: str = Field(min_length=1)
    source_id: FilledIn
    source_revision: FilledIn
    input: str = Field(min_length=1)
    input_sha256: str
    truth_file: str
    truth_sha256: str
    expected: str
    source_permission_receipt: FilledIn

    @property
    def provenance(self) -> Json:
        kept = {"split", "source_id", "group", "source_revision", "input_sha256", "truth_sha256"}
        return {"caseId": self.id} | self.model_dump(include=kept)


@dataclass(frozen=True)
class Kit:
    folder: Path
    config: KitConfig
    cases: list[KitCase]
    baseline: str
    binding: Json

    def split(self, name: str) -> list[KitCase]:
        return [case for case in self.cases if case.split == name]


def open_kit(folder: Path) -> Kit:
    config = read_config(folder)
    data = _read(folder / CASES)
    rows = _rows(folder / CASES, data)
    calls = 1 + 2 * config.repeats * len(rows)
    if calls > config.max_calls:
        raise InputError(
            f"{len(rows)} cases take {calls} calls (1 + 2 x {config.repeats} repeats x {len(rows)}), and `maxCalls` "
            f"in {CONFIG} allows {config.max_calls}. Raise it, to 1000 at most, or use fewer cases."
        )
    cases = _cases(folder, config, rows)
    _check_splits(config, cases)
    baseline = _baseline(folder / SKILL, config)
    held = [row for row in rows.values() if row["split"] == "heldout"]
    binding = _provenance(cases) | {
        "configSha256": sha256(_read(folder / CONFIG)),
        "casesSha256": sha256(data),
        "heldoutSha256": sha256(canonical(held)),
        "baselineSha256": sha256(baseline),
        "workflowSha256": sha256(_read(folder / WORKFLOW)) if (folder / WORKFLOW).exists() else None,
        "runnerSha256": RUNNER_SHA256,
        "schemaVersion": "strict-skill-and-label-v2",
        "graderVersion": "exact-label-v2",
        "configuredModel": config.model,
        "expectedResolvedModel": config.resolved_model,
        "toolsEnabled": False,
        "worstCaseCalls": calls,
    }
    return Kit(folder, config, cases, baseline, binding)


def _read(file: Path) -> bytes:
    if not file.is_file():
        raise InputError(f"{file} is missing. Create it, or restore it from git.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES:,} bytes, which is the limit. Is it the right file?")
    return file.read_bytes()


def _rows(file: Path, data: bytes) -> dict[int, Json]:
    """By line number."""
    rows = {}
    for number, line in enumerate(re.split(r"\r*\n|\r", decode(data).text), 1):
        if not line.strip():
            continue
        try:
            rows[number] = json.loads(canonical(json.loads(line)))
        except (ValueError, RecursionError):
            rows[number] = None
        if not isinstance(rows[number], dict):
            raise InputError(f"{file}, line {number}, is not a JSON object. Write one case on each line.")
    return rows


def _cases(folder: Path, config: KitConfig, rows: dict[int, Json]) -> list[KitCase]:
    cases: dict[str, KitCase] = {}
    faults = []
    for number, row in rows.items():
        try:
            case = KitCase.model_validate(row)
            fault = "`id` is that of an earlier case" if case.id in cases else _fault(folder, config, case)
            cases[case.id] = case
        except ValidationError as error:
            fault = problems(error)
        if fault:
            faults.append(f"  line {number}: {fault}.")
    if faults:
        more = [f"  and {len(faults) - _SHOWN} more lines."] if len(faults) > _SHOWN else []
        raise InputError("\n".join([f"{folder / CASES} needs mending:", *faults[:_SHOWN], *more]))
    return list(cases.values())


def _fault(folder: Path, config: KitConfig, case: KitCase) -> str | None:
    if len(case.input) > config.max_input_chars:
        return f"`input` has {len(case.input)} characters, and `maxInputChars` allows {config.max_input_chars}"
    if case.expected not in config.labels:
        return f"`expected` is {case.expected!r}, which is not one of the `labels` in {CONFIG}"
    if case.input_sha256 != sha256(case.input):
        return f"`inputSha256` is not the hash of `input`, which is {sha256(case.input)}"
    if case.truth_file != f"truth/{case.id}.txt":
        return f'`truthFile` must be "truth/{case.id}.txt"'
    truth = folder / case.truth_file
    if truth.is_symlink() or not truth.is_file():
        return f"{case.truth_file} is missing, or is a link"
    data = _read(truth)
    if (label := decode(data).text.strip()) != case.expected:
        return f"{case.truth_file} says {label[:80]!r}, and `expected` says {case.expected!r}"
    if case.truth_sha256 != sha256(data):
        return f"`truthSha256` is not the hash of {case.truth_file}, which is {sha256(data)} (line ends count)"
    return None


def _check_splits(config: KitConfig, cases: list[KitCase]) -> None:
    development, held = ([case.provenance for case in cases if case.split == split] for split in SPLITS)
    for mark in MARK_FIELDS:
        seen = {row[mark]: row["caseId"] for row in development}
        if twin := next((row for row in held if row[mark] in seen), None):
            raise InputError(
                f"Development case {seen[twin[mark]]} and held-out case {twin['caseId']} have the same `{mark}`. "
                f"In {CASES}, put them in one split."
            )
    for split, rows, least in zip(
        SPLITS, (development, held), (config.min_development, config.min_heldout), strict=True
    ):
        if len(rows) < least:
            raise InputError(
                f"{CASES} has {len(rows)} {split} cases, and `min{split.title()}` in {CONFIG} asks for {least}. "
                f"Add {least - len(rows)} more."
            )


def _baseline(file: Path, config: KitConfig) -> str:
    try:
        text = _read(file).decode()
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8, and its exact bytes are what is approved. Save it as UTF-8.") from None
    if not text.strip() or len(text) > config.max_input_chars:
        raise InputError(
            f"{file} must hold the approved instruction, in 1 to {config.max_input_chars} characters "
            f"(`maxInputChars`); it has {len(text.strip() and text)}."
        )
    return text


def _provenance(cases: list[KitCase]) -> Json:
    rows = [case.provenance for case in cases]
    held = [{name: row[name] for name in row if name != "split"} for row in rows if row["split"] == "heldout"]
    fields: Json = {"allProvenance": rows, "heldoutProvenance": held}
    for mark, name in MARK_FIELDS.items():
        fields[f"all{name}"] = sorted({row[mark] for row in rows})
        fields[f"heldout{name}"] = sorted({row[mark] for row in held})
    return fields
