"""init and check."""

import shlex
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from keepgain.cli.options import JsonOption, StudyOption, YesOption, print_json
from keepgain.errors import InputError
from keepgain.report.text import printable
from keepgain.report.view import study_option
from keepgain.store.files import write_bytes
from keepgain.study.place import STUDY_FILE, find_place

app = typer.Typer()


def _option(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text, show_default=False)


@app.command()
def init(
    skill: Annotated[Path | None, typer.Argument(help="A skill folder, a script, or a promptfooconfig.yaml.")] = None,
    goal: Annotated[str, _option("--goal", "What to improve, in one sentence.")] = "",
    command: Annotated[str, _option("--command", "What measures a version; with --cases, your program.")] = "",
    build: Annotated[str | None, _option("--build", "A command that builds a version first; '' for none.")] = None,
    metric: Annotated[
        list[str] | None, _option("--metric", "A number that it prints; none: its wall time. Repeat it for a suite.")
    ] = None,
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
    check: Annotated[list[str] | None, _option("--check", "A command that must still pass, or ''. Repeatable.")] = None,
    constraint: Annotated[list[str] | None, _option("--constraint", "A rule for the proposer. Repeatable.")] = None,
    proposer: Annotated[str, _option("--proposer", "An agent such as claude, a model, a command or none.")] = "",
    rule: Annotated[
        str, _option("--rule", "auto, bayes, sequential, thrifty, exact, margin, single or must-have.")
    ] = "",
    experiments: Annotated[int | None, _option("--experiments", "How many experiments to make; 0: no limit.")] = None,
    cases: Annotated[Path | None, _option("--cases", "Labelled examples: CSV, TSV, JSON, JSON Lines or xlsx.")] = None,
    prompt: Annotated[list[Path] | None, _option("--prompt", "A prompt: a file, or app.py:NAME. Repeatable.")] = None,
    inputs: Annotated[list[str] | None, _option("--input", "The column that holds the input. Repeatable.")] = None,
    expected: Annotated[str | None, _option("--expected", "The column that holds the right answer.")] = None,
    rubric: Annotated[list[str] | None, _option("--rubric", "What is true of a good answer. Repeatable.")] = None,
    judge: Annotated[str | None, _option("--judge", "The model that grades by the rubric, or judges a skill.")] = None,
    model: Annotated[
        str | None,
        _option("--model", "openai:<id> (also at $OPENAI_BASE_URL), anthropic:<id>, local:<hub id> or agent:<name>."),
    ] = None,
    fast: Annotated[bool, _option("--fast", "For a skill: 3 experiments in place of 5.")] = False,
    force: Annotated[bool, _option("--force", "Replace the study file if there is one.")] = False,
    study: StudyOption = None,
    yes: YesOption = False,
) -> None:
    """Write a study for a command, a prompt or a skill, from what it finds, flags and questions."""
    from keepgain.cli.init.text import Common

    path = Path(STUDY_FILE) if study is None else study / STUDY_FILE if study.is_dir() else study
    if path.exists() and not force:
        raise InputError(f"{path} exists already. Edit it, name another with --study, or replace it with --force.")
    if prompt and not cases:
        raise InputError("A prompt is judged on labelled examples. Name their file with --cases.")
    common = Common(goal, link or [], check or [], constraint or [], proposer, rule, experiments)
    of_command = {"command": command, "build": build, "metric": metric, "regex": regex, "jmespath": jmespath}
    of_command |= {"direction": direction, "min_gain": min_gain}
    of_cases = {"cases": cases, "input": inputs, "expected": expected}
    of_rubric = {"rubric": rubric, "judge": judge}
    if skill and _is_promptfoo(skill):
        from keepgain.cli.init.promptfoo.study import init_promptfoo

        _refuse({**of_command, **of_cases, "editable": editable, "fast": fast}, "promptfoo's tests")
        text, lines = init_promptfoo(
            path.resolve().parent, skill, model=model, rubric=rubric or (), judge=judge, force=force, common=common
        )
        _write(path, text, lines, named=study is not None)
    elif skill:
        from keepgain.cli.init.skill import init_skill

        _refuse({**of_command, **of_cases, "rubric": rubric, "editable": editable}, "a skill")
        init_skill(skill, common, output=path, model=model, judge=judge, yes=yes, fast=fast, force=force)
    elif cases:
        from keepgain.cli.init.cases import init_cases
        from keepgain.cli.init.program import OwnProgram

        allowed = {"metric": None, "command": None}
        _refuse({**of_command, **allowed, "editable": not command and editable, "fast": fast}, "a prompt")
        folder = path.resolve().parent
        text, lines = init_cases(
            folder,
            cases=cases,
            prompt=prompt,
            model=model,
            input_columns=inputs or (),
            expected=expected,
            rubric=rubric or (),
            judge=judge,
            metric=" and ".join(metric or []) or None,
            common=common,
            program=OwnProgram(folder, command, editable or ()) if command else None,
        )
        _write(path, text, lines, named=study is not None)
    else:
        from keepgain.cli.init.code import init_code
        from keepgain.cli.init.command import Answers

        _refuse({**of_cases, **of_rubric, "fast": fast}, "a command")
        names = list(dict.fromkeys(filter(None, metric or [])))
        flags: dict[str, Any] = vars(common) | of_command
        flags |= {"editable": editable or [], "proposer": proposer or model or ""}
        flags |= {"build": build or "", "metric": names if len(names) > 1 else "".join(names)}
        text, lines = init_code(path, Answers(**flags), no_build=build == "", yes=yes)
        _write(path, text, lines, named=study is not None)


def _is_promptfoo(path: Path) -> bool:
    return not path.is_dir() and (path.suffix in (".yaml", ".yml", ".json") or path.name.startswith("promptfooconfig"))


def _refuse(flags: dict[str, object], kind: str) -> None:
    if given := [f"--{name.replace('_', '-')}" for name, value in flags.items() if value]:
        raise InputError(f"{given[0]} is not for a study of {kind}. Leave it out.")


def _write(path: Path, text: str, lines: list[str], *, named: bool) -> None:
    from keepgain.study.load import validate

    step = "run" if validate(tomllib.loads(text), "The study").proposer else "start"
    write_bytes(path, text.encode(errors="replace"))
    where = f" --study {shlex.quote(str(path))}" if named else ""
    for line in (*lines, f"Wrote {path}. Try it out with `keepgain check{where}`, then `keepgain {step}{where}`."):
        print(printable(line))


@app.command()
def check(
    study: StudyOption = None,
    as_json: JsonOption = False,
    yes: Annotated[bool, typer.Option("--yes", hidden=True)] = False,
) -> None:
    """Validate the study, measure its baseline and show the plan, or all that is wrong. It pays for nothing."""
    from keepgain.cli.plan_text import plan_text, request_text
    from keepgain.engine.checkup import check_study

    place = find_place(study)
    if line := place.check_line():
        return print(line)
    print("Looking at the baseline...", file=sys.stderr)
    plan = check_study(place)
    if as_json:
        fields: dict[str, object] = {"rule": plan.survey.terms.rule, "plan": plan.rows}
        fields |= {"request": plan.survey.request} if plan.survey.request else {}
        return print_json(fields | {"unprotected": plan.unprotected, "warnings": plan.warnings})
    step = "start" if plan.outside else "run"
    return print(
        f"{plan_text(plan)}{request_text(plan)}\nThe study is ready. Next: keepgain {step}{study_option(place)}"
    )
