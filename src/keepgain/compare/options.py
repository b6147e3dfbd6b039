"""What the owner asks for: a study file, flags that change it, or flags in place of one."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from keepgain.errors import InputError
from keepgain.measures.command.others import better_way
from keepgain.store.files import Json
from keepgain.study.command import ALL
from keepgain.study.load import validate
from keepgain.study.place import STUDY_FILE, Place, find_place
from keepgain.study.schema import Study

_READINGS = ("metric", "regex", "json")
_OF_A_RUN = ("referee", "proposer", "official", "schedule", "brief")
"""Tables that only a search uses."""


@dataclass(frozen=True)
class Options:
    study: Path | None = None
    keys: Json = field(default_factory=dict)
    """Values for the study, by dotted key. With `measure.command` and no `study`, they are the whole study."""
    count: int | None = None
    """How many measurements of each version, or how many cases."""
    again: bool = False
    """Pay anew for a comparison that has been made."""
    confirm: Callable[[str], None] = lambda question: None
    """Raises unless the owner says yes."""
    tell: Callable[[str], None] = lambda line: None
    progress: Callable[[int, int], None] = lambda done, total: None

    @property
    def has_study(self) -> bool:
        return self.study is not None or "measure.command" not in self.keys


def parse_keys(assignments: Sequence[str]) -> Json:
    """Read `key=value` words. A value is TOML, or else plain text."""
    keys = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set takes a key and its value, as sandbox.network=true, not {assignment!r}.")
        try:
            is_variable = key.startswith("env.") and not value.startswith(("'", '"'))
            keys[key] = value if is_variable else tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            keys[key] = value
    return keys


def place_of(options: Options) -> Place:
    if not options.has_study:
        return Place(Path.cwd().resolve() / STUDY_FILE)
    try:
        return find_place(options.study)
    except InputError as error:
        if options.study or not str(error).startswith("There is no"):
            raise
        raise InputError(
            f"There is no {STUDY_FILE} here. Say what to measure, as in --command 'python bench.py' --metric ms; or "
            "for prompts and models, write a study with `keepgain init`."
        ) from None


def study_of(place: Place, options: Options) -> Study:
    """The study with the owner's flags, and without what belongs to a run."""
    data: Json = place.read_study() if options.has_study else {"editable": ["*.py"]}
    data = {key: value for key, value in data.items() if key not in _OF_A_RUN}
    if any(f"measure.{key}" in options.keys for key in _READINGS) and isinstance(data.get("measure"), dict):
        if "command" in data["measure"] and "cases" not in data["measure"]:  # another number, read and ranked anew
            stale = (*_READINGS, "direction", "unit", "min_gain")
            data["measure"] = {key: value for key, value in data["measure"].items() if key not in stale}
            _guess_direction(data, options.keys)
    elif not options.has_study:
        _guess_direction(data, options.keys)
    for key, value in options.keys.items():
        adds = key in ("include", "link") and isinstance(value, list) and isinstance(data.get(key), list)
        _assign(data, key, data[key] + value if adds else value)
    study = validate(data, str(place.file) if options.has_study else "The study that your flags describe")

    # A `confirm_command` runs on inputs that are held out, and a search's limits of time are not a comparison's.
    unseen = {"confirm_command": None}
    changes = {
        "measure": study.measure.model_copy(update=unseen if hasattr(study.measure, "confirm_command") else {}),
        "checks": [check.model_copy(update=unseen) for check in study.checks],
        "referee": study.referee.model_copy(update={"rule": "single"}),  # it measures A once, to size the comparison
        "budget": study.budget.model_copy(update={"minutes": None, "deadline": None, "approve_paid": True}),
        "parallel": study.parallel.model_copy(update={"workers": 1, "ray": None}),
    }
    return study.model_copy(update=changes)


def _guess_direction(data: Json, keys: Json) -> None:
    """Set the direction where the metric's name leaves no doubt."""
    if "measure.direction" in keys or not any(f"measure.{key}" in keys for key in _READINGS):
        return
    metric = keys.get("measure.metric", "")
    names = [str(name) for name in metric] if isinstance(metric, list) else [str(metric)]
    ways = {"lower" if name == ALL else better_way(name, "") for name in names}
    if len(ways) != 1 or None in ways:
        raise InputError("Say which way is better, with --direction lower or --direction higher.")
    _assign(data, "measure.direction", ways.pop())


def _assign(data: Json, key: str, value: object) -> None:
    *tables, name = key.split(".")
    for table in tables:
        data = data.setdefault(table, {})
        if not isinstance(data, dict):
            raise InputError(f"`{key}` cannot be set, since `{table}` is no table. Set `{table}` as a whole.")
    data[name] = value
