"""Works out what an expression of the app gives for one case, without running the app.

A name stands for a column of the case, for the expression that the file assigns to it, or for one of a few functions
on text. Nothing is imported, and no other function is called.
"""

import ast
import inspect
import json
import string
import textwrap
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Protocol

from keepgain.prompts import python_models
from keepgain.prompts.python_names import Function, Scope
from keepgain.prompts.row import Row, Unfilled


class _Template(string.Template):
    """Stands for the standard library's class of that name, and for Jinja's."""

    def render(self, *mappings: Any, **values: Any) -> str:
        from jinja2.sandbox import SandboxedEnvironment

        return SandboxedEnvironment().from_string(self.template).render(*mappings, **values)


class _PromptTemplate(str):
    """Stands for LangChain's class of that name, which fills as `str.format` does."""

    __slots__ = ()

    def __new__(cls, template: str, **_: object) -> "_PromptTemplate":
        return super().__new__(cls, template)

    @classmethod
    def from_template(cls, template: str) -> str:
        return template


_KNOWN: dict[str, Any] = {
    **{each.__name__: each for each in (str, repr, len, int, float, list, tuple, dict, sorted, enumerate, zip, map)},
    **python_models.NAMES,
    "chr": chr,
    "dedent": textwrap.dedent,
    "cleandoc": inspect.cleandoc,
    "Template": _Template,
    "PromptTemplate": _PromptTemplate,
    "ChatPromptTemplate": _PromptTemplate,
    "textwrap": SimpleNamespace(dedent=textwrap.dedent, indent=textwrap.indent, shorten=textwrap.shorten),
    "inspect": SimpleNamespace(cleandoc=inspect.cleandoc),
    "json": SimpleNamespace(dumps=json.dumps),
    "string": SimpleNamespace(Template=_Template),
    "jinja2": SimpleNamespace(Template=_Template),
}


class Strings(Protocol):
    """What an evaluation needs to know of the file's strings."""

    def has_text(self, node: ast.expr, scope: Scope) -> bool: ...

    def filled(self, node: ast.AST, row: Row) -> str | None:
        """The text of a string that the file itself does not fill; None for any other node."""


class Evaluation:
    def __init__(self, row: Row, strings: Strings) -> None:
        self.row, self._strings = row, strings
        self._arguments: dict[Scope, dict[str, Any]] = {}
        self._unknown: list[str] = []

    def result(self, node: ast.expr, scope: Scope) -> Any:
        """Text, or other plain data. Raises `Unfilled`."""
        try:
            return json.loads(json.dumps(self._value(node, scope), default=_as_data))
        except (TypeError, ValueError, RuntimeError, LookupError):  # no JSON holds it, or Pydantic has no schema for it
            raise Unfilled(ast.unparse(node)[:60]) from None

    def member(self, node: ast.expr, scope: Scope) -> Any:
        """The value of a name or of a class's attribute. None if it comes from outside the file, as an input does."""
        if found := scope.follow(ast.Call(node, [], [])):
            return self._function(*found)
        if isinstance(node, ast.Name) and (inner := scope.class_named(node.id)) and node.id not in ("self", "cls"):
            return python_models.declared(inner, self._value)
        if found := scope.follow(node):
            try:
                return self._value(*found)
            except Unfilled:
                if self._strings.has_text(*found):
                    raise
        return None

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        parts = list(ast.walk(node))
        own = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
        names = {part.id: part for part in parts if isinstance(part, ast.Name) and part.id not in own}
        unknown_before = len(self._unknown)
        try:
            if any(isinstance(part, ast.Attribute) and part.attr.startswith("__") for part in parts):
                raise TypeError
            values = {name: self._named(part, scope) for name, part in names.items()}
            with warnings.catch_warnings(action="ignore"):
                code = compile(ast.Expression(self._filled(node)), "<prompt>", "eval")
            return eval(code, values | {"__builtins__": {}})
        except Unfilled:
            raise
        except Exception:  # an expression can raise anything on a value that is not known here
            raise Unfilled([*self._unknown[unknown_before:], ast.unparse(node)[:60]][0]) from None

    def _filled(self, node: Any) -> Any:
        """A copy of the tree in which the strings that something outside the file fills are filled."""
        if isinstance(node, list):
            return list(map(self._filled, node))
        if not isinstance(node, ast.AST):
            return node
        if (text := self._strings.filled(node, self.row)) is not None:
            return ast.copy_location(ast.Constant(str(text)), node)
        if isinstance(node, ast.keyword) and isinstance(node.value, ast.Constant) and (node.arg or "") in self.row:
            sample = ast.copy_location(ast.Constant(str(self.row[node.arg or ""])), node)  # as in format(text="…")
            return ast.copy_location(ast.keyword(node.arg, sample), node)
        fields = {name: self._filled(value) for name, value in ast.iter_fields(node)}
        return ast.copy_location(type(node)(**fields), node)

    def _named(self, node: ast.Name, scope: Scope) -> Any:
        name, binding, reads = node.id, scope.binding(node), self.row.reads
        given = self._arguments.get(scope, {})
        if name in given and binding and isinstance(binding.statement, ast.arg):
            return given[name]
        value = self.member(node, scope)
        # A variable that is named as a column holds a sample, unless it is a constant or is made from the case.
        is_sample = value is None or (self.row.reads == reads and not name.isupper() and not callable(value))
        if is_sample and name in self.row:
            return self.row[name]
        if value is None and name in _KNOWN and not binding:
            return _KNOWN[name]
        if value is None:
            self._unknown.append(name)
            return _Unknown(node, scope, self)
        return value

    def _function(self, body: ast.expr, scope: Scope) -> Callable[..., Any]:
        assert isinstance(scope.node, Function)
        names = [each.arg for each in scope.node.args.args if each.arg not in ("self", "cls")]

        def call(*arguments: Any, **keywords: Any) -> Any:
            given = dict(zip(names, arguments, strict=False)) | keywords
            lacking = [name for name, value in given.items() if isinstance(value, _Unknown) and name in self.row]
            self._arguments[scope] = {name: value for name, value in given.items() if name not in lacking}
            return self._value(body, scope)

        return call


class _Unknown:
    """A variable that has no column. It may be the record that holds them, as in `ticket.body` or `row["text"]`."""

    def __init__(self, node: ast.Name, scope: Scope, evaluation: Evaluation) -> None:
        self.__node, self.__scope, self.__evaluation = node, scope, evaluation

    def __getattr__(self, name: str) -> Any:
        value = self.__evaluation.member(ast.Attribute(self.__node, name), self.__scope)
        if value is None and hasattr(str, name) and name not in self.__evaluation.row:
            raise Unfilled(self.__node.id)
        return self.__evaluation.row[name] if value is None else value

    def __getitem__(self, name: object) -> Any:
        if not isinstance(name, str):
            raise Unfilled(self.__node.id)
        return self.__evaluation.row[name]

    def keys(self) -> list[str]:
        return list(self.__evaluation.row.columns)

    def get(self, name: str, _default: object = None) -> Any:
        return self[name]

    def __repr__(self, *_: object) -> Any:
        raise Unfilled(self.__node.id)

    __format__ = __iter__ = __bool__ = __eq__ = __ne__ = __repr__
    __hash__ = object.__hash__


def _as_data(value: object) -> object:
    if form := python_models.as_format(value):
        return form
    if isinstance(value, _Template):
        return value.template
    raise Unfilled(repr(value)[:60])  # an unknown variable raises this itself, with its name
