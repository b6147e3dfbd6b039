"""What the owner has approved for unattended runs. It is committed beside the study, and checked before each run."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from keepgain.errors import InputError
from keepgain.schedule.cadence import Cadence
from keepgain.store.files import Json, read_json, write_bytes
from keepgain.study.place import Place

FORMAT = 1


@dataclass(frozen=True)
class Approval:
    approved_by: str
    approved_at: str
    repository: str
    terms: Json
    install: str | None = None
    """None when the runs come from a crontab, and there is no workflow."""
    cadences: list[Cadence] = field(default_factory=list)

    @property
    def crontab(self) -> bool:
        return self.install is None

    @property
    def cadence(self) -> Cadence | None:
        """The one in force."""
        return next((cadence for cadence in self.cadences if cadence.until is None), None)

    def write(self, place: Place) -> None:
        text = json.dumps({"version": FORMAT} | asdict(self), indent=2)
        write_bytes(approval_path(place), f"{text}\n".encode())


def approval_path(place: Place) -> Path:
    return place.folder / f"keepgain-schedule{place.suffix}.json"


def read_approval(place: Place) -> Approval | None:
    if not (path := approval_path(place)).exists():
        return None
    record = read_json(path)
    if record.pop("version", None) != FORMAT:
        raise InputError(f"{path} is not an approval of format {FORMAT}. Upgrade keepgain, or restore it from git.")
    try:
        return TypeAdapter(Approval).validate_python(record)
    except ValidationError:
        raise InputError(f"{path} is damaged. Restore it from git, or delete it and run `keepgain schedule`.") from None


def require_approval(place: Place) -> Approval:
    approval = read_approval(place)
    if approval is None or not place.scheduled:
        raise InputError("This study is not approved for unattended runs. Run `keepgain schedule` first.")
    return approval
