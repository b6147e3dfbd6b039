"""Finds and checks the object in an answer: servers do not all enforce the schema that they are given."""

import json
import re
from contextlib import suppress
from itertools import islice

from keepgain.store.files import Json

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


class OffSchema(Exception):
    pass


def parse_answer(text: str, schema: Json, *, lenient: bool = False) -> Json:
    """Checks types, enums, properties and items: the part of JSON Schema that every provider takes.

    `lenient` drops the fields that were not asked for, and allows a line break within a string.
    """
    try:
        value = json.loads(text, object_pairs_hook=_unique, strict=not lenient)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        raise OffSchema("it is not JSON") from None
    value = _conform(value, schema, "the answer", lenient)
    if not isinstance(value, dict):
        raise OffSchema("it is not a JSON object")
    return value


def find_answer(text: str, schema: Json) -> Json:
    """The answer of a model that was not held to the schema: the last object in its text that fits, or a bare label."""
    problem = OffSchema("it is not JSON")
    for candidate in [text, *(text[start:end] for start, end in reversed(json_spans(text)))]:
        try:
            return parse_answer(candidate, schema, lenient=True)
        except OffSchema as error:
            problem = error
    fields = schema.get("properties", {})
    if len(fields) == 1 and "enum" in next(iter(fields.values())):
        for label in (text.strip(), text.strip(" \t\r\n\"'`*.")):
            with suppress(OffSchema):
                return parse_answer(json.dumps(dict.fromkeys(fields, label)), schema)
    raise problem


def json_spans(text: str) -> list[tuple[int, int]]:
    """Where the outermost JSON objects in a text begin and end."""
    spans, end = [], 0
    for opening in islice(re.finditer(r'\{\s*"', text), 200):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())[1]
                spans.append((opening.start(), end))
    return spans


def _unique(pairs: list[tuple[str, object]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise OffSchema("it gives a field twice")
    return found


def _conform(value: object, schema: Json, where: str, lenient: bool) -> object:
    names = schema.get("type", list(_TYPES))
    names = [names] if isinstance(names, str) else names
    if not any(type(value) in _TYPES[name] for name in names):
        raise OffSchema(f"{where} is not of type {' or '.join(names)}")
    if "enum" in schema and value not in schema["enum"]:
        # Anthropic's models may change an enum value's capitals.
        alike = [choice for choice in schema["enum"] if str(choice).casefold() == str(value).casefold()]
        if len(alike) != 1:
            raise OffSchema(f"{where} is not one of the allowed values")
        return alike[0]
    if isinstance(value, list):
        return [_conform(item, schema.get("items", {}), f"an item of {where}", lenient) for item in value]
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        if missing := [name for name in schema.get("required", ()) if name not in value]:
            raise OffSchema(f"{where} has no `{missing[0]}`")
        if schema.get("additionalProperties") is False and value.keys() - properties.keys():
            if not lenient:
                raise OffSchema(f"{where} has a field that was not asked for")
            value = {name: item for name, item in value.items() if name in properties}
        return {name: _conform(item, properties.get(name, {}), f"`{name}`", lenient) for name, item in value.items()}
    return value
