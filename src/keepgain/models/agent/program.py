"""One run of an agent program, and what its ending means for the bill."""

import json
import re
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from keepgain.errors import InputError
from keepgain.models.agent.home import Home
from keepgain.models.agent.login import Login, Owner, refreshing_alone
from keepgain.models.agent.output import AgentReport
from keepgain.models.agent.presets import PRESETS, Access, Start
from keepgain.models.base import Reply
from keepgain.store.files import Json
from keepgain.store.orders import NotSent
from keepgain.wording import abridge
from keepgain.workspace.scratch import remove
from keepgain.workspace.shell import CommandResult
from keepgain.workspace.site import Site

_LOGIN = re.compile(
    r"not logged in|log ?in again|/login|api[ _]key|authenticat|usage limit|quota|credit", re.IGNORECASE
)
_LOGIN_ADVICE = (
    "Check that it works by hand, and is logged in. If it does, name the files and variables that its login needs "
    "in `sandbox.readable` and `sandbox.pass_env`."
)
_RETRYING = re.compile(r"^Attempt \d+ failed", re.MULTILINE)
_BUSY = (429, 529)
_REFUSED = (400, 401, 402, 403, 404, 413, 422)
_LOCKED_OUT = (401, 402, 403)


def installed() -> list[str]:
    return [name for name in PRESETS if shutil.which(name)]


@dataclass(frozen=True)
class Program:
    site: Site
    name: str
    model: str | None = None
    timeout: float = 1800.0
    args: Sequence[str] = ()
    usd: float | None = None

    def __post_init__(self) -> None:
        if self.name not in PRESETS:
            raise InputError(f'There is no agent "{self.name}". Name one of {", ".join(PRESETS)}.')

    @property
    def label(self) -> str:
        return f"{self.name}/{self.model}" if self.model else self.name

    @property
    def owner(self) -> Owner:
        return Owner(Path.home(), self.site.base, self.site.shell.sandbox.environment("proposer", self.site.base))

    def login(self) -> Login:
        return PRESETS[self.name].login(self.owner, self.model)

    def problem(self) -> str | None:
        if shutil.which(self.name):
            return self.login().problem
        return f"`{self.name}` is not on PATH. Install it (npm install -g {PRESETS[self.name].package}), and log in."

    def run(self, prompt: str, folder: Path, access: Access, *, root: Path | None = None, system: str = "") -> Json:
        """Its report and how it ended. `root`, by default `folder`, is what it may write to in the sandbox."""
        preset = PRESETS[self.name]
        if system and not preset.system_flag:
            prompt = f"{system}\n\n{prompt}"
        home = Home(self.site.fresh_path("home"), Path.home())
        with refreshing_alone(self.login, self.timeout):
            try:
                command, variables = self._prepare(home, folder, access, system)
                result = self.site.shell.run(
                    command,
                    folder,
                    timeout=self.timeout,
                    role="proposer",
                    root=root,
                    env=variables | {"HOME": str(home.path), "NO_COLOR": "1"},
                    stdin=prompt,
                    writable=[home.path, *home.writable],
                    covered=home.covered,
                )
            finally:
                remove(home.path)
        for path in home.appeared():
            print(f"{path} appeared while {self.name} ran. If you did not make it, remove it.", file=sys.stderr)
        return _payload(preset.read(result.stdout, result.status), result)

    def _prepare(self, home: Home, folder: Path, access: Access, system: str) -> tuple[list[str], dict[str, str]]:
        """Fill its home folder, and give its command and variables."""
        preset = PRESETS[self.name]
        try:
            home.mirror()
            arguments, variables = preset.launch(Start(self.owner, self.login(), home, folder, access))
            if system and preset.system_flag:
                home.write(".keepgain-system", system)
                arguments += [preset.system_flag, str(home.path / ".keepgain-system")]
        except (InputError, OSError) as error:
            raise NotSent(str(error)) from None
        if self.model:
            arguments += ["--model", self.model]
        if self.usd and preset.cap_flag:
            arguments += [preset.cap_flag, f"{self.usd:.4f}"]
        return [shutil.which(self.name) or self.name, *arguments, *self.args], variables


def _payload(report: AgentReport, result: CommandResult) -> Json:
    report.steps = [{key: _short(value) for key, value in step.items()} for step in report.steps[-2000:]]
    if result.limit == "timeout":  # gemini tells of its retries only on standard error
        report.outage |= bool(_RETRYING.search(result.output.rpartition('\n{"type"')[2]))
    elif report.error is None:
        report.outage = False
    complaints = [line for line in result.tail(200).splitlines() if not line.startswith(("{", "    at "))]
    return {
        "v": 2,
        "report": asdict(report),
        "failure": None if result.ok else result.failure(),
        "started": result.limit is not None or result.status < 0 or result.stdout.lstrip().startswith("{"),
        "output": "\n".join(complaints[-20:]),
        "seconds": result.seconds,
    }


def read_ending(payload: Json, *, edited: bool = False) -> Reply:
    """What a run's ending means. Neither the exit status nor the report is believed alone.

    A run that the provider cut short is made again, unless it had `edited`, and so left something to measure.
    """
    report = AgentReport(**payload["report"])
    if report.ended and report.error is None and payload["failure"] is None:
        return _billed("answer", report, "")
    said = report.error or f"it {payload['failure'] or 'gave no closing report'}. {_gist(payload['output'])}"
    reason = abridge(" ".join(said.split()), 400).rstrip(".")
    if edited:
        return _billed("unusable", report, reason)
    wait = None
    if report.resets_at and report.resets_at > time.time():
        wait = report.resets_at - time.time()
        reason += time.strftime(". The limit resets on %a %d %b at %H:%M", time.localtime(report.resets_at))
    down = report.outage or report.resets_at is not None
    worked = bool(report.steps or report.input_tokens)
    if not worked:
        if report.status in _BUSY or (down and report.ended):
            return Reply("retry", reason=reason, wait=wait)
        refused = report.status in _REFUSED or (report.status is None and _LOGIN.search(report.error or ""))
        if refused or (payload["failure"] and not payload["started"]):
            return Reply("stop", reason=f"{reason}. {_LOGIN_ADVICE}")
    # A login or credit that ends in mid-run is no fault of the proposer's: the next try is refused, and blocks.
    locked_out = report.status in _LOCKED_OUT or (report.status is None and _LOGIN.search(report.error or ""))
    # Receipts of format 1 were settled as billed, and must read the same again.
    if (down or locked_out) and "v" in payload:
        return replace(_billed("failed", report, reason), wait=wait, worked=worked)
    return _billed("unusable", report, reason)


def _billed(kind: Literal["answer", "unusable", "failed"], report: AgentReport, reason: str) -> Reply:
    # A call that failed in mid-flight is in none of its sums.
    counted = report.ended and bool(report.input_tokens)
    return Reply(
        kind,
        text=report.text,
        reason=reason,
        usd=report.usd if counted else None,
        usage={"input_tokens": report.input_tokens, "output_tokens": report.output_tokens} if counted else None,
    )


def _gist(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and not line.lower().startswith("warning")]
    return " ".join([line for line in lines if "error" in line.lower()][:2] or lines[-2:])


def _short(value: object) -> str:
    return abridge(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 8000, head=0.7)
