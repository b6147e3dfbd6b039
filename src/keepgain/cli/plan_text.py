"""The plan, as the owner reads it."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from keepgain.report.text import one_line

if TYPE_CHECKING:
    from keepgain.engine.plan import Plan


def table(rows: Sequence[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in rows) + 2
    return "\n".join(_wrapped(f"  {one_line(label):<{width}}", text) for label, text in rows)


def _wrapped(lead: str, text: str) -> str:
    room = max(shutil.get_terminal_size().columns - len(lead) - 1, 30) if sys.stdout.isatty() else sys.maxsize
    lines = textwrap.wrap(one_line(text), room, break_long_words=False, break_on_hyphens=False)
    return lead + f"\n{' ' * len(lead)}".join(lines)


def plan_text(plan: "Plan") -> str:
    parts = [f"Plan\n{table(plan.rows)}", f"How the score could be gamed, and what blocks that\n{table(plan.gaming)}"]
    for title, lines in (("Not enforced", plan.unprotected), ("Warnings", plan.warnings)):
        if lines:
            parts.append("\n".join([title, *(_wrapped("  - ", line) for line in lines)]))
    return "\n\n".join(parts) + "\n"
