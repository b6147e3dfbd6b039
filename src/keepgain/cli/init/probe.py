"""Runs a project's own benchmark once, in a copy, to see what it prints, and its tests, to see if they pass."""

import re
import shlex
import sys
import tomllib
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from keepgain.cli.init.command import Answers, study_text
from keepgain.engine.plan import adopt_baseline
from keepgain.engine.session import open_session
from keepgain.errors import InputError
from keepgain.measures.base import Failure
from keepgain.measures.command.others import better_way
from keepgain.measures.command.reading.metric import Missing, Number, Unusable, labelled, read_all
from keepgain.measures.command.reading.numbers import better, convert
from keepgain.measures.command.reading.tools import benchmarks
from keepgain.measures.copies import Copies
from keepgain.project.findings import Benchmark, Direction
from keepgain.report.text import printable
from keepgain.study.command import ALL, Reading
from keepgain.study.load import validate
from keepgain.study.place import Place
from keepgain.wording import clip

_SECONDS = 600.0
_MOST_PEERS = 3
"""A folder with more scripts than this would make each measurement slow, so the owner chooses among them."""
_HIGHER = re.compile(
    r"(?i)(^|[\W_])(ops|[qrtf]ps|hz|[kmg]bps|rate|throughput|speed(up)?|score|acc(uracy)?|f1|passed)($|[\W_])"
    r"|per_s(ec(ond)?)?$|[kmg]i?b_s$"
)
_LOWER = re.compile(r"(?i)(^|[\W_])([nuµm]?s|sec(ond)?s?|time|latency|loss|error|err|miss|fail\w*)($|[\W_])")
_A_TIME = re.compile(r"(?m)^.*\d ?(?:[nuµm]?s|[nuµm]?secs?|(?:milli|micro)?seconds?)\b.*")
_A_RATE = re.compile(r"(?i)\d\s*(\w*\s*(/|per )\s*s(ec(ond)?)?|hz)\b")


class Unreadable(Exception):
    """The benchmark failed, or printed nothing that can be used."""


def probed(path: Path, answers: Answers, benchmark: Benchmark) -> Benchmark:
    """The benchmark, with its metric and its direction."""
    output = _output(path, answers)
    try:
        numbers = read_all(Reading(pick=benchmark.pick), output, path.parent)
    except Unusable as error:
        raise Unreadable(str(error).partition("\n")[0]) from None
    except Missing:
        numbers = {}
    is_all, is_a_tool = bool(numbers), bool(benchmarks(output))
    numbers = numbers or labelled(output)
    wanted = [answers.metric] if isinstance(answers.metric, str) else answers.metric
    if any(wanted):
        direction = _direction(wanted[0], numbers.get(wanted[0], Number(0)))
        return replace(benchmark, metric=answers.metric, direction=direction)
    if not numbers:
        # A program that counts calls in a fixed time takes as long, however quick they are.
        if _A_RATE.search(output):
            raise Unreadable("it prints rates in a form that keepgain does not know. Read one with --regex.")
        timed = _A_TIME.search(output[-4000:])
        return replace(benchmark, metric="", unread=clip(timed[0].strip(), 80) if timed else "")
    directions = {name: _direction(name, number) for name, number in numbers.items()}
    first = min(numbers, key=output.find)
    direction = directions[first]
    kind = [name for name in numbers if directions[name] == direction and _is_like(name, first, numbers)]
    if benchmark.pick:  # pi-autoresearch goes by one metric, and only records the others
        kind = [first]
    if is_a_tool or (is_all and len(kind) == len(numbers) > 1):
        return replace(benchmark, metric=ALL, direction=direction)
    return replace(benchmark, metric=kind if len(kind) > 1 else first, direction=direction)


def with_peers(path: Path, answers: Answers, first: Benchmark, rest: Sequence[Benchmark]) -> Benchmark:
    """The best use of a script that has been probed and the other scripts of its folder.

    Those that can be read alike form one suite. One that prints no number may be a helper, so it gives way."""
    peers = [one for one in rest if one.folder and one.folder == first.folder]
    if any(answers.metric) or first.metric == ALL or (first.metric and len(peers) > _MOST_PEERS):
        return first
    read = [first]
    for peer in peers[:_MOST_PEERS]:
        print(printable(f"Running `{peer.command}` once, to see what it prints..."), file=sys.stderr)
        with suppress(Unreadable):
            read.append(probed(path, replace(answers, command=peer.command), peer))
    first = next((one for one in read if one.metric), first)
    suite = [one for one in read if _names(one) and one.direction == first.direction]
    if len(suite) < 2 or first not in suite or len(peers) > _MOST_PEERS:
        return first
    # Such scripts often print the same names, so each line gets its script's name in front.
    labels = [re.sub(r"\W", "_", Path(shlex.split(one.command)[-1]).stem) for one in suite]
    if len(set(labels)) < len(labels):
        return first
    commands, metrics = ["set -o pipefail"], []
    for one, label in zip(suite, labels, strict=True):
        commands.append(f"{one.command} 2>&1 | sed -E 's/^[[:blank:]]*(METRIC )?/{label} /'")
        metrics += [f"{label} {name}" for name in _names(one)]
    return replace(first, tool=f"{len(suite)} scripts", command=" && ".join(commands), metric=metrics)


def _names(benchmark: Benchmark) -> list[str]:
    """The numbers that it is read by, if they are named one by one."""
    metric = benchmark.metric
    return metric if isinstance(metric, list) else [metric] if metric and metric != ALL else []


def _direction(name: str, number: Number) -> Direction:
    is_higher = _HIGHER.search(name) and (name.lower().endswith("_s") or not _LOWER.search(name) or "per_s" in name)
    is_higher = is_higher or better_way(name, "") == "higher"
    return better(number.unit) or ("higher" if is_higher else "lower")


def _is_like(name: str, first: str, numbers: dict[str, Number]) -> bool:
    """Whether two metrics are of a kind, by their units or else by the endings of their names."""
    if not numbers[first].unit:
        return not numbers[name].unit and name.rpartition("_")[2] == first.rpartition("_")[2]
    with suppress(Unusable):
        return bool(convert(numbers[name], numbers[first].unit))
    return False


def failed_check(path: Path, answers: Answers) -> str:
    """How the first check fails on the baseline, as the end of a sentence. Empty if none does."""
    for check in answers.checks:
        try:
            _output(path, replace(answers, command=check))
        except Unreadable as error:
            return f"`{check}` does not pass: {error}"
        except InputError:
            break  # the study itself needs mending, which `keepgain check` reports
    return ""


def _output(path: Path, answers: Answers) -> str:
    study = validate(tomllib.loads(study_text(replace(answers, proposer="", checks=[]))), "The study")
    with open_session(Place(path.resolve()), study=study) as session:
        baseline = adopt_baseline(session.site)
        with closing(Copies(session.site, {}, answers.build or None)) as copies:
            try:
                result = copies.run(copies.of(baseline), answers.command, _SECONDS, {"KEEPGAIN_SEED": "1"})
            except Failure as failure:
                raise Unreadable(f"{failure.reason}. {_last_words(failure.output)}") from None
    if not result.ok:
        raise Unreadable(f"it {result.failure()}. {_last_words(result.output)}")
    return result.output


def _last_words(output: str) -> str:
    """The line that is likeliest to say what went wrong."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"Error\b.*:|error:|not found", line)]
    return clip((errors[:1] or lines[-1:] or [""])[0], 200)
