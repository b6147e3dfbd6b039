"""The local check of an answer: servers do not all enforce the schema that they are given."""

import json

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


def parse_answer(text: str, schema: Json) -> Json:
    """Checks types, enums, properties and items: the part of JSON Schema that every provider takes."""
    try:
        value = json.loads(text, object_pairs_hook=_unique)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        raise OffSchema("it is not JSON") from None
    value = _conform(value, schema, "the answer")
    if not isinstance(value, dict):
        raise OffSchema("it is not a JSON object")
    return value


def _unique(pairs: list[tuple[str, object]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise OffSchema("it gives a field twice")
    return found


def _conform(value: object, schema: Json, where: str) -> object:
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
        return [_conform(item, schema.get("items", {}), f"an item of {where}") for item in value]
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        if missing := [name for name in schema.get("required", ()) if name not in value]:
            raise OffSchema(f"{where} has no `{missing[0]}`")
        if schema.get("additionalProperties") is False and value.keys() - properties.keys():
            raise OffSchema(f"{where} has a field that was not asked for")
        return {name: _conform(item, properties.get(name, {}), f"`{name}`") for name, item in value.items()}
    return value
