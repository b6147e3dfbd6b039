"""For the plan of a study on cases: the owner's code whose model calls keepgain cannot count."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keepgain.measures.base import Survey
from keepgain.study.base import Command
from keepgain.study.cases import CaseTable
from keepgain.wording import command_text
from keepgain.workspace.site import Site
from keepgain.workspace.variables import NAME

_CLIENTS = re.compile(
    r"openai|anthropic|litellm|langchain|llama_index|ollama|genai|gemini|bedrock|dspy|mistralai|cohere$|groq"
    r"|pydantic_ai|completions$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _OwnCode:
    who: str
    key: str
    """The key of [measure] that would have its calls counted."""
    names: set[str]
    """The words of its source."""
    has_network: bool = True


def uncounted_calls(site: Site, table: CaseTable) -> Survey:
    """A row for the code that could call a model unseen, and a warning for each part that seems to."""
    rows, warnings, unseen = [], [], []
    for code in _own_code(site, table):
        client = next(filter(_CLIENTS.match, sorted(code.names)), None)
        remedy = f"name that model as `{code.key}` in [measure]"
        if code.key == "judge" and table.judge:
            rows.append(("Grader's calls", f"those of {code.who} go through keepgain to the judge, with receipts"))
        elif code.key == "model" and table.model:
            continue
        elif code.has_network:
            unseen.append(code.who)
            if client:
                warnings.append(
                    f"It seems that {code.who} calls a model itself ({client}). Those calls have no receipts, and "
                    f"neither this plan's figures nor the ceilings include them. To count them, {remedy}."
                )
        elif client and code.key == "model":
            warnings.append(f"{code.who} has no network. If it calls a model ({client}), {remedy}.")
    if unseen:
        rows.append(("Not counted", f"any model call that {' or '.join(unseen)} makes itself"))
    elif table.command and site.shell.sandbox.network:
        rows.append(("Not counted", "any call that the program sends elsewhere than to the gateway"))
    return Survey({}, rows, warnings=warnings)


def _own_code(site: Site, table: CaseTable) -> Iterator[_OwnCode]:
    def of_command(command: Command, key: str) -> _OwnCode:
        sandbox = site.shell.sandbox
        return _OwnCode(f"`{command_text(command)}`", key, sandbox.find_mentions().words, sandbox.network)

    if site.target:
        yield _OwnCode("your target function", "model", _names_in(site.target))
    elif table.command:
        yield of_command(table.command, "model")
    if site.grader:
        yield _OwnCode(table.grade_function or "your grader function", "judge", _names_in(site.grader))
    elif table.grade_command:
        yield of_command(table.grade_command, "judge")


def _names_in(function: Callable[..., object]) -> set[str]:
    """The names in a function's file, and in the modules beside it that the file mentions."""
    names: set[str] = set()
    with suppress(OSError, TypeError):  # it may have no file
        file = Path(inspect.getfile(function))
        names.update(NAME.findall(file.read_text(errors="replace")))
        for beside in [path for path in file.parent.glob("*.py") if path.stem in names]:
            names.update(NAME.findall(beside.read_text(errors="replace")))
    return names
