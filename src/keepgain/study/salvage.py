"""The sound part of a study file that has mistakes, so that `check` can go on to find the others."""

import copy
import difflib
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from keepgain.study.load import locate
from keepgain.study.schema import Study, measure_kind

_ROUNDS = 20
_GUARDING = ("usd", "sandbox", "hidden")
"""Without these a command could cost money, or reach more than its owner means it to."""


def salvage(data: dict[str, Any]) -> Study | None:
    """The study with each misspelt key put right and each bad value left out. None if it must not or cannot be run."""
    data = copy.deepcopy(data)
    for _ in range(_ROUNDS):
        measure = data.get("measure")
        if isinstance(measure, dict) and measure_kind(measure) == "command":
            measure.setdefault("direction", "lower")
        try:
            return Study.model_validate(data)
        except ValidationError as error:
            if not _mend(data, error.errors()[0]):
                return None
    return None


def _mend(data: dict[str, Any], problem: Mapping[str, Any]) -> bool:
    steps: list[tuple[Any, int | str]] = []
    value: Any = data
    for index, part in enumerate(problem["loc"]):
        is_tag = index == 1 and problem["loc"][0] == "measure"
        is_tag |= isinstance(value, dict) and index == 2 and value.get("kind") == part
        if not is_tag and (part in value if isinstance(value, dict) else isinstance(value, list) and type(part) is int):
            steps.append((value, part))
            value = value[part]
    if not steps or any(difflib.get_close_matches(str(key).lower(), _GUARDING, cutoff=0.8) for _, key in steps):
        return False
    table, key = steps[-1]
    if key == "cost":  # perhaps a price, under the wrong key
        return False
    del table[key]
    if problem["type"] == "extra_forbidden":
        if re.search(r"(?i)usd|price|dollar", str(key)):
            return False
        for meant in difflib.get_close_matches(str(key).lower(), locate(problem["loc"])[1], n=1, cutoff=0.7):
            table.setdefault(meant, value)
    return True
