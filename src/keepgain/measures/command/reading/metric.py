"""Reads one number, in one unit, from what a command printed or wrote."""

import json
import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from keepgain.encoding import decode
from keepgain.errors import InputError
from keepgain.measures.command.reading.numbers import (
    Number,
    Unusable,
    better,
    convert,
    finite,
    is_time,
    parse,
    required,
)
from keepgain.measures.command.reading.pattern import captured
from keepgain.measures.command.reading.tools import benchmarks, rows, rows_of_json, with_old_hyperfine_keys
from keepgain.study.command import Reading
from keepgain.wording import some

__all__ = ["Missing", "Number", "Unusable", "labelled", "other_metrics", "read_all", "read_number"]

MAX_FILE_MB = 64
MAX_OTHER_METRICS = 32
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_DECLARED = re.compile(r"^METRIC[ \t]+([^\s=]{1,64})[ \t]*=[ \t]*(.{1,80})", re.MULTILINE)
_LABEL = re.compile(r"^[ \t]*([^\W\d][\w ./-]{0,60}?)[ \t]*[:=][ \t]*\d", re.MULTILINE)
_WORD = r"[^\W\d][\w./-]{0,40}"
_LONE_LABEL = re.compile(rf"^[ \t]*({_WORD}(?: {_WORD}){{0,4}})[ \t]+\d\S*(?: [^\s\d]+)?[ \t]*$", re.MULTILINE)
"""Such a name holds no number, since a count, as in `ran 812 rounds in 1 s`, may be what varies."""
_TIME_OR_RATE_LABEL = re.compile(r"(^|_)([num]s|secs?|seconds)$|\w/s(ec(ond)?)?$")
_COUNT_FIRST = ("passed", "passing")
"""Test runners print these names after their number, as in `2 failed, 40 passed`."""
_JSON_START = re.compile(r'^[ \t]*(?=\{\s*["}]|\[\s*[-\d{\["\]])', re.MULTILINE)


class Missing(Exception):
    """The metric is not there."""


class _Sighting(NamedTuple):
    """One appearance of the metric. There may be a million, so both parts wait until they are needed."""

    read: Callable[[], Number | None]
    line: Callable[[], str]


def read_number(reading: Reading, output: str, stdout: str, folder: Path, unit: str | None) -> Number:
    """The metric, converted to `unit`. None leaves it as printed, unless the reading names a unit."""
    text = _clean(_file(folder, reading.file) if reading.file else output)
    last = reading.pick == "last"
    if reading.jmespath:
        what, found = f"`{reading.jmespath}`", _by_json(reading.jmespath, text if reading.file else _clean(stdout))
    elif reading.regex:
        what, found = f"the pattern `{reading.regex}`", _by_regex(reading.regex, text, last)
    elif reading.metric:
        what, found = f"the metric `{reading.metric}`", _by_name(reading.metric, text, reading.pick)
    else:
        raise ValueError("a reading of the wall time has nothing to read")

    number = _choose(found, reading, unit, what)
    if number is None and reading.metric in _COUNT_FIRST:
        number = _choose(_by_regex(rf"(?<![\w.,/])(\d+) {reading.metric}\b", text, last), reading, unit, what)
    if number is None:
        raise Missing(_absence(reading, what, text))
    return number


def read_all(
    reading: Reading, output: str, folder: Path, units: Mapping[str, str] | None = None, *, strict: bool = True
) -> dict[str, Number]:
    """Every benchmark that a known tool printed, or else every `METRIC` line, by name and in its unit from `units`.

    One with no clear number is an error, or without `strict` is left out."""
    text = _clean(_file(folder, reading.file) if reading.file else output)
    found: dict[str, list[_Sighting]] = defaultdict(list)
    for row in benchmarks(text, repeats=reading.pick is not None):
        found[row.name].append(_Sighting(partial(required, row.value), partial(_line, text, row.position)))
    for row in () if found else (row for document in _documents(text) for row in rows_of_json(document)):
        found[row.name].append(_Sighting(partial(required, row.value), partial(_json_line, row.name, row.value)))
    for line in () if found else _DECLARED.finditer(text):
        found[line[1]].append(_Sighting(partial(required, line[2]), partial(_line, text, line.start())))
    if not found and strict:
        remedy = "Print lines such as `METRIC parse_ms=1.2`, or read one number with `metric`, `regex` or `json`."
        raise Missing(f"Found no benchmark's result in {_shown(reading, text)}\n{remedy}")
    numbers = {}
    for name in sorted(found):
        with nullcontext() if strict else suppress(Unusable):
            if number := _choose(found[name], reading, (units or {}).get(name), f"the metric `{name}`"):
                numbers[name] = number
    return numbers


def labelled(output: str) -> dict[str, Number]:
    """The times and rates on lines such as `parse: 1.2 ms` or `ops/s 900`, where a name finds one value only."""
    text, numbers = _clean(output), {}
    for name in list(dict.fromkeys([*_LABEL.findall(text), *_LONE_LABEL.findall(text)]))[:MAX_OTHER_METRICS]:
        with suppress(Unusable):
            number = _choose(_by_name(name, text, None), Reading(), None, name)
            unit = number.unit if number else ""
            if number and (is_time(unit) or better(unit) == "higher" or _TIME_OR_RATE_LABEL.search(name)):
                numbers[name] = number
    return numbers


def other_metrics(output: str) -> dict[str, float]:
    """The `METRIC name=value` lines. The last finite value of a name counts, in the unit that it is printed in."""
    metrics: dict[str, float] = {}
    lines = _DECLARED.findall(_clean(output))
    for name, value in reversed(lines):
        with suppress(Unusable):
            if name not in metrics and len(metrics) < MAX_OTHER_METRICS and (number := parse(value)):
                metrics[name] = number.value
    return dict(sorted(metrics.items()))


def _choose(found: Iterable[_Sighting], reading: Reading, unit: str | None, what: str) -> Number | None:
    """The one value of these sightings, in `unit`."""
    wanted = reading.unit if unit is None else unit
    first: tuple[Number, _Sighting] | None = None
    for sighting in list(found)[::-1] if reading.pick == "last" else found:
        try:
            printed = sighting.read()
            if printed is None:
                continue
            number = printed if printed.unit else Number(printed.value, reading.unit or "")
            number = number if wanted is None else convert(number, wanted)
        except Unusable as error:
            raise Unusable(f"Cannot use {what}: {error}.\n  {sighting.line()}") from None
        if reading.pick:
            return number
        first = first or (number, sighting)
        if not _same(number, first[0]):
            raise Unusable(
                f"Found {what} with different values:\n  {first[1].line()}\n  {sighting.line()}\n"
                'Print it once, or say which one counts with pick = "first" or pick = "last".'
            )
    return first[0] if first else None


def _same(one: Number, other: Number) -> bool:
    try:
        return one == other or math.isclose(convert(one, other.unit).value, other.value, rel_tol=1e-14)
    except Unusable:
        return False


def _matches(pattern: str, text: str, last: bool) -> Iterable[re.Match[str]]:
    """Where the last one counts, a few more are kept, in case it holds no number."""
    matches = re.finditer(pattern, text, re.MULTILINE)
    return deque(matches, maxlen=1000) if last else matches


def _by_name(name: str, text: str, pick: str | None) -> Iterator[_Sighting]:
    read = lru_cache(maxsize=64)(parse)
    escaped = re.escape(name)
    # The name comes before the look-behind so that the search can skip ahead to it.
    pattern = rf"""{escaped}(?<![\w./]{escaped})(?<!\w-{escaped})["']?[ \t]*[:=][ \t]*["'$]?(?=(.{{1,80}}))"""
    for match in _matches(pattern, text, pick == "last"):
        line = partial(_line, text, match.start())
        declared = text.endswith("METRIC ", 0, match.start())
        yield _Sighting(partial(required if declared else read, match[1]), line)
    for row in rows(name, text, repeats=pick is not None):
        yield _Sighting(partial(read, row.value), partial(_line, text, row.position))


def _by_regex(pattern: str, text: str, last: bool) -> Iterator[_Sighting]:
    for match in _matches(pattern, text, last):
        group = min(1, match.re.groups)
        if match[group] is not None:
            yield _Sighting(partial(captured, match, group), partial(_line, text, match.start(group)))


def _by_json(expression: str, text: str) -> Iterator[_Sighting]:
    import jmespath
    from jmespath.exceptions import JMESPathError

    try:
        query = jmespath.compile(expression)
    except JMESPathError as error:
        remedy = "Put names with dots or dashes in double quotes."
        raise InputError(f"`json` is not a JMESPath expression: {error}\n{remedy}") from None
    for document in _documents(text):
        try:
            result = query.search(with_old_hyperfine_keys(document))
        except (JMESPathError, TypeError, ValueError, OverflowError):
            continue
        for value in result if isinstance(result, list) else [result]:
            if value is not None:
                yield _Sighting(partial(_json_number, value), partial(_json_line, expression, value))


def _documents(text: str) -> Iterator[object]:
    """Each JSON value that begins a line: one document, JSON Lines, or either among other output."""
    if re.fullmatch(r"-?\d[\d.eE+-]*", text.strip()):
        yield text
    decoder, position, long_tries = json.JSONDecoder(), 0, 50
    while start := _JSON_START.search(text, position):
        end = text.find("\n", start.end())
        position = len(text) if end < 0 else end
        line = text[start.end() : position].rstrip()
        with suppress(ValueError, RecursionError):
            if line[-1] in "]}" and line.count("{") == line.count("}"):
                yield decoder.decode(line)
            elif long_tries and line[-1] in "[{]},:":
                # A failure costs a pass over the text, to count its lines, so failures are limited.
                long_tries -= 1
                document, position = decoder.raw_decode(text, start.end())
                long_tries += 1
                yield document


def _json_number(value: object) -> Number:
    if isinstance(value, str):
        return required(value.strip())
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Unusable("it gives no number. Point it at one")
    return finite(float(str(value)))


def _json_line(expression: str, value: object) -> str:
    return f"{expression} = {json.dumps(value)[:160]}"


def _file(folder: Path, name: str) -> str:
    path = folder / name
    if path.is_symlink() or not path.is_file():
        raise Missing(f"The command left no plain file {name}. Make it write that file, or correct `file`.")
    if path.stat().st_size > MAX_FILE_MB << 20:
        raise Unusable(f"{name} is larger than {MAX_FILE_MB} MB. Have the command write the metric to a smaller file.")
    return decode(path.read_bytes()).text


def _clean(text: str) -> str:
    """Without colour codes, and with each redraw of a progress line on a line of its own."""
    return _ESCAPES.sub("", text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _line(text: str, position: int) -> str:
    before = text[max(0, position - 80) : position].rpartition("\n")[2]
    return (before + text[position : position + 120].partition("\n")[0]).strip()


def _absence(reading: Reading, what: str, text: str) -> str:
    if reading.metric:
        remedy = f"Print a line such as `METRIC {reading.metric}=1.2`, or correct `metric`."
        if names := [f"`{row.name}`" for row in benchmarks(text)]:
            remedy = f'Correct `metric`: the benchmarks there are {some(names, 5)}, and metric = "*" takes them all.'
    elif reading.regex:
        remedy = "Correct `regex`; its first group is the number."
    else:
        remedy = "Correct `json`. It reads JSON from standard output, or from `file`."
        if text.strip() and next(_documents(text), None) is None:
            remedy = "It holds no valid JSON. Have the command write some, or use `metric` or `regex`."
    return f"Found no number for {what} in {_shown(reading, text)}\n{remedy}"


def _shown(reading: Reading, text: str) -> str:
    """Where the number was looked for, and how that ends."""
    last = [line.strip()[-160:] for line in text.rstrip()[-4000:].split("\n") if line.strip()][-5:]
    shown = "which ends:\n  " + "\n  ".join(last) if last else "which is empty."
    return f"{reading.file or 'the output'}, {shown}"
