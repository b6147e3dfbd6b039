"""The managed block of AGENTS.md: its text, and how it enters and leaves a file that is the user's."""

import codecs
import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from evalctl.rows import encode
from keepgain.encoding import Decoded, verbatim
from keepgain.errors import InputError
from keepgain.store.files import write_bytes
from keepgain.trial.subject import TrialSubject

_RULES = """\
## Field trial: one silent record per task

This applies to tasks that began after {activated}, until the host removes this block.

**Eligible tasks.** Every root task, except pure questions and answers, subagents' tasks, and work on this trial or its
recorder. Neither the quality of the result nor the use of {what} ever excludes a task.

**Terminal outcomes.** The end of your turn is not one. A task is still open while an identified, in-scope continuation
can resume it after input, approval, configuration or permission. So a recoverable stop, a request for clarification or
a resumable handoff is neither `failed` nor `abandoned`: record nothing yet, and the task stays eligible.

- `completed`: the objective is achieved, and no required work remains.
- `failed`: it cannot be achieved within the present scope and authority, no continuation is pending, and the task is
  being closed.
- `abandoned`: only when the host says so. Never infer it from the user's silence.

**The single attempt.** Once the terminal outcome is fixed, the primary agent pipes one complete JSON object to the
recorder, in one shell command. Never call the recorder without that input.

```sh
echo {example} | {recorder}
```

- Set `outcome` and `used` to what happened. {version}
- Only if you already know them, add `rework_required` (a boolean) at the top, and beside `"used":true` any of
  `defects_caught_before_terminal`, `added_user_interventions`, `interaction_seconds` (whole numbers) and
  `normal_work_blocked` (a boolean). Leave out what is unknown. Add no other key, text, name or date.
- Do not run {what} to discover a figure or a version.
- Do not ask a question, request approval, retry, report progress or mention the record.
- Whatever the recorder answers, the task's result stays as it is. A failed record is not a failed task.
- If the objective reopens after the attempt, make no second one."""


def default_file() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "AGENTS.md")


def _markers(subject: TrialSubject) -> tuple[str, str]:
    return f"<!-- keepgain trial {subject.name}: begin -->", f"<!-- keepgain trial {subject.name}: end -->"


def _command(words: list[str]) -> str:
    if sys.platform == "win32":
        return "& " + " ".join("'" + word.replace("'", "''") + "'" for word in words)
    return shlex.join(words)


def text(subject: TrialSubject, activated: str) -> str:
    if subject.place:
        what, version = f"the skill or prompt of {subject.place.file}", "The recorder adds the version."
    else:
        what, version = "Ward or Seal", "`version` is null unless the module was used and you already know it."
    example, recorder = shlex.quote(encode(subject.example()).decode()), _command(subject.recorder(subject.root))
    begin, end = _markers(subject)
    rules = _RULES.format(activated=activated, what=what, version=version, example=example, recorder=recorder)
    return f"{begin}\n{rules}\n{end}\n"


@dataclass(frozen=True)
class Placement:
    """Where the block went, and what else must go with it to leave the file as it was."""

    file: str
    newlines: int = 0
    """Line ends that were added before the block."""
    created: bool = False


def _read(path: Path) -> Decoded:
    data = path.read_bytes() if path.exists() else b""
    file = verbatim(data)
    if file.encoding == "utf-8" and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path} is damaged UTF-16 text. Save it as UTF-8, and try again.")
    return file


def _write(path: Path, data: bytes) -> None:
    target = path.resolve()  # AGENTS.md is often a link to a file that other agents share
    write_bytes(target, data, mode=target.stat().st_mode & 0o7777 if target.exists() else 0o600)


def _line_end(text: str) -> str:
    first = re.search(r"\r\n|\r|\n", text)
    return first[0] if first else "\n"


def install(subject: TrialSubject, path: Path, block: str) -> Placement:
    remove(subject, Placement(str(path)))
    file, created = _read(path), not path.exists()
    newlines = 0 if not file.text else 1 if file.text.endswith(("\n", "\r")) else 2
    added = ("\n" * newlines + block).replace("\n", _line_end(file.text))
    _write(path, file.encode(file.text + added))
    return Placement(str(path), newlines, created)


def remove(subject: TrialSubject, placement: Placement) -> bool:
    """Whether there was a block to remove."""
    path = Path(placement.file)
    file = _read(path)
    begin, end = _markers(subject)
    if begin not in file.text and end not in file.text:
        return False
    if file.text.count(begin) != 1 or file.text.count(end) != 1 or file.text.index(end) < file.text.index(begin):
        raise InputError(
            f"{path} no longer has one `{begin}` and then one `{end}`, so it was left alone. "
            "Delete the trial's text from it by hand, and try again."
        )
    before, _, rest = file.text.partition(begin)
    after = re.sub(r"\A[ \t]*(?:\r\n|\r|\n)", "", rest.partition(end)[2])
    # Text that was added below the block must not join the line above it.
    newlines = placement.newlines if after[:1] in ("", "\r", "\n") else min(placement.newlines, 1)
    before = before.removesuffix(_line_end(rest) * newlines)
    if placement.created and not before + after:
        path.resolve().unlink()
    else:
        _write(path, file.encode(before + after))
    return True
