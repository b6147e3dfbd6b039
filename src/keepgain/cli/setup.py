"""init and check."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from keepgain.cli.climb import opened
from keepgain.cli.options import JsonOption, StudyOption, YesOption, print_json
from keepgain.errors import InputError

app = typer.Typer()


def _option(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text, show_default=False)


@app.command()
def init(
    skill: Annotated[Path | None, typer.Argument(help="A skill folder, or a script, to improve.")] = None,
    goal: Annotated[str, _option("--goal", "What to improve, in one sentence.")] = "",
    command: Annotated[str, _option("--command", "The command that measures a version.")] = "",
    build: Annotated[str, _option("--build", "A command that builds a version first.")] = "",
    metric: Annotated[str, _option("--metric", "The name of the number that it prints; none: its wall time.")] = "",
    regex: Annotated[str, _option("--regex", "Or a pattern whose first group is the number.")] = "",
    jmespath: Annotated[str, _option("--jmespath", "Or a JMESPath expression over its JSON output.")] = "",
    direction: Annotated[str, _option("--direction", "Which way is better: lower or higher.")] = "",
    min_gain: Annotated[str, _option("--min-gain", "The smallest gain worth finding, such as 5%.")] = "",
    editable: Annotated[
        list[str] | None, _option("--editable", "A pattern of files that may change. Repeatable.")
    ] = None,
    link: Annotated[
        list[str] | None, _option("--link", "An untracked path that the commands need. Repeatable.")
    ] = None,
    check: Annotated[list[str] | None, _option("--check", "A command that must still pass. Repeatable.")] = None,
    constraint: Annotated[list[str] | None, _option("--constraint", "A rule for the proposer. Repeatable.")] = None,
    proposer: Annotated[str, _option("--proposer", "claude, codex, gemini, opencode, a model, or a command.")] = "",
    rule: Annotated[str, _option("--rule", "auto, sequential, thrifty, exact, margin or single.")] = "auto",
    experiments: Annotated[int, _option("--experiments", "How many experiments to make; 0: no limit.")] = 50,
    cases: Annotated[Path | None, _option("--cases", "Labelled examples: CSV, TSV, JSON, JSON Lines or xlsx.")] = None,
    prompt: Annotated[Path | None, _option("--prompt", "The prompt to improve; drafted if it does not exist.")] = None,
    inputs: Annotated[list[str] | None, _option("--input", "The column that holds the input. Repeatable.")] = None,
    expected: Annotated[str | None, _option("--expected", "The column that holds the right answer.")] = None,
    model: Annotated[str | None, _option("--model", "openai:<id>, anthropic:<id>, local:<id> or agent:<name>.")] = None,
    fast: Annotated[bool, _option("--fast", "For a skill: 3 experiments in place of 5.")] = False,
    force: Annotated[bool, _option("--force", "Replace the study file if there is one.")] = False,
    study: StudyOption = None,
    yes: YesOption = False,
) -> None:
    """Write a study for a command, a prompt or a skill, from flags or questions."""
    import tomllib

    from keepgain.cli.init_command import Answers, complete, study_text
    from keepgain.store.files import write_bytes
    from keepgain.study.load import validate
    from keepgain.study.place import STUDY_FILE

    path = Path(STUDY_FILE) if study is None else study / STUDY_FILE if study.is_dir() else study
    if path.exists() and not force:
        raise InputError(f"{path} exists already. Edit it, name another with --study, or replace it with --force.")
    if skill:
        from keepgain.cli.init_skill import init_skill

        return init_skill(skill, output=path, model=model, yes=yes, fast=fast, force=force)
    if cases:
        from keepgain.cli.init_cases import init_cases

        folder = path.resolve().parent
        text, lines = init_cases(
            folder, cases=cases, prompt=prompt, model=model, input_columns=inputs or (), expected=expected, goal=goal
        )
    elif prompt:
        raise InputError("A prompt is judged on labelled examples. Name their file with --cases.")
    else:
        lists = (editable or [], link or [], check or [], constraint or [])
        given = Answers(goal, command, metric, regex, jmespath, direction, min_gain, *lists, proposer or model or "")
        text, lines = (
            study_text(complete(replace(given, build=build, rule=rule, experiments=experiments), questions=not yes)),
            [],
        )
    validate(tomllib.loads(text), "The study")
    write_bytes(path, text.encode())
    where = f" --study {path}" if study else ""
    step = "run" if "proposer" in tomllib.loads(text) else "start"
    return print(
        *lines, f"Wrote {path}. Try it out with `keepgain check{where}`, then `keepgain {step}{where}`.", sep="\n"
    )


@app.command()
def check(
    study: StudyOption = None,
    as_json: JsonOption = False,
    yes: Annotated[bool, typer.Option("--yes", hidden=True)] = False,
) -> None:
    """Validate the study, measure its baseline and show the plan. It pays for nothing."""
    from keepgain.cli.plan_text import plan_text
    from keepgain.engine.plan import make_plan
    from keepgain.study.place import find_place

    if (place := find_place(study)).kit:
        from keepgain.measures.kit import check_line

        return print(check_line(place.folder))
    with opened(study) as session:
        session.site.baseline_cache.unlink(missing_ok=True)
        print("Looking at the baseline...", file=sys.stderr)
        plan = make_plan(session, outside=not session.proposers)
    if as_json:
        fields = {"rule": plan.survey.setup.get("rule"), "plan": plan.rows}
        return print_json(fields | {"unprotected": plan.unprotected, "warnings": plan.warnings})
    return print(f"{plan_text(plan)}\nThe study is ready. Next: keepgain {'start' if plan.outside else 'run'}")
