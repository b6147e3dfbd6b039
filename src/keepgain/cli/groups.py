"""The groups in which `keepgain --help` lists the commands."""

from typing import Any

from typer.core import TyperGroup

GROUPS = {
    "Start here": ("demo", "init", "run", "status", "promote"),
    "Measure without a run": ("compare", "eval", "check"),
    "Make the changes yourself": ("start", "try", "exec", "finish"),
    "Steer a run": ("stop", "resume", "review", "drop", "reconcile"),
    "Read the results": ("report", "summary", "export", "verify", "archive"),
    "Decide on a finished run": ("confirm", "hold", "ablate", "submit"),
    "Run on a schedule": ("schedule", "prepare", "execute"),
    "Skills and field trials": ("skill", "trial"),
}


class GroupedCommands(TyperGroup):
    # typer keeps the types of these arguments in a private module.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in GROUPS.items():
            shown = [name for name in names if name in self.commands]
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), _first_sentence(self.commands[name].help)) for name in shown])


def _first_sentence(text: str | None) -> str:
    return " ".join((text or "").split()).partition(". ")[0].rstrip(".") + "."
