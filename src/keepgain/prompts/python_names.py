"""What each name of a Python file stands for at the place where it is used, as far as that is certain."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BRANCHES = (ast.If, ast.For, ast.AsyncFor, ast.While, ast.Match, ast.ExceptHandler)
_UNKNOWN_CHANGES = ("insert", "update", "pop", "remove", "clear")


@dataclass(frozen=True)
class Binding:
    value: ast.expr | Function | None
    """None for a parameter, a loop's variable and the like."""
    scope: "Scope"
    """Where the value's own names are looked up."""
    statement: ast.AST
    branch: ast.AST | None = None
    """The `if` or loop that it stands in."""


@dataclass(eq=False)
class Scope:
    """The names of a module, a class or a function."""

    node: ast.AST
    parent: "Scope | None" = None
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    inner: dict[ast.AST, "Scope"] = field(default_factory=dict)
    grown: list[ast.expr] = field(default_factory=list)
    """For each `+=` and `append`, the sum that it leaves behind."""

    @classmethod
    def of(cls, node: ast.AST, parent: "Scope | None" = None) -> "Scope":
        scope = cls(node, parent)
        for child in ast.iter_child_nodes(node):
            scope._learn(child, None)
        return scope

    def binding(self, node: ast.AST) -> Binding | None:
        """What last gave a value to this name, or to this attribute of a class. None if that is uncertain."""
        home, name = self._home(node)
        found = home.bindings.get(name, []) if home else []
        if home is self and isinstance(node, ast.Name):
            found = [each for each in found if _end(each.statement) <= _start(node)]
        if len(found) > 1 and (branch := found[-1].branch) and not _start(branch) <= _start(node) < _end(branch):
            return None
        return found[-1] if found else None

    def follow(self, node: ast.AST) -> "tuple[ast.expr, Scope] | None":
        """The expression behind a name, an attribute, or a call of a function that has one `return`."""
        found = self.binding(node.func if isinstance(node, ast.Call) else node)
        if found and isinstance(node, ast.Call) and isinstance(found.value, Function):
            returns = [each.value for each in ast.walk(found.value) if isinstance(each, ast.Return)]
            return (returns[0], found.scope.inner[found.value]) if len(returns) == 1 and returns[0] else None
        if found and not isinstance(node, ast.Call) and isinstance(found.value, ast.expr):
            return found.value, found.scope
        return None

    def class_named(self, name: str) -> "Scope | None":
        """The class that `self`, `cls` or a class's name stands for."""
        if name in ("self", "cls"):
            return self.parent if self.parent and isinstance(self.parent.node, ast.ClassDef) else None
        scopes = (inner for scope in self._outward() for inner in scope.inner.values())
        return next((each for each in scopes if isinstance(each.node, ast.ClassDef) and each.node.name == name), None)

    def _outward(self) -> Iterator["Scope"]:
        yield self
        scope = self.parent
        while scope:
            if not isinstance(scope.node, ast.ClassDef):
                yield scope
            scope = scope.parent

    def _home(self, node: ast.AST) -> "tuple[Scope | None, str]":
        if isinstance(node, ast.Name):
            return next((scope for scope in self._outward() if node.id in scope.bindings), None), node.id
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            return self.class_named(node.value.id), node.attr
        return None, ""

    def _bind(self, target: ast.AST, binding: Binding) -> None:
        home, name = (self, target.id) if isinstance(target, ast.Name) else self._home(target)
        if home:
            home.bindings.setdefault(name, []).append(binding)

    def _learn(self, node: ast.AST, branch: ast.AST | None) -> None:
        def grow(target: ast.expr, more: ast.expr) -> None:
            before = ast.copy_location(ast.parse(ast.unparse(target), mode="eval").body, target)
            self.grown.append(ast.fix_missing_locations(ast.copy_location(ast.BinOp(before, ast.Add(), more), node)))
            # An attribute has no place in the order of statements, and another scope's name is not this one's to bind.
            if isinstance(target, ast.Name) and target.id in self.bindings:
                self._bind(target, Binding(self.grown[-1], self, node, branch))
            elif not isinstance(target, ast.Name):
                self._bind(target, Binding(None, self, node, branch))

        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._bind(ast.Name(node.name), Binding(node, self, node, branch))
                self.inner[node] = Scope.of(node, self)
            case ast.ClassDef():
                self.inner[node] = Scope.of(node, self)
            case ast.arguments():
                defaults = defaults_of(node)
                for each in filter(None, [*node.posonlyargs, *node.args, node.vararg, *node.kwonlyargs, node.kwarg]):
                    self._bind(ast.Name(each.arg), Binding(defaults.get(each), self.parent or self, each))
            case (
                ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value)
            ) if isinstance(target, ast.Name | ast.Attribute):
                self._bind(target, Binding(value, self, node, branch))
            case ast.AugAssign(op=ast.Add()):
                grow(node.target, node.value)
            case ast.Expr(
                value=ast.Call(func=ast.Attribute(value=target, attr="append" | "extend" as how), args=[more])
            ):
                grow(target, ast.List([more], ast.Load()) if how == "append" else more)
            case ast.Call(func=ast.Attribute(value=target, attr=how)) if how in _UNKNOWN_CHANGES:
                self._forget(target, node, branch)
            case ast.Subscript(value=target, ctx=ast.Store()):
                self._forget(target, node, branch)
            case ast.Name(ctx=ast.Store()):
                self._bind(node, Binding(None, self, node, branch))
            case ast.comprehension() | ast.Lambda():
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    self._learn(child, node if isinstance(node, _BRANCHES) else branch)

    def _forget(self, target: ast.expr, node: ast.AST, branch: ast.AST | None) -> None:
        home, name = self._home(target)
        if home:
            home.bindings.setdefault(name, []).append(Binding(None, self, node, branch))


def defaults_of(arguments: ast.arguments) -> dict[ast.arg, ast.expr]:
    by_place = zip(reversed([*arguments.posonlyargs, *arguments.args]), reversed(arguments.defaults), strict=False)
    by_name = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return {name: default for name, default in [*by_place, *by_name] if default}


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _end(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)
