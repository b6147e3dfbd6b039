"""One run of an agent program, and what its ending means for the bill."""

import json
import re
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from keepgain.errors import InputError
from keepgain.models.agent_home import Home
from keepgain.models.agent_output import Report
from keepgain.models.agent_presets import PRESETS, Access
from keepgain.models.base import Reply
from keepgain.store.files import Json
from keepgain.store.receipts import NotSent
from keepgain.study.templating import clip
from keepgain.workspace.scratch import remove
from keepgain.workspace.site import Site

_LOGIN = re.compile(
    r"not logged in|log ?in again|/login|api[ _]key|authenticat|usage limit|quota|credit", re.IGNORECASE
)
_BUSY = (429, 529)
_REFUSED = (400, 401, 402, 403, 404, 413, 422)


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

    def problem(self) -> str | None:
        if shutil.which(self.name):
            return None
        return f"`{self.name}` is not on PATH. Install it (npm install -g {PRESETS[self.name].package}), and log in."

    def run(self, prompt: str, folder: Path, access: Access, *, root: Path | None = None, system: str = "") -> Json:
        """Its report and how it ended. `root`, by default `folder`, is what it may write to in the sandbox."""
        preset, shell = PRESETS[self.name], self.site.shell
        home = Home(self.site.scratch / f"home-{secrets.token_hex(4)}", Path.home())
        try:
            try:
                home.mirror()
                arguments, variables = preset.launch(home, access)
            except (InputError, OSError) as error:
                raise NotSent(str(error)) from None
            if self.model:
                arguments += ["--model", self.model]
            if self.usd and preset.cap_flag:
                arguments += [preset.cap_flag, f"{self.usd:.4f}"]
            if system and preset.system_flag:
                home.write(".keepgain-system", system)
                arguments += [preset.system_flag, str(home.path / ".keepgain-system")]
            elif system:
                prompt = f"{system}\n\n{prompt}"
            program = shutil.which(self.name) or self.name
            result = shell.run(
                [program, *arguments, *self.args],
                folder,
                timeout=self.timeout,
                role="proposer",
                root=root,
                env=variables | {"HOME": str(home.path), "NO_COLOR": "1"},
                stdin=prompt,
                writable=[home.path, *home.logins.values()],
            )
        finally:
            home.hand_back()
            remove(home.path)
        report = preset.read(result.stdout, result.status)
        report.steps = [{key: _short(value) for key, value in step.items()} for step in report.steps[-2000:]]
        complaints = [line for line in result.tail(200).splitlines() if not line.startswith(("{", "    at "))]
        return {
            "report": asdict(report),
            "failure": None if result.ok else result.failure(),
            "started": result.limit is not None or result.status < 0 or result.stdout.lstrip().startswith("{"),
            "output": "\n".join(complaints[-20:]),
            "seconds": result.seconds,
        }


def judge(payload: Json) -> Reply:
    """Neither the exit status nor the report is believed alone."""
    report = Report(**payload["report"])
    if report.ended and report.error is None and payload["failure"] is None:
        return _billed("answer", report, "")
    said = report.error or f"it {payload['failure'] or 'gave no closing report'}. {_gist(payload['output'])}"
    reason = clip(" ".join(said.split()), 400).rstrip(".")
    if not (report.steps or report.input_tokens):
        if report.status in _BUSY:
            return Reply("retry", reason=reason)
        refused = report.status in _REFUSED or (report.status is None and _LOGIN.search(report.error or ""))
        if refused or (payload["failure"] and not payload["started"]):
            return Reply("stop", reason=f"{reason}. Check that it works by hand, and is logged in.")
    return _billed("unusable", report, reason)


def _billed(kind: Literal["answer", "unusable"], report: Report, reason: str) -> Reply:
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
    return clip(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 8000, head=0.7)
