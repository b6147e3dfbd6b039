"""The JSON schema of a Pydantic class in the app's source, as the providers' SDKs send it."""

import ast
import datetime
import enum
import typing
from collections.abc import Callable
from typing import Any

import pydantic

from keepgain.prompts.python_names import Scope

_TYPING = ("Literal", "Optional", "Union", "List", "Dict", "Annotated", "Any")
NAMES: dict[str, Any] = {
    **{name: getattr(typing, name) for name in _TYPING},
    "typing": type("typing", (), {name: getattr(typing, name) for name in _TYPING}),
    "Field": pydantic.Field,
    "bool": bool,
    "date": datetime.date,
    "datetime": datetime.datetime,
}
"""What a field's annotation may use, besides the built-in types."""


def declared(scope: Scope, value: Callable[[ast.expr, Scope], Any]) -> Any:
    """A model or enumeration with the fields of this class, and none of its code. None for another class."""
    node = scope.node
    assert isinstance(node, ast.ClassDef) and scope.parent
    bases = [ast.unparse(base).rpartition(".")[2] for base in node.bases]
    if any(base.endswith("Enum") for base in bases):
        members = {ast.unparse(each.targets[0]): each.value for each in node.body if isinstance(each, ast.Assign)}
        made: Any = enum.Enum(node.name, {name: value(each, scope.parent) for name, each in members.items()})  # type: ignore[misc]
        made.__doc__ = ast.get_docstring(node)
        return made
    parents = [declared(found, value) for base in bases if (found := scope.parent.class_named(base)) and found != scope]
    if "BaseModel" not in bases and not any(parents):
        return None
    fields: dict[str, Any] = {
        ast.unparse(each.target): (
            value(each.annotation, scope.parent),
            value(each.value, scope.parent) if each.value else ...,
        )
        for each in node.body
        if isinstance(each, ast.AnnAssign)
    }
    base = next(filter(None, parents), pydantic.BaseModel)
    return pydantic.create_model(node.name, __doc__=ast.get_docstring(node), __base__=base, **fields)


def as_format(model: object) -> dict[str, Any] | None:
    """What a class stands for as `response_format`; None if it is no model."""
    if isinstance(model, type) and issubclass(model, pydantic.BaseModel):
        schema = model.model_json_schema()
        return {"name": model.__name__, "strict": True, "schema": _strict(schema, schema.get("$defs", {}))}
    return None


def _strict(schema: Any, definitions: dict[str, Any]) -> Any:
    """Strict mode wants every object closed, all its fields required, and a reference to stand alone."""
    if isinstance(schema, list):
        return [_strict(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema and len(schema) > 1:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | {k: v for k, v in schema.items() if k != "$ref"}
    strict = {key: _strict(each, definitions) for key, each in schema.items() if (key, each) != ("default", None)}
    if schema.get("type") == "object":
        strict = {"additionalProperties": False} | strict | {"required": list(schema.get("properties", ()))}
    return strict
