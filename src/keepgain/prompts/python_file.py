"""The strings of a Python file: what each is called, how the code fills it, and which calls send it."""

import ast
import inspect
import io
import re
import textwrap
import tokenize
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from keepgain.prompts.document import Document, Invalid, Keys, Piece, String
from keepgain.prompts.python_names import Function, Scope, defaults_of
from keepgain.prompts.python_string import PythonString
from keepgain.prompts.python_values import Evaluation
from keepgain.prompts.row import Row
from keepgain.prompts.template import DOLLAR, FORMAT, JINJA, PERCENT, name_of

_FILLING = {"format": FORMAT, "format_map": FORMAT, "render": JINJA, "%": PERCENT}
_FILLING |= dict.fromkeys(("substitute", "safe_substitute"), DOLLAR)
_TIDYING: dict[str, Callable[[str], str]] = {
    "strip": str.strip,
    "lstrip": str.lstrip,
    "rstrip": str.rstrip,
    "dedent": textwrap.dedent,
    "cleandoc": inspect.cleandoc,
}
_MESSAGE_CLASS = re.compile(r"(System|Developer|Human|User|AI|Assistant)Message\w*")
_TEMPLATE_MAKERS = ("from_template", "from_messages", "PromptTemplate", "ChatPromptTemplate")
"""LangChain's and LlamaIndex's, which fill as `str.format` does."""
_DEEPEST = 25


@dataclass(eq=False)
class Expression(Piece):
    file: "PythonFile"
    node: ast.expr
    scope: Scope

    def value(self, row: Row) -> Any:
        return Evaluation(row, self.file).result(self.node, self.scope)

    def strings(self) -> list[String]:
        return list(dict.fromkeys(string for string, _ in self.file.reached(self.node, self.scope)))

    def __str__(self) -> str:
        return ast.unparse(self.node)


def read_python(data: bytes) -> Document:
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        source = data.decode(encoding)
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(data)
        return PythonFile(Document(source, lambda text: text.encode(encoding)), tree).document
    except SyntaxError as error:
        raise Invalid(f"{error.msg}{f', in line {error.lineno}' if error.lineno else ''}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Invalid(str(error)) from None


class PythonFile:
    def __init__(self, document: Document, tree: ast.Module) -> None:
        self.document = document
        self._lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|\Z)", document.source)
        self._line_starts = [0, *accumulate(map(len, self._lines))]
        self._strings: dict[ast.AST, PythonString] = {}
        self._filled_by_code: set[String] = set()
        self._depths: dict[String, int] = {}
        self._named: list[tuple[Keys, ast.expr, Scope]] = []
        self._visit(tree, Scope.of(tree), ())
        self._add_named()

    def has_text(self, node: ast.expr, scope: Scope) -> bool:
        strings = [string for string, _ in self.reached(node, scope, certain=True)]
        return any(" " in string.raw.strip() or string.template.f_string for string in strings)

    def filled(self, node: ast.AST, row: Row) -> str | None:
        string = self._strings.get(node)
        if not string or string in self._filled_by_code or string.template.f_string:
            return None
        return text if (text := string.value(row)) != string.text else None

    def reached(
        self, node: ast.AST, scope: Scope, depth: int = 0, *, certain: bool = False
    ) -> Iterator[tuple[PythonString, int]]:
        """The strings that an expression's text is made of, each with the number of steps that lead to it.

        With `certain`, not those that only go into an f-string's braces, or into a function that is not known.
        """
        if depth > _DEEPEST:
            return
        if _is_string(node):
            yield self._string(node, scope), depth
            steps = [(part.value, scope) for part in ast.walk(node) if isinstance(part, ast.FormattedValue)]
            steps = [] if certain else [found for part, _ in steps if (found := scope.follow(part))]
        elif found := scope.follow(node):
            steps = [found]
        else:
            steps = [(part, scope) for part in _operands(node, certain=certain)]
        for part, inner in steps:
            yield from self.reached(part, inner, depth + 1, certain=certain)

    def _string(self, node: Any, scope: Scope) -> PythonString:
        if node not in self._strings:
            start, end = self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)
            f_string = any(isinstance(part, ast.JoinedStr) for part in ast.walk(node))
            self._strings[node] = PythonString(self.document.source, start, end, f_string=f_string)
            self.document.uses[self._strings[node]] = Expression(self, node, scope)
        return self._strings[node]

    def _offset(self, line: int, column: int) -> int:
        return self._line_starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

    def _visit(self, node: ast.AST, scope: Scope, keys: Keys) -> None:
        """Give names to the values under `node`, and note what its calls do to strings."""
        for child in ast.iter_child_nodes(node):
            if isinstance(child, Function | ast.ClassDef):
                defaults = defaults_of(child.args) if isinstance(child, Function) else {}
                self._named += [((*keys, child.name, name.arg), value, scope) for name, value in defaults.items()]
                self._visit(child, scope.inner.get(child) or Scope.of(child, scope), (*keys, child.name))
                continue
            if name := _name_given(child):
                home = keys[:-1] if name[0] in ("self", "cls") else keys
                self._named.append(((*home, name[-1]), child.value, scope))  # type: ignore[attr-defined]
            elif isinstance(child, ast.Call) and child.keywords and _called(child) not in _FILLING:
                self.document.calls.append(self._arguments(child, scope))
                self._named += [((*keys, each.arg), each.value, scope) for each in child.keywords if each.arg]
            self._visit(child, scope, keys)
            if isinstance(child, ast.Call | ast.BinOp):
                self._note_use(child, scope)
        for grown in scope.grown if node is scope.node else ():
            self._use(grown, scope)

    def _add_named(self) -> None:
        """Record the named values. A string takes the name of the statement that it stands in, or else of a use."""
        times, seen = Counter(keys for keys, _, _ in self._named), Counter[Keys]()
        homes: list[tuple[Keys, list[String]]] = []
        uses: list[tuple[Keys, list[String]]] = []
        for keys, node, scope in self._named:
            seen[keys] += 1
            numbered = keys if times[keys] == 1 else (*keys[:-1], f"{keys[-1]}#{seen[keys]}")
            self.document.add(numbered, self._structure(node, scope))
            found = [(at, value.strings()) for at, value in self._below(numbered) if isinstance(value, Expression)]
            inside = {self._strings.get(part) for part in ast.walk(node)}
            homes += [(at, [string for string in strings if string in inside]) for at, strings in found]
            uses += found
        named: set[String] = set()
        for keys, strings in homes + uses:
            for number, string in enumerate(strings):
                if string not in named:
                    named.add(string)
                    alone = len(strings) == 1 and keys not in self.document.strings
                    self.document.strings[keys if alone else (*keys, f"part{number + 1}")] = string

    def _below(self, keys: Keys) -> Iterator[tuple[Keys, Any]]:
        yield keys, (value := self.document.values[keys])
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield from self._below((*keys, str(key)))

    def _arguments(self, call: ast.Call, scope: Scope, depth: int = 0) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for keyword in call.keywords:
            value = self._structure(keyword.value, scope, depth + 1)
            arguments |= {keyword.arg: value} if keyword.arg else value if isinstance(value, dict) else {}
        return arguments

    def _structure(self, node: ast.expr, scope: Scope, depth: int = 0) -> Any:
        """Lists and dictionaries as such, a message of any library as a dictionary, and all else as an expression."""

        def inner(part: ast.expr, within: Scope = scope) -> Any:
            return self._structure(part, within, depth + 1)

        def items(part: ast.expr) -> list[Any]:
            return value if isinstance(value := inner(part), list) else [value]

        if depth > _DEEPEST:
            return Expression(self, node, scope)
        match node:
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                lists = (items(part.value) if isinstance(part, ast.Starred) else [inner(part)] for part in parts)
                return [item for each in lists for item in each]
            case ast.Dict() if all(isinstance(key, ast.Constant) for key in node.keys):
                return {key.value: inner(part) for key, part in zip(node.keys, node.values, strict=True)}  # type: ignore[union-attr]
            case ast.BinOp(op=ast.Add()) if not _is_string(node):
                sides = [inner(node.left), inner(node.right)]
                if any(isinstance(side, list) for side in sides):
                    return [item for side in sides for item in (side if isinstance(side, list) else [side])]
            case ast.Call(func=ast.Name(id="dict"), args=[]):
                return self._arguments(node, scope, depth)
            case ast.Call(args=[first, *_]) if _called(node) in ("from_messages", "ChatPromptTemplate"):
                return inner(first)
            case ast.Call() if role := _MESSAGE_CLASS.match(ast.unparse(node.func).removesuffix(".from_template")):
                if parts := _operands(node):
                    return {"role": role[1].lower(), "content": inner(parts[0])}
            case ast.Call() if "role" in (each.arg for each in node.keywords):
                return self._arguments(node, scope, depth)
            case _ if (found := scope.follow(node)) and isinstance(value := inner(*found), list | dict):
                return value
        return Expression(self, node, scope)

    def _note_use(self, node: ast.Call | ast.BinOp, scope: Scope) -> None:
        """Learn from an operation on a string how the app fills or tidies it."""
        called = _called(node) if isinstance(node, ast.Call) else "%" if isinstance(node.op, ast.Mod) else ""
        if called not in (*_FILLING, *_TIDYING, *_TEMPLATE_MAKERS, "replace"):
            return
        strings = list(dict.fromkeys(string for string, _ in self.reached(node, scope, certain=True)))
        arguments, keywords = (node.args, node.keywords) if isinstance(node, ast.Call) else ([], [])
        filled_with = {each.arg: each.value for each in keywords if each.arg}
        if called in _TIDYING and len(strings) == 1 and not (called.endswith("strip") and arguments):
            strings[0].tidying.append(_TIDYING[called])
        elif called == "replace" and len(arguments) == 2 and isinstance(marker := arguments[0], ast.Constant):
            filled_with = {name_of(str(marker.value)): arguments[1]}
            for string in [each for each in strings if name_of(str(marker.value)) and str(marker.value) in each.raw]:
                string.template = replace(string.template, markers=(*string.template.markers, str(marker.value)))
                string.syntax_known = True
                self._filled_by_code.add(string)
        elif called in (*_FILLING, *_TEMPLATE_MAKERS):
            for string in strings:
                string.template = replace(string.template, syntax=_FILLING.get(called, FORMAT))
                string.syntax_known = True
            self._filled_by_code.update(strings if called in _FILLING else ())
        if strings and called not in _TEMPLATE_MAKERS:
            self.document.aliases |= {_variable(value): name for name, value in filled_with.items() if _variable(value)}
            self._use(node, scope)

    def _use(self, node: ast.expr, scope: Scope) -> None:
        """Remember for each string the expression that does the most to it."""
        for string, depth in self.reached(node, scope, certain=True):
            if depth > self._depths.get(string, 0):
                self._depths[string] = depth
                self.document.uses[string] = Expression(self, node, scope)


def _is_string(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.Add) and _is_string(node.left) and _is_string(node.right)
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _called(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _operands(node: ast.AST, *, certain: bool = False) -> list[ast.expr]:
    """The parts of an expression whose text goes into its own."""
    match node:
        case ast.BinOp(op=ast.Add()):
            return [node.left, node.right]
        case ast.BinOp(op=ast.Mod()):
            return [node.left]
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.BoolOp(values=parts):
            return parts
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.Call(func=ast.Attribute(value=text, attr=method)) if method != "join" and (
            method in _FILLING or hasattr(str, method)
        ):
            return [text]
        case ast.Call() if not certain or _called(node) in (*_TIDYING, *_TEMPLATE_MAKERS, "Template", "join"):
            return [*node.args[:1], *(each.value for each in node.keywords if each.arg in ("template", "content"))]
    return []


def _name_given(node: ast.AST) -> tuple[str, ...]:
    """The name under which a statement keeps its value: `("SYSTEM",)` or `("self", "prompt")`."""
    match node:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target, value=ast.expr()):
            return tuple(re.findall(r"\w+", ast.unparse(target)))
        case ast.AugAssign(target=target):
            return ("_".join([*re.findall(r"\w+", ast.unparse(target))[-1:], "added"]),)
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="append"))):
            return ()
        case ast.Return(value=ast.expr()):
            return ("return",)
    return ()


def _variable(node: ast.expr) -> str:
    """`body`, for `body`, `ticket.body` or `row["body"]`."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return str(node.slice.value)
    if isinstance(node, ast.Subscript):
        return _variable(node.value)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return _variable(node.func.value)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
