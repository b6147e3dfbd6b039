"""Validating a study, with errors that name the key and the remedy."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from keepgain.errors import InputError
from keepgain.study.place import Place
from keepgain.study.schema import Study

_WANTED = {
    "string_type": "text in quotes",
    "int_type": "a whole number without quotes",
    "float_type": "a number without quotes",
    "bool_type": "true or false, without quotes",
    "list_type": "a list in square brackets",
    "dict_type": "a table",
    "model_type": "a table",
    "model_attributes_type": "a table",
}


def load_study(place: Place) -> Study:
    return validate(place.read_study(), str(place.file))


def validate(data: object, source: str) -> Study:
    try:
        return Study.model_validate(data)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(dict(problem)) for problem in error.errors())
        if isinstance(data, dict) and isinstance(data.get("proposer"), dict):  # one table, which is read as a list
            problems = dict.fromkeys(line.replace("`proposer[1]", "`proposer") for line in problems)
        raise InputError(f"{source} needs mending:\n" + "\n".join(f"  {line}" for line in problems)) from None


def tables(annotation: Any) -> Iterator[type[BaseModel]]:
    """The tables that a field of this type can hold."""
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from tables(argument)


def _fields(table: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in table.model_fields.items()}


def locate(location: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """The key as the owner wrote it, and the keys that its table takes."""
    path, known, candidates = "", [], [Study]
    for position, part in enumerate(location):
        if isinstance(part, int):
            path += f"[{part + 1}]"
        elif len(candidates) > 1:  # the part is the tag of a union
            candidates = [table for table in candidates if _tagged(table, part)][:1] or candidates[:1]
        elif candidates:
            fields = _fields(candidates[0])
            path += f".{part}"
            if part in fields or position == len(location) - 1:
                known, candidates = list(fields), list(tables(fields.get(part)))  # type: ignore[arg-type]
        else:
            path += f".{part}"
    return path.lstrip("."), known


def _tagged(table: type[BaseModel], tag: str) -> bool:
    fields = _fields(table)
    return tag in get_args(fields["kind"]) if "kind" in fields else tag in fields


def _explain(problem: Mapping[str, Any]) -> str:
    key, known = locate(problem["loc"])
    kind, given = problem["type"], repr(problem["input"])[:80]
    if kind == "extra_forbidden":
        return f"`{key}` is not a known key. {_instead(problem['loc'][-1], known)}"
    if kind == "missing":
        return f"`{key}` is missing. Add it."
    if kind == "union_tag_not_found":
        return f'`{key}.kind` is missing. Add kind = "command", "search", "model", "text", "examples" or "agent".'
    if kind == "union_tag_invalid":
        return f"`{key}.kind` is {problem['ctx']['tag']!r}. Use one of {problem['ctx']['expected_tags']}."
    if kind == "too_short":
        return f"`{key}` is empty. Give it at least one entry."
    if kind in _WANTED:
        return f"`{key}` is {given}. It must be {_WANTED[kind]}."
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must").rstrip(".")
    if isinstance(problem["input"], dict):
        return f"`{key}` {message}." if key else f"{message}."
    return f"`{key}` {message}; it is {given}."


def _instead(name: str, known: list[str]) -> str:
    homes = [key for key, kind in _fields(Study).items() if any(name in _fields(table) for table in tables(kind))]
    if close := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7):
        return f"Did you mean `{close[0]}`?"
    if name in Study.model_fields:
        return "It belongs at the top of the file, above the first table."
    if homes:
        return f"Remove it, or move it to the kind of [{homes[0]}] that takes it."
    return f"Remove it, or use one of: {', '.join(known)}."
