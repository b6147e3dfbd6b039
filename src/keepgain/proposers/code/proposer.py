"""A model that edits code: it chooses the files to read, answers with search-and-replace blocks, and is told when
they do not apply."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from keepgain.errors import InputError
from keepgain.models import Answer, Model, Request
from keepgain.proposers.agent.reply import first_step, labelled, proposal_from, wants_ideas
from keepgain.proposers.base import Proposal, ProposerFailed, Task
from keepgain.proposers.code.blocks import BadEdit, apply_edits, read_blocks, renamed_from
from keepgain.proposers.code.context import CHARS_PER_TOKEN, Sources, text_of
from keepgain.proposers.writer import ask_fitted, fitted, writer_of
from keepgain.study.proposers import ModelProposer
from keepgain.wording import abridge
from keepgain.workspace.shell import command_words
from keepgain.workspace.site import Site

ATTEMPTS = 3
OUTPUT_TOKENS = 16_000
"""Unless the model's table sets a cap: an edit is longer than an answer, and reasoning counts too."""


class CodeEdits:
    repairs = True

    def __init__(self, site: Site, table: ModelProposer) -> None:
        self.site, self.table = site, table
        self._room = int(table.context_tokens * CHARS_PER_TOKEN)

    @cached_property
    def _model(self) -> Model:
        return writer_of(self.site, self.table)

    def describe(self) -> str:
        if problem := self._model.problem():
            raise InputError(problem)
        return (
            f"{self._model.describe()} edits the files, and is shown up to {self.table.context_tokens:,} tokens of them"
        )

    def propose(self, task: Task) -> Proposal:
        sources = Sources(task.workdir, self.site.scope, command_words(self.site.study.measure.main_command() or []))
        receipts: list[int] = []
        chosen, plan = self._choose(task, sources, receipts)
        problem = reply = ""
        for attempt in range(ATTEMPTS):
            answer = self._ask(
                partial(self._edit_request, task, attempt, sources, chosen, plan, problem, reply), receipts
            )
            if not answer.ok:
                problem, reply = f"It was not complete ({answer.reason}). Make a smaller change.", ""
                continue
            reply, touched = answer.text, []
            try:
                edits, prose = read_blocks(reply)
                if not edits and first_step(prose) and not (task.builds_on or task.repair):
                    return proposal_from(task, prose, [], {"receipts": receipts})
                touched = [edit.path for edit in edits if edit.path in sources.texts]
                changed = apply_edits(edits, lambda path: self._read(task, path))
            except BadEdit as error:
                problem, chosen = str(error), list(dict.fromkeys([*touched, *chosen]))
                continue
            _write(task.workdir, changed, renamed_from(edits))
            return proposal_from(task, prose, list(changed), {"receipts": receipts})
        raise ProposerFailed(f"No usable edit in {ATTEMPTS} replies. {problem.splitlines()[0]}")

    def _choose(self, task: Task, sources: Sources, receipts: list[int]) -> tuple[list[str], str]:
        """The files to show, and the model's plan if it had to choose them."""
        _, room = self._fitted(task, sources)
        # On a resume, the room may have shrunk since this proposal went ahead with every file.
        edited, picked = (self.site.receipts.has(task.key(step), "") for step in ("edit-0", "pick"))
        if (sources.size <= room or edited) and not picked:
            return list(sources.texts), ""
        if task.repair and (commit := (experiment := task.state.experiment(task.n)).commit):
            paths = [change.path for change in self.site.repo.changes(experiment.parent, commit)]
            if touched := [path for path in paths if path in sources.texts]:
                return touched, ""
        order = sources.ranked(task.brief)
        answer = self._ask(partial(self._pick_request, task, sources, order), receipts)
        text = answer.text if answer.ok else ""
        named = (line.partition(" (")[0].strip("`*\"' ").removeprefix("./") for line in labelled(text, "file"))
        wanted = [path for path in dict.fromkeys(named) if path in sources.texts]
        plan = abridge(" ".join(labelled(text, "plan")), 1000)
        return wanted or sources.leading(sources.ranked(text) if text else order, room), plan

    def _fitted(self, task: Task, sources: Sources) -> tuple[str, int]:
        """The brief, and the room for files in characters."""
        return fitted(self._model, task.brief, sources.size, self._room)

    def _pick_request(self, task: Task, sources: Sources, order: list[str]) -> Request:
        brief, room = self._fitted(task, sources)
        listing, tokens = sources.listing(order, room // 2), round(room / CHARS_PER_TOKEN)
        prompt = self.site.render("code_pick.md.j2", brief=brief, listing=listing, tokens=tokens)
        return self._request(task, "pick", "You improve a project by experiments.", prompt)

    def _edit_request(
        self, task: Task, attempt: int, sources: Sources, chosen: list[str], plan: str, problem: str, reply: str
    ) -> Request:
        brief, room = self._fitted(task, sources)
        others = [path for path in sources.texts if path not in chosen and self.site.scope.editable(path)]
        prompt = self.site.render(
            "code_files.md.j2",
            brief=f"{brief}\nYour plan: {plan}\n" if plan else brief,
            files=sources.show(chosen, plan + reply or task.brief, room),
            others=abridge(", ".join(others), min(2000, room // 4)),
            problem=problem,
            reply=abridge(reply, room // 4),
        )
        is_skill = self.site.study.measure.kind == "skill"
        system = self.site.render("code_edit.md.j2", wants_ideas=wants_ideas(self.site), is_skill=is_skill)
        return self._request(task, f"edit-{attempt}", system, prompt)

    def _request(self, task: Task, step: str, system: str, user: str) -> Request:
        cap = None if "max_output_tokens" in self._model.table.model_fields_set else OUTPUT_TOKENS
        return Request(task.key(step), "proposal", system, user, max_output_tokens=cap, loose=True)

    def _ask(self, build: Callable[[], Request], receipts: list[int]) -> Answer:
        answer = ask_fitted(self._model, self.site.receipts, build)
        receipts.append(answer.receipt)
        return answer

    def _read(self, task: Task, path: str) -> str | None:
        """A file's text, or None if it is new. Refuses every path that the model may not write."""
        file, folder = task.workdir / path, task.workdir.resolve()
        plain = path.isprintable() and path == os.path.normpath(path) and not path.startswith("/")
        try:
            inside = plain and ".git" not in path.lower().split("/") and file.resolve() == folder / path
            if not (inside and self.site.scope.editable(path)):
                raise BadEdit(
                    f"{path[:200]!r} is not an editable file. These are: {', '.join(self.site.study.editable)}."
                )
            text = text_of(file)
            if (text is None and file.exists()) or any(parent.is_file() for parent in file.parents):
                raise BadEdit(f"{path} is not a text file that can be edited.")
        except OSError as error:
            raise BadEdit(f"{path[:200]!r} cannot be a file: {error.strerror}.") from None
        return text


def _write(folder: Path, changed: dict[str, str | None], origins: dict[str, str]) -> None:
    """Write and delete the files. One that was renamed keeps its mode."""
    modes = {path: (folder / first).stat().st_mode for path, first in origins.items() if (folder / first).exists()}
    for path, text in changed.items():
        file = folder / path
        if text is None:
            file.unlink()
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode(errors="surrogateescape"))
        if path in modes:
            file.chmod(modes[path])
