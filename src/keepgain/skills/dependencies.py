"""The `dependencies` mapping of a skill's frontmatter: tools, env, skills, verify commands and compositions."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keepgain.skills.document import Document, Unreadable, read_document
from keepgain.skills.findings import COMPOSITIONS, DEPENDENCIES, Finding
from keepgain.store.files import Json

MAX_DEPTH = 3
STEP_SECONDS = 30.0
SKILL_HOMES = (".hermes/skills", ".claude/skills", ".agents/skills", ".codex/skills", ".gemini/skills")

RunCommand = Callable[[str | list[str]], tuple[int | None, str]]
"""Runs a command in a copy of the skill. Gives its exit status (None after a timeout) and both streams, joined."""


@dataclass(frozen=True)
class VerifyStep:
    cmd: str
    expect: str = ""
    expect_gt: int | None = None

    def fault(self, status: int | None, output: str) -> str | None:
        if status is None:
            return f"took over {STEP_SECONDS:g} s"
        if self.expect:
            return None if self.expect in output else f"did not print {self.expect!r}"
        if self.expect_gt is not None:
            above = re.fullmatch(r"[+-]?[0-9]{1,30}", output.strip()) and int(output) > self.expect_gt
            return None if above else f"did not print a whole number above {self.expect_gt}"
        return f"exited with {status}" if status else None


@dataclass(frozen=True)
class Dependencies:
    path: str = "SKILL.md"
    line: int = 1
    tools: list[str] = field(default_factory=list)
    env: list[str] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)
    verify: list[VerifyStep] = field(default_factory=list)
    compositions: list[tuple[str, list[VerifyStep]]] = field(default_factory=list)

    @property
    def commands(self) -> list[str]:
        return [step.cmd for step in (*self.verify, *(step for _, steps in self.compositions for step in steps))]

    def finding(self, message: str, check: str = DEPENDENCIES, key: str = "") -> Finding:
        return Finding(check, self.path, self.line, message, key or message)


def declared(document: Document | None) -> Dependencies:
    """The dependencies in the frontmatter. A list of packages, or a sentence, under that key declares none."""
    table = document.meta.get("dependencies") if document else None
    if document is None or not isinstance(table, dict):
        return Dependencies()
    line = document.line_of("dependencies")
    try:
        compositions = [_composition(item) for item in _items(table, "compositions")]
        verify = [_step(item) for item in _items(table, "verify")]
        tools, env, skills = (_names(table, key) for key in ("tools", "env", "skills"))
    except ValueError as error:
        raise Unreadable(document.path, line, f"in `dependencies`, {error}.") from None
    return Dependencies(document.path, line, tools, env, skills, verify, compositions)


def _items(table: dict[str, Any], key: str) -> list[Any]:
    value = table.get(key)
    return value if isinstance(value, list) else [] if value is None else [value]


def _names(table: dict[str, Any], key: str) -> list[str]:
    names = _items(table, key)
    if not all(isinstance(name, str) and name.strip() and "\0" not in name for name in names):
        raise ValueError(f"`{key}` must be a list of names. Write `{key}: [one, two]`")
    return names


def _step(item: object) -> VerifyStep:
    if not isinstance(item, dict) or not isinstance(item.get("cmd"), str):
        raise ValueError('each check needs a command. Write `- cmd: "tool --version"`')
    expect, above = item.get("expect"), item.get("expect_gt")
    if not isinstance(expect, str | None):
        raise ValueError("`expect` must be text. Put it in double quotes")
    if isinstance(above, bool) or not isinstance(above, int | None):
        raise ValueError("`expect_gt` must be a whole number. Write `expect_gt: 0`")
    return VerifyStep(item["cmd"], expect or "", above)


def _composition(item: object) -> tuple[str, list[VerifyStep]]:
    if not isinstance(item, dict) or not isinstance(item.get("name"), str) or not item.get("steps"):
        raise ValueError("each composition needs `name` and `steps`. Add them")
    return item["name"], [_step(step) for step in _items(item, "steps")]


@dataclass
class Needs:
    """What a skill and the skills below it need, as far as can be told without running anything."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    below: dict[Path, Dependencies] = field(default_factory=dict)
    """The skills that it depends on, by folder."""


def resolve(own: Dependencies, folder: Path, env: Mapping[str, str] = os.environ) -> Needs:
    """Check the dependencies, breadth first, so that a skill on two routes is checked once, at its least depth."""
    needs, folder = Needs(), folder.resolve()
    queue: list[tuple[Dependencies, tuple[Path, ...]]] = [(own, (folder,))]
    for wanted, route in queue:
        via = f"{' -> '.join(step.name for step in route)}: " if len(route) > 1 else ""
        needs.findings += [own.finding(via + fault) for fault in _absent(wanted, env)]
        for name in wanted.skills:
            found = folder if name == folder.name else find_skill(name, folder)
            chain = " -> ".join([*(step.name for step in route), name])
            if found in route:
                needs.notes.append(own.finding(f"skills depend on each other: {chain}. Each was checked once."))
            elif found in needs.below:
                continue
            elif len(route) > MAX_DEPTH:
                needs.notes.append(own.finding(f"{chain} is more than {MAX_DEPTH} deep, so it was not checked."))
            elif found is None:
                needs.findings.append(own.finding(f"{via}the skill {name} is not installed. Put it beside this one."))
            else:
                try:
                    needs.below[found] = declared(read_document((found / "SKILL.md").read_bytes(), f"{name}/SKILL.md"))
                except Unreadable as error:
                    needs.findings.append(own.finding(str(error)))
                else:
                    queue.append((needs.below[found], (*route, found)))
    return needs


def _absent(wanted: Dependencies, env: Mapping[str, str]) -> Iterator[str]:
    for tool in wanted.tools:
        if not shutil.which(tool, path=env.get("PATH")):
            yield f"the tool {tool} is not on PATH. Install it."
    for name in wanted.env:
        if not env.get(name) and not _hermes_sets(name):
            yield f"the variable {name} is not set. Set it."


def _hermes_sets(name: str) -> bool:
    file = Path.home() / ".hermes" / ".env"
    assigned = rf"""(?m)^\s*(?:export\s+)?{re.escape(name)}[ \t]*=[ \t]*["']?[^\s"']"""
    return file.is_file() and bool(re.search(assigned, file.read_text("utf-8-sig", "replace")))


def find_skill(name: str, beside: Path) -> Path | None:
    """A skill's folder: beside the skill that needs it, or where an agent looks, with or without a category folder."""
    if not re.fullmatch(r"\w[\w.-]*(?:/\w[\w.-]*)?", name):
        return None
    homes = [Path.home() / home for home in SKILL_HOMES]
    places = [beside.parent / name, *(home / name for home in homes)]
    places += [place for home in homes for place in sorted(home.glob(f"*/{name}"))]
    return next((place.resolve() for place in places if (place / "SKILL.md").is_file()), None)


def exercise(wanted: Dependencies, run: RunCommand) -> tuple[list[Finding], list[Json]]:
    """Run the verify commands, then every step of each composition. Output is not kept: it may hold secrets."""
    findings, results = [], []
    for step in wanted.verify:
        if fault := step.fault(*run(step.cmd)):
            findings.append(wanted.finding(f"the verify command `{step.cmd}` {fault}.", key=step.cmd))
    for name, steps in wanted.compositions:
        faults = [(step.cmd, step.fault(*run(step.cmd))) for step in steps]
        rows = [{"cmd": cmd, "passed": not fault, "fault": fault} for cmd, fault in faults]
        results.append({"name": name, "passed": all(row["passed"] for row in rows), "steps": rows})
        messages = [(cmd, f"in the composition {name}, `{cmd}` {fault}.") for cmd, fault in faults if fault]
        findings += [wanted.finding(message, COMPOSITIONS, name + cmd) for cmd, message in messages]
    return findings, results
