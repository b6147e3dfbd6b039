"""A kit folder's config.json, and the study that it stands for."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from keepgain.errors import InputError
from keepgain.study.base import Table
from keepgain.study.measure import MeasureTable
from keepgain.study.place import KIT_FILES, read_object

CONFIG, CASES, SKILL = KIT_FILES
MODEL = "kit"


def _filled_in(value: str) -> str:
    if not value.strip() or "<" in value:
        raise ValueError("must be filled in, and hold no <placeholder>")
    return value


def _distinct(labels: list[str]) -> list[str]:
    if len(set(labels)) < len(labels):
        raise ValueError("must name each label once")
    return labels


FilledIn = Annotated[str, AfterValidator(_filled_in)]


class KitRecord(Table):
    """A record of the kit's: its keys are in camel case, and it may have others."""

    model_config = ConfigDict(extra="ignore", alias_generator=to_camel)


class KitConfig(KitRecord):
    model: FilledIn
    resolved_model: FilledIn
    labels: Annotated[list[FilledIn], Field(min_length=2, max_length=12), AfterValidator(_distinct)]
    repeats: int = Field(ge=2, le=5)
    max_calls: int = Field(ge=1, le=1000)
    max_output_tokens: int = Field(ge=1, le=2048)
    max_input_chars: int = Field(ge=1, le=20_000)
    min_development: int = Field(ge=1, le=500)
    min_heldout: int = Field(ge=1, le=500)
    approved_by: FilledIn
    approved_at_utc: FilledIn
    data_permission: FilledIn
    concurrency: int = Field(24, ge=1, le=256)


class KitTable(MeasureTable):
    """What a kit folder stands for. It is not written by hand."""

    kind = "kit"
    other_files = "none"

    kit: str
    """The kit's cases."""

    def needs_sandbox(self) -> bool:
        return False

    def roles(self) -> dict[str, str]:
        return {"target": MODEL}

    def harness(self) -> str:
        return "cases"


def problems(error: ValidationError) -> str:
    def explain(problem: Any) -> str:
        message = problem["msg"].removeprefix("Value error, ").replace("Field required", "is missing")
        return f"`{problem['loc'][0]}` {re.sub('^(Input|List|String) should', 'must', message)}"

    return "; ".join(dict.fromkeys(map(explain, error.errors())))


def read_config(folder: Path) -> KitConfig:
    try:
        return KitConfig.model_validate(read_object(folder / CONFIG))
    except ValidationError as error:
        raise InputError(f"{folder / CONFIG} needs mending: {problems(error)}.") from None


def kit_study(folder: Path) -> dict[str, Any]:
    config = read_config(folder)
    model = {
        "api": "responses",
        "name": config.model,
        "resolved": config.resolved_model,
        "max_output_tokens": config.max_output_tokens,
        "concurrency": config.concurrency,
        "timeout": 60,
    }
    return {
        "goal": "Revise the instruction so that more inputs get their verified label",
        "editable": [f"/{SKILL}"],
        "measure": {"kit": CASES},
        "proposer": {"kind": "model"},
        "referee": {"simplicity": False},
        "models": {MODEL: model},
        "budget": {"experiments": 1, "calls": config.max_calls},
    }
