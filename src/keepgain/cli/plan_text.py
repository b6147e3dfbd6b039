"""The plan, as the owner reads it."""

import json
import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from keepgain.report.text import labelled, one_line, printable

if TYPE_CHECKING:
    from keepgain.engine.plan import Plan


def _wrapped(rows: Sequence[tuple[str, str]], indent: int) -> str:
    width = max(shutil.get_terminal_size().columns - indent - 1, 30) if sys.stdout.isatty() else sys.maxsize
    return labelled([(f"  {one_line(label)}", text) for label, text in rows], indent, width)


def table(rows: Sequence[tuple[str, str]]) -> str:
    return _wrapped(rows, max(len(label) for label, _ in rows) + 4)


def plan_text(plan: "Plan") -> str:
    parts = [f"Plan\n{table(plan.rows)}", f"How the score could be gamed, and what blocks that\n{table(plan.gaming)}"]
    for title, lines in (("Not enforced", plan.unprotected), ("Warnings", plan.warnings)):
        if lines:
            parts.append("\n".join([title, _wrapped([("-", line) for line in lines], 4)]))
    return "\n\n".join(parts) + "\n"


def request_text(plan: "Plan") -> str:
    if not plan.survey.request:
        return ""
    body = json.dumps(plan.survey.request, indent=2, ensure_ascii=False)
    return f"\nOne request, as it will be sent\n{textwrap.indent(printable(body), '  ')}\n"
