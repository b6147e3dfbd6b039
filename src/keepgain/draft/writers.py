"""Who writes a draft: the study's coding agent in a scratch copy, or its model in a reply."""

import posixpath
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from keepgain.draft.manifest import FOLDER, Fault
from keepgain.errors import InputError
from keepgain.models import Request
from keepgain.models.agent.run import Agent
from keepgain.models.http.provider import HttpProvider
from keepgain.models.lookup import check_models
from keepgain.proposers.agent.reply import labelled
from keepgain.proposers.base import ProposerFailed
from keepgain.proposers.code.context import CHARS_PER_TOKEN, Sources, text_of
from keepgain.proposers.code.proposer import OUTPUT_TOKENS
from keepgain.proposers.writer import ask_fitted, fitted, writer_of
from keepgain.study.agent import AgentProposer
from keepgain.study.proposers import ModelProposer
from keepgain.wording import abridge
from keepgain.workspace.included import files_in
from keepgain.workspace.site import Site
from keepgain.workspace.workdir import Workdir

MAX_FILES, MAX_BYTES = 300, 5 << 20
_ABOUT_THE_PROJECT = (
    "README.md",
    "pyproject.toml",
    "package.json",
    "Cargo.toml",
    "go.mod",
    "CMakeLists.txt",
    "Makefile",
)
_DRAFT_CHARS = 40_000
"""Of the last draft, which a model is shown again."""
_HEADER = re.compile(r"^[#*`\s]*={3,} *FILE:? +`?(.+?)`? *={3,}[*` \t]*$", re.MULTILINE)
_END = re.compile(r"^={3,} *END\b.*", re.MULTILINE)
_FENCED = re.compile(r"\s*(`{3,})[\w+-]*\n(.*\n)\1\s*", re.DOTALL)


@dataclass(frozen=True)
class Turn:
    n: int
    """From 1. It names the turn's receipts."""
    task: str
    workdir: Workdir
    """A copy of the project, with the last draft in it."""

    @property
    def folder(self) -> Path:
        return self.workdir.path / FOLDER


class Writer(Protocol):
    def describe(self) -> str:
        """Who it is and who pays. Raises `InputError` if it cannot work."""

    def worst_usd(self, task: str) -> float | None:
        """The most that one call can cost, if that is known."""

    def write(self, turn: Turn) -> None:
        """Write the draft into `turn.folder`. Raises `Fault` if nothing came of it."""


def make_writer(site: Site) -> Writer:
    table = next(iter(site.study.proposer), None)
    if isinstance(table, AgentProposer):
        return _AgentWriter(site, table)
    if isinstance(table, ModelProposer):
        return _ModelWriter(site, table)
    raise InputError(
        "No benchmark was found, and there is no agent or model to draft one. Name one with --proposer (claude, "
        "codex, gemini, opencode, openai:<id> or anthropic:<id>), or give your own benchmark with --command."
    )


def copy_draft(site: Site, source: Path, target: Path) -> None:
    """Copy a draft's files, without what a build or a tool left among them."""
    names = files_in(site.repo, source) if source.is_dir() and not source.is_symlink() else []
    if link := next((name for name in names if (source / name).is_symlink()), None):
        raise Fault(f"{FOLDER}/{link} is a symlink. Put the file itself there.")
    if len(names) > MAX_FILES or sum((source / name).stat().st_size for name in names) > MAX_BYTES:
        raise Fault(f"{FOLDER}/ may hold {MAX_FILES} files and {MAX_BYTES >> 20} MB. Build outside it.")
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, target / name)


class _AgentWriter:
    def __init__(self, site: Site, table: AgentProposer) -> None:
        label = f"{table.agent}/{table.model}" if table.model else str(table.agent)
        self._site = site
        self._agent = Agent(site, label, "drafter", timeout=table.timeout, args=table.args, usd=table.usd)

    def describe(self) -> str:
        return self._agent.describe()

    def worst_usd(self, task: str) -> float | None:
        return self._agent.program.usd

    def write(self, turn: Turn) -> None:
        commands, mending = self._agent.access == "run", turn.folder.exists()
        prompt = self._site.render("draft_agent.md.j2", task=turn.task, commands=commands, mending=mending)
        request = Request(f"draft/{turn.n}", "draft", "", prompt, loose=True)
        run = self._agent.run(request, turn.workdir.path, root=turn.workdir.root, wanted=_in_the_draft)
        if run.status != "ok" and not any(map(_in_the_draft, run.changed)):
            raise Fault(f"{self._agent.program.name} failed: {run.reason}")


class _ModelWriter:
    def __init__(self, site: Site, table: ModelProposer) -> None:
        self._site, self._model = site, writer_of(site, table)
        self._room = int(table.context_tokens * CHARS_PER_TOKEN)

    def describe(self) -> str:
        provider = self._model.provider
        if problem := self._model.problem():
            raise InputError(problem)
        if isinstance(provider, HttpProvider):
            check_models([provider])
        return self._model.describe() + (f", paid by {provider.payer()}" if provider.payer() else "")

    def worst_usd(self, task: str) -> float | None:
        return self._model.worst_usd(self._request("", task + "x" * (self._room + _DRAFT_CHARS)))

    def write(self, turn: Turn) -> None:
        sources = Sources(turn.workdir.path, self._site.scope, _ABOUT_THE_PROJECT)
        try:
            chosen, plan = self._choose(turn, sources)
            answer = ask_fitted(
                self._model, self._site.receipts, lambda: self._draft_request(turn, sources, chosen, plan)
            )
        except ProposerFailed as error:
            raise Fault(str(error)) from None
        if not answer.ok:
            raise Fault(f"The reply was not complete ({answer.reason}). Write less.")
        try:
            for path, text in files_of(answer.text).items():
                (turn.workdir.path / path).parent.mkdir(parents=True, exist_ok=True)
                (turn.workdir.path / path).write_text(text, encoding="utf-8", errors="replace")
                (turn.workdir.path / path).chmod(0o755 if text.startswith("#!") else 0o644)
        except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise Fault(f"A path of the reply names both a file and a folder ({error.strerror}).") from None

    def _choose(self, turn: Turn, sources: Sources) -> tuple[list[str], str]:
        """The files to show, and the model's plan if it had to choose them. It chooses once for all its turns."""
        _, room = fitted(self._model, turn.task, sources.size, self._room)
        if sources.size <= room:
            return list(sources.texts), ""
        goal, order = self._site.study.goal, sources.ranked(self._site.study.goal)

        def request() -> Request:
            brief = f"You are to write a benchmark that calls this project as its users do, for the goal: {goal}\n"
            _, room = fitted(self._model, turn.task, sources.size, self._room)
            listing, tokens = sources.listing(order, room // 2), round(room / CHARS_PER_TOKEN)
            return self._request(
                "pick", self._site.render("code_pick.md.j2", brief=brief, listing=listing, tokens=tokens)
            )

        text = ask_fitted(self._model, self._site.receipts, request).text
        named = (line.partition(" (")[0].strip("`*\"' ").removeprefix("./") for line in labelled(text, "file"))
        wanted = [path for path in dict.fromkeys(named) if path in sources.texts]
        about = [path for path in _ABOUT_THE_PROJECT if path in sources.texts and path not in wanted]
        return [*(wanted or sources.leading(order, room)), *about], text

    def _draft_request(self, turn: Turn, sources: Sources, chosen: list[str], plan: str) -> Request:
        task, room = fitted(self._model, turn.task, sources.size, self._room)
        names = files_in(self._site.repo, turn.folder) if turn.folder.is_dir() else []
        draft, left = {}, min(_DRAFT_CHARS, room)
        for name in sorted(names, key=lambda name: "/" in name):  # the program before its material
            draft[f"{FOLDER}/{name}"] = text = abridge(text_of(turn.folder / name) or "", max(left // 2, 100)).rstrip(
                "\n"
            )
            left -= len(text)
        others = [path for path in sources.texts if path not in chosen and self._site.scope.editable(path)]
        files = sources.show(chosen, plan or task, room)
        prompt = self._site.render(
            "draft_model.md.j2", task=task, files=files, others=abridge(", ".join(others), 2000), draft=draft
        )
        return self._request(str(turn.n), prompt)

    def _request(self, step: str, prompt: str) -> Request:
        cap = None if "max_output_tokens" in self._model.table.model_fields_set else OUTPUT_TOKENS
        return Request(f"draft/{step}", "draft", "You write benchmarks.", prompt, max_output_tokens=cap, loose=True)


def files_of(reply: str) -> dict[str, str]:
    """The files in a model's reply, by path. A code fence around a whole file is no part of it."""
    _, *parts = _HEADER.split(reply.replace("\r\n", "\n"))
    files = {}
    for name, rest in zip(parts[::2], parts[1::2], strict=True):
        path = posixpath.normpath(name)
        if not (_in_the_draft(path) and path.isprintable() and len(path) < 200) or ".git" in path.lower().split("/"):
            raise Fault(f"The reply has the file {path[:200]!r}. Every file must lie in {FOLDER}/.")
        text = _END.split(rest.removeprefix("\n"))[0]
        files[path] = fenced[2] if (fenced := _FENCED.fullmatch(text)) else text
    if not files:
        raise Fault(f"The reply holds no file. Begin each with a line such as `=== FILE {FOLDER}/draft.toml ===`.")
    return files


def _in_the_draft(path: str) -> bool:
    return path.startswith(f"{FOLDER}/")
