"""The benchmark and checks that a session of pi-autoresearch left in a project."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from keepgain.project.findings import Benchmark, Direction, Findings
from keepgain.project.sources import without
from keepgain.project.tree import Tree
from keepgain.workspace.scope import patterns

_LAYOUTS = (
    (".auto/measure.sh", ".auto/checks.sh", ".auto/log.jsonl", ".auto/prompt.md"),
    ("autoresearch.sh", "autoresearch.checks.sh", "autoresearch.jsonl", "autoresearch.md"),
)
_RECORDS = ("log.jsonl", "prompt.md", "ideas.md", "config.json", "hooks")


def with_autoresearch(tree: Tree, found: Findings) -> Findings:
    """The findings, with the session's benchmark first, and its checks in place of the project's tests."""
    for measure, checks, log, prompt in _LAYOUTS:
        if (tree.root / measure).is_file():
            metric, direction = _primary(tree.text(log), tree.text(prompt))
            benchmark = Benchmark("pi-autoresearch", f"bash {measure}", metric, direction, pick="last")
            scripts = [path for path in (measure, checks) if (tree.root / path).is_file()]
            untracked = [path for path in scripts if path not in tree]
            if measure in untracked and measure.startswith(".auto/"):  # it may call other programs there
                others = (path for path in (tree.root / ".auto").iterdir() if path.name not in _RECORDS)
                untracked = sorted(f".auto/{path.name}" for path in others)
            return replace(
                found,
                sources=without(_in_scope(tree, prompt) or found.sources, [path for path in scripts if path in tree]),
                benchmarks=[benchmark, *found.benchmarks],
                tests=[f"bash {checks}"] if checks in scripts else found.tests,
                untracked=[*found.untracked, *untracked],
            )
    return found


def _in_scope(tree: Tree, prompt: str) -> list[str]:
    """The paths that open the lines under the prompt's heading "Files in Scope", where they name any file."""
    section = re.search(r"(?ims)^#+ *files in scope *$(.*?)(?=^# |^## |\Z)", tree.text(prompt))
    names = re.findall(r"^[-*|\s]*`?(?:\./)?(\w[\w./*-]*\w/?)", section[1] if section else "", re.MULTILINE)
    lines = [f"/{name}**" if name.endswith("/") else f"/{name}" for name in dict.fromkeys(names)]
    return [line for line in lines if any(patterns("editable", [line]).match_files(tree.files))]


def _primary(log: str, prompt: str) -> tuple[str | None, Direction]:
    """The metric that the session went by, and its direction. The log has them, and else perhaps the prompt."""
    for line in reversed(log.splitlines()):
        with suppress(ValueError):
            match json.loads(line):
                case {"type": "config", "metricName": str(name), **rest}:
                    return name, "higher" if rest.get("bestDirection") == "higher" else "lower"
    if named := re.search(r"(?i)primary[^:\n]*:[\s*`]*([\w.]+).*?\b(lower|higher) is better", prompt):
        return named[1], "higher" if named[2].lower() == "higher" else "lower"
    return None, "lower"
