"""`compare` and `eval`: measure versions, and open no run."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keepgain.cli.options import JsonOption, StudyOption, print_json, require_yes
from keepgain.errors import InputError

if TYPE_CHECKING:
    from keepgain.compare.options import Options
    from keepgain.compare.result import Result

app = typer.Typer()
INTERRUPTED = 130

Command = Annotated[str | None, typer.Option("--command", "-c", help="What to measure. With it, no study is needed.")]
Metric = Annotated[
    list[str] | None,
    typer.Option(
        "--metric", "-m", metavar="NAME", help="A number that it prints; by default its wall time. Repeat for a suite."
    ),
]
Direction = Annotated[
    str | None,
    typer.Option("--direction", help="lower or higher, unless the metric's name says which is better."),
]
Build = Annotated[str | None, typer.Option("--build", help="A command that builds each version first.")]
Include = Annotated[
    list[str] | None,
    typer.Option("--include", metavar="PATH", help="Give every version this file or folder as on disk. Repeatable."),
]
Link = Annotated[
    list[str] | None, typer.Option("--link", metavar="PATH", help="An ignored path that the command needs. Repeatable.")
]
Keys = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any key of the study, as sandbox.network=true. Repeatable."),
]
Count = Annotated[
    int | None, typer.Option("--count", "-n", min=1, metavar="N", help="How many measurements of a version, or cases.")
]
Usd = Annotated[float | None, typer.Option("--usd", help="The cap on dollars; by default the study's.")]
Calls = Annotated[int | None, typer.Option("--calls", help="The cap on paid calls; by default the study's.")]
Again = Annotated[bool, typer.Option("--again", help="Pay for new answers, though the same were bought today.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Approve the paid calls, up to the cap.")]
Markdown = Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")]


@app.command()
def compare(
    a: Annotated[
        str | None,
        typer.Argument(metavar="A", help="A git revision, a range, a prompt file or a model; by default HEAD."),
    ] = None,
    b: Annotated[str | None, typer.Argument(metavar="B", help="Another; by default . for the working tree.")] = None,
    command: Command = None,
    metric: Metric = None,
    direction: Direction = None,
    build: Build = None,
    include: Include = None,
    link: Link = None,
    keys: Keys = None,
    count: Count = None,
    fail_if_worse: Annotated[bool, typer.Option("--fail-if-worse", help="Exit with 1 on a shown regression.")] = False,
    by: Annotated[
        str | None, typer.Option("--by", metavar="PERCENT", help="Fail only if it is worse by more than this, as 2%.")
    ] = None,
    usd: Usd = None,
    calls: Calls = None,
    again: Again = False,
    study: StudyOption = None,
    yes: Yes = False,
    markdown: Markdown = False,
    as_json: JsonOption = False,
) -> None:
    """Say whether B is better than A: two revisions, prompts or models. It opens no run."""
    from keepgain.compare import measuring

    allowed = _fraction(by) if by is not None else 0.0
    flags = _study_keys(command, metric, direction, build, include, link, usd, calls)
    options = _options(study, flags, keys, count, again=again, yes=yes)
    names = [name for name in (a, b) if name is not None]
    result = _show(lambda: measuring.compare(names, options), markdown=markdown, as_json=as_json)
    terms = result.state.terms
    if not (terms.relative or terms.points):  # the gain is in the metric's unit
        allowed *= abs(result.scored[0].score.mean)
    if (fail_if_worse or by) and result.loses_more_than(allowed):
        raise typer.Exit(1)


@app.command("eval")
def eval_(
    version: Annotated[
        str | None,
        typer.Argument(metavar="VERSION", help="A revision, prompt file or model; by default the working tree."),
    ] = None,
    command: Command = None,
    metric: Metric = None,
    direction: Direction = None,
    build: Build = None,
    include: Include = None,
    link: Link = None,
    keys: Keys = None,
    count: Count = None,
    usd: Usd = None,
    calls: Calls = None,
    again: Again = False,
    study: StudyOption = None,
    yes: Yes = False,
    markdown: Markdown = False,
    as_json: JsonOption = False,
) -> None:
    """Score one revision, prompt or model. It opens no run, and exits with 1 if a check fails."""
    from keepgain.compare import measuring

    flags = _study_keys(command, metric, direction, build, include, link, usd, calls)
    options = _options(study, flags, keys, count, again=again, yes=yes)
    if _show(lambda: measuring.evaluate(version, options), markdown=markdown, as_json=as_json).objection:
        raise typer.Exit(1)


def _study_keys(*values: object) -> dict[str, object]:
    """The flags that were given, by the key of the study that each stands for."""
    measure = ("measure.command", "measure.metric", "measure.direction", "measure.build")
    keys = zip((*measure, "include", "link", "budget.usd", "budget.calls"), values, strict=True)
    return {key: value for key, value in keys if value is not None}


def _options(
    study: Path | None, flags: dict[str, object], keys: list[str] | None, count: int | None, *, again: bool, yes: bool
) -> "Options":
    from keepgain.compare.options import Options, parse_keys
    from keepgain.report.text import printable

    if isinstance(metric := flags.get("measure.metric"), list) and len(metric) == 1:
        flags["measure.metric"] = metric[0]
    return Options(
        study,
        flags | parse_keys(keys or []),
        count,
        again,
        confirm=lambda question: require_yes(question, yes),
        tell=lambda line: print(printable(line), file=sys.stderr),
        progress=lambda done, total: _status_line(f"Measuring: {done:,} of {total:,}"),
    )


def _status_line(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\x1b[K{text}", end="\r", file=sys.stderr, flush=True)


def _show(measure: Callable[[], "Result"], *, markdown: bool, as_json: bool) -> "Result":
    from keepgain.compare import text

    if markdown and as_json:
        raise InputError("--markdown and --json are two forms of one result. Give one of them.")
    try:
        _status_line("Preparing...")
        result = measure()
    except KeyboardInterrupt:
        print("\nInterrupted. What was paid for is kept, and the same command goes on from it.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    finally:
        _status_line("")
    if as_json:
        print_json(text.as_json(result))
    else:
        print(text.as_markdown(result) if markdown else text.as_lines(result))
    return result


def _fraction(percentage: str) -> float:
    if not (match := re.fullmatch(r"\s*(\d*\.?\d+)\s*%\s*", percentage)):
        raise InputError(f"--by takes a percentage, such as 2%, not {percentage!r}. For cases, 2% is 2 points.")
    return float(match[1]) / 100
