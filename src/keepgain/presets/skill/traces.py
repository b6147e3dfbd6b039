"""What the judge reads of an agent's run: its words, and apart from them the steps that keepgain recorded."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from keepgain.models.agent.run import AgentRun
from keepgain.skills.document import lenient_text
from keepgain.skills.target import Skill
from keepgain.wording import abridge, fence

MAX_TRANSCRIPT = 40_000
MAX_INPUT = 20_000
"""Of one input file, for a model without tools and for the judge."""
_MAX_RESULT = 4_000
_LIKE_A_STEP = re.compile(r"(?i)\[(?=\s*(?:calls|result|wrote)\b)")


def files_text(files: dict[str, bytes], limit: int, heading: str = "File {}:") -> str:
    texts = {name: lenient_text(data) for name, data in files.items()}
    return "".join(
        f"\n\n{heading.format(name)}\n{'(not text)' if text is None else fence(abridge(text, limit))}"
        for name, text in texts.items()
    )


def transcript_of(run: AgentRun, written: dict[str, bytes]) -> tuple[str, tuple[str, ...]]:
    """The transcript, and the steps in it that were recorded. The agent's own words cannot pass for one of those."""
    lines, steps = [], []
    for step in run.steps:
        if "text" in step:
            lines.append(_defused(f"[says] {step['text']}"))
        else:
            steps.append(_defused(replace(run, steps=[step]).transcript()))
            lines.append(steps[-1])
    files = [_defused(files_text({path: data}, _MAX_RESULT, "[wrote] {}").strip()) for path, data in written.items()]
    return abridge("\n".join([*lines, *files]), MAX_TRANSCRIPT, head=0.5), (*steps, *files)


def _defused(step: str) -> str:
    """A step, in which no text after its own label looks like the label of another."""
    return step[0] + _LIKE_A_STEP.sub("[text: ", step[1:])


def first_transcript_of(run: AgentRun, written: dict[str, bytes]) -> str:
    """The transcript as runs up to rule version 2 had it."""
    files = files_text(written, _MAX_RESULT, "The agent wrote {}:")
    return abridge(run.transcript() + files, MAX_TRANSCRIPT, head=0.5)


def without_skill_text(run: AgentRun, skill: Skill) -> tuple[AgentRun, bool]:
    """The run less the skill's own text, which would show the judge the version, and lend it words to quote."""
    steps, loaded = [], False
    rules = {line.strip() for path in skill.prose for line in skill.texts[path].splitlines() if len(line.strip()) > 12}
    rules |= {rule.encode("unicode_escape").decode() for rule in rules}
    for step in run.steps:
        if "result" in step:
            text = str(step["result"])
            quotes_skill = sum(rule in text for rule in rules) >= max(1, min(3, len(rules)))
            step = {"result": "(the skill's text)" if quotes_skill else abridge(text, _MAX_RESULT, head=0.5)}
        elif "tool" in step:
            by_tool = "skill" in str(step["tool"]).lower() and skill.name in str(step["input"])
            loaded |= by_tool or bool(re.search(rf"(?i){re.escape(skill.name)}/skill\.md", str(step["input"])))
        steps.append(step)
    return replace(run, steps=steps), loaded


def written_files(folder: Path, paths: Sequence[str]) -> dict[str, bytes]:
    """Ordinary files only: a link could lead to the owner's."""
    files = {path: folder / path for path in paths[:10]}
    inside = {path: file for path, file in files.items() if file.resolve() == folder.resolve() / path}
    return {path: _start(file) for path, file in inside.items() if file.is_file()}


def _start(file: Path) -> bytes:
    with file.open("rb") as handle:
        return handle.read(4 * _MAX_RESULT)
