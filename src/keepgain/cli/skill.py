"""`keepgain skill`: check a skill, write its test plan, install keepgain's own."""

import os
from pathlib import Path
from typing import Annotated

import typer

from keepgain.cli.options import JsonOption, StudyOption, YesOption, agrees, print_json
from keepgain.engine.activity import locked
from keepgain.errors import Blocked, InputError
from keepgain.report.text import printable
from keepgain.report.view import study_option
from keepgain.study.place import find_place

app = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="Check a skill, write its test plan, or install keepgain's own skill.")
app.add_typer(group, name="skill")


@group.command()
def check(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The skill's folder, or its SKILL.md.")],
    allow: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A text that is meant to be there; may be repeated.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Look for broken frontmatter, secrets, personal data, missing scripts and tools. Exits 1 on a find."""
    from keepgain.report.skill.plan import review_json, review_text
    from keepgain.skills.review import review
    from keepgain.skills.target import locate, read_skill

    skill = read_skill(folder)
    found = review(skill, locate(folder), allow or ())
    if as_json:
        print_json(review_json(skill, found))
    else:
        print(printable(review_text(skill, found)))
    raise typer.Exit(1 if found.findings else 0)


@group.command()
def plan(
    more: Annotated[
        int | None, typer.Option(min=0, max=1000, metavar="N", help="Add N new cases; by default, fill the splits.")
    ] = None,
    study: StudyOption = None,
    yes: YesOption = False,
) -> None:
    """Import the skill's own tests into the plan, have a model write the rest, and show it for review."""
    write_plan(study, more, yes)


def write_plan(study: Path | None, more: int | None, yes: bool) -> None:
    from keepgain.report.skill.plan import plan_text
    from keepgain.skills.drafting import draft
    from keepgain.study.load import load_study
    from keepgain.workspace.site import Site

    place = find_place(study)
    with locked(place):
        site = Site(place, load_study(place))
        if site.folder.pending.exists():
            raise Blocked("A run is open, and its plan is frozen. Finish it first: `keepgain resume` or `finish`.")
        try:
            drafted = draft(site, more, lambda question: agrees(question, yes))
        finally:
            site.close()
    option = study_option(place)
    if not drafted.plan.items:
        advice = f"`keepgain skill plan{option}` tries again, and also imports tests from the skill's evals/ folder."
        raise InputError("\n".join(["The plan has no case yet.", *drafted.notes, advice]))
    print(printable("\n".join([plan_text(drafted.plan), *drafted.notes])))
    print(printable(f"Review and edit {os.path.relpath(drafted.path)}. `keepgain run{option}` freezes it."))


@group.command()
def install(
    agent: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="claude, codex, gemini, opencode or hermes; by default all of them."),
    ] = None,
    user: Annotated[bool, typer.Option("--user", help="Install in your home folder, not in this project.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a copy that was edited.")] = False,
) -> None:
    """Install the skill with which an agent in a chat drives keepgain."""
    from keepgain.skills import install as shipped

    for path in shipped.install(agent or (), Path.home() if user else Path.cwd(), force=force):
        print(printable(f"Installed {path}"))
