"""A coding agent at work in a folder. One receipt covers one agent run."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from keepgain.errors import InputError
from keepgain.models.agent import files as agent_files
from keepgain.models.agent.presets import PRESETS, Access
from keepgain.models.agent.program import Program, read_ending
from keepgain.models.agent.provider import AT_ONCE, NO_CAP, ProgramProvider
from keepgain.models.base import Reply, Request
from keepgain.models.model import Model
from keepgain.models.reasoning import without_reasoning
from keepgain.store.files import Json
from keepgain.study.models import ModelTable
from keepgain.workspace.sandbox import PROPOSER_REACH
from keepgain.workspace.scratch import remove
from keepgain.workspace.site import Site


@dataclass(frozen=True)
class AgentRun:
    status: Literal["ok", "failed", "written_off"]
    """`failed`: it ran, and gave an error or passed a limit. `written_off`: a kill cut it short; never score it."""
    reason: str
    receipt: int
    usd: float | None = None
    text: str = ""
    """Its last message, without reasoning."""
    steps: list[Json] = field(default_factory=list)
    """In order, each `{"text"}`, `{"tool", "input"}` or `{"result"}`."""
    changed: list[str] = field(default_factory=list)
    """The paths in its folder that it wrote or removed, even if it then failed."""
    usage: Json | None = None
    seconds: float | None = None

    def transcript(self) -> str:
        def line(step: Json) -> str:
            if "tool" in step:
                return f"[calls {step['tool']}] {step['input']}"
            return f"[result] {step['result']}" if "result" in step else str(step["text"])

        return "\n".join(map(line, self.steps))


class Agent:
    """An agent program that works in a folder. `name` is a preset, or `<preset>/<model>`."""

    def __init__(
        self, site: Site, name: str, role: str, *, timeout: float, args: Sequence[str] = (), usd: float | None = None
    ) -> None:
        preset, _, model = name.partition("/")
        self.site, self.role = site, role
        self.program = Program(site, preset, model or None, timeout, args, usd)
        self.skills = PRESETS[preset].skills
        """Where in its folder it finds skills. It sees none of the owner's."""
        self._holds_cap = PRESETS[preset].cap_flag is not None
        if usd is None and (cap := site.study.budget.usd) is not None:
            if not self._holds_cap:
                raise InputError(
                    f"`budget.usd` cannot be enforced: {preset} has no way to stop at a dollar limit. {NO_CAP}; "
                    "or give `usd`, the most that you expect one run to cost, which is counted but not enforced."
                )
            self.program = replace(self.program, usd=max(cap / 10, 0.01))

    def describe(self) -> str:
        """One line for the plan."""
        program = self.program
        if problem := program.problem():
            raise InputError(problem)
        if program.usd and self._holds_cap:
            cap = f"it stops at ${program.usd:g} a run, which its last call can overshoot"
        elif program.usd:
            cap = f"no dollar cap can be enforced: ${program.usd:g} a run is only assumed"
        else:
            cap = "no dollar cap" + ("" if self._holds_cap else " can be enforced")
        limit = f"{program.timeout / 60:g} min" if program.timeout >= 60 else f"{program.timeout:g} s"
        return f"{program.label}, at most {limit} a run; {cap}; paid by {program.login().payer}; {self._reach()}"

    def _reach(self) -> str:
        if self.access == "run":
            return f"it runs commands in the sandbox, and they get {PROPOSER_REACH}"
        if self.program.name == "codex":  # its commands cannot be turned off
            return "it edits only its copy, but its commands can read all of your files"
        return "it edits only its copy"

    @property
    def access(self) -> Access:
        return "edit" if self.site.shell.sandbox.absent else "run"

    def run(
        self, request: Request, folder: Path, *, root: Path | None = None, wanted: Callable[[str], bool] | None = None
    ) -> AgentRun:
        """Run it on `request.user`. If this run has paid for that already, `folder` gets the same changes again.

        `wanted` picks the paths that make an edit, which is kept even if the provider then fails. Without it, such a
        run is made again, from the folder as it was. Raises `Blocked` or `OverBudget`.
        """
        work = _Work(self.program, self.access, folder, root, wanted)
        try:
            answer = Model(work, self.role, lambda: self.site.receipts).ask(request)
        finally:
            remove(work.original)
        if answer.status == "written_off" or not work.payload:
            return AgentRun("written_off", answer.reason, answer.receipt)
        payload, report = work.payload, work.payload["report"]
        if answer.reused and (lost := agent_files.restore(folder, payload["files"])):
            reason = f"its receipt could not keep {lost[0]}, which is too large or holds a key"
            return AgentRun("failed", reason, answer.receipt, answer.usd)
        return AgentRun(
            "ok" if answer.ok else "failed",
            answer.reason,
            answer.receipt,
            answer.usd,
            text=without_reasoning(report["text"]),
            steps=_spoken(report["steps"]),
            changed=sorted(payload["files"]),
            usage=answer.usage,
            seconds=payload["seconds"],
        )


def _spoken(steps: list[Json]) -> list[Json]:
    """The steps, less the reasoning that a model wrote into its messages."""
    steps = [{"text": without_reasoning(step["text"])} if "text" in step else step for step in steps]
    return [step for step in steps if step != {"text": ""}]


class _Work(ProgramProvider):
    """One request's run in a folder, as a provider, so that `Model` does the paying and the waiting."""

    def __init__(
        self, program: Program, access: Access, folder: Path, root: Path | None, wanted: Callable[[str], bool] | None
    ) -> None:
        workers = max(program.site.study.parallel.workers, AT_ONCE)
        table = ModelTable.model_validate({"api": "agent", "name": program.label, "concurrency": workers})
        super().__init__(table, program)
        self.access, self.folder, self.root, self.wanted = access, folder, root, wanted
        self.original = program.site.fresh_path("original")
        self.before: agent_files.Stamps | None = None
        self.payload: Json = {}
        """Of the response that was read last."""

    def send(self, body: Json) -> Json:
        if self.wanted is None:
            self._start_afresh()
        if self.wanted is None or self.before is None:
            self.before = agent_files.stamps(self.folder)
        payload = self.program.run(body["prompt"], self.folder, self.access, root=self.root)
        files = agent_files.changes(self.folder, self.before, self.wanted or (lambda path: True))
        return {"payload": payload | {"files": files}}

    def read(self, request: Request, response: Json) -> Reply:
        self.payload = response["payload"]
        edited = self.wanted is not None and any(map(self.wanted, self.payload["files"]))
        return replace(read_ending(self.payload, edited=edited), text="")

    def _start_afresh(self) -> None:
        """Copy the folder before the first try, and put it back before each later one."""
        if self.before is None:
            shutil.copytree(self.folder, self.original, symlinks=True)
        else:
            remove(self.folder)
            shutil.copytree(self.original, self.folder, symlinks=True)
