"""Write docs/commands.md and docs/configuration.md from the program. A test fails when they differ."""

import ast
import inspect
import json
import types
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import typer
from typer.testing import CliRunner

from keepgain.cli.app import app
from keepgain.study.base import Table
from keepgain.study.load import tables
from keepgain.study.schema import MEASURES, Study

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOTICE = "<!-- Written by `make docs` from the program. Do not edit. -->"
STUDY = """\
A study is one TOML file, `keepgain.toml` by default, which `keepgain init` writes. This one is from a
[real run](../examples/markdown):

```toml
{example}```

A time is a number of seconds, or text such as `"1h30m"`. A command is text for a shell, or a list of words.
`[[checks]]` and `[[proposer]]` may repeat."""


def cell(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def commands(group=None, path="keepgain"):
    """Each command, with the words that call it."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if not command.hidden:
            yield f"{path} {name}", command
            if hasattr(command, "commands"):
                yield from commands(command, f"{path} {name}")


def help_of(name):
    said = CliRunner().invoke(app, [name, "--help"], prog_name="keepgain", terminal_width=100).output
    return f"```console\n$ keepgain {name} --help\n{said}```"


def commands_page():
    lines = ["# Commands", "", NOTICE, "", "Each command explains itself:", "", help_of("stop"), ""]
    lines += [cell(typer.main.get_command(app).help.partition("\n\n")[2])]
    lines += ["An interrupted command exits with 130. `evalctl` is described under [field trials](field-trials.md)."]
    for path, command in commands():
        lines += ["", f"## {path}", "", cell(command.help)]
        if shown := [one for one in command.params if not getattr(one, "hidden", False)]:
            lines += ["", "| argument | meaning |", "|---|---|"]
        for one in shown:
            names = ", ".join(f"`{name}`" for name in one.opts) if one.opts[0][0] == "-" else one.name.upper()
            lines.append(f"| {names} | {cell(one.help)} |")
    return "\n".join(lines) + "\n"


def kind_of(annotation):
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return kind_of(inner[0])
    if origin is Literal:
        return ", ".join(f"`{json.dumps(value)}`" for value in inner)
    if origin in (Union, types.UnionType):
        return " or ".join(dict.fromkeys(kind_of(one) for one in inner if one is not type(None)))
    names = {str: "text", int: "whole number", float: "number", bool: "true or false", list: "list", dict: "table"}
    return (names | {datetime: "date and time"}).get(origin or annotation, "table")


def sections(table=Study, path=""):
    """Each table with its path in the file."""
    yield path, table
    for name, field in table.model_fields.items():
        for inner in tables(field.annotation):
            named = dict in map(get_origin, (field.annotation, *get_args(field.annotation)))
            yield from sections(inner, f"{path}.{field.alias or name}{'.<name>' * named}".lstrip("."))


def meanings(table):
    """The docstring of each field. pydantic can collect them, but would read the source at every start to do so."""
    return {
        field.target.id: text.value.value
        for owner in reversed(table.__mro__)
        if issubclass(owner, Table)
        for field, text in pairwise(ast.parse(inspect.getsource(owner)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def heading(path, table):
    fields = table.model_fields
    if path == "measure":
        return f"## `[measure]` with `{next(key for key in MEASURES if key in fields)}`"
    if path == "proposer":
        return f"## `[proposer]` of kind {kind_of(fields['kind'].annotation)}"
    return f"## `[{path}]`" if path else "## The top of the file"


def configuration_page():
    lines = ["# Configuration", "", NOTICE, ""]
    lines += [STUDY.format(example=(DOCS.parent / "examples/markdown/keepgain.toml").read_text())]
    for path, table in sections():
        if table.__name__ == "KitTable":  # nobody writes it: a kit's config.json stands for it
            continue
        lines += ["", heading(path, table), "", cell(table.__doc__), ""]
        lines += ["| key | type | default | meaning |", "|---|---|---|---|"]
        meaning = meanings(table)
        for name, field in table.model_fields.items():
            if name != "kind" and (name in meaning or not list(tables(field.annotation))):
                value = None if field.is_required() else field.get_default(call_default_factory=True)
                value = int(value) if isinstance(value, float) and value.is_integer() else value
                default = (
                    "required"
                    if field.is_required()
                    else ""
                    if value in (None, [], {}, "")
                    else f"`{json.dumps(value)}`"
                )
                lines.append(
                    f"| `{field.alias or name}` | {kind_of(field.annotation)} | {default} | {cell(meaning.get(name))} |"
                )
    return "\n".join(lines) + "\n"


PAGES = {"commands.md": commands_page, "configuration.md": configuration_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page())
