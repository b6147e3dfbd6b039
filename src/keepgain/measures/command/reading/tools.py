"""The rows that well-known benchmark tools print, found by the benchmark's name.

Each finder yields where the row is, and its number with its unit, as text.
"""

import re
from collections.abc import Iterator

Row = tuple[int, str]


def rows(name: str, text: str) -> Iterator[Row]:
    for finder in (_hyperfine, _go, _criterion, _pytest_benchmark, _coverage, _lone):
        yield from finder(name, text)


def with_old_hyperfine_keys(document: object) -> object:
    """hyperfine 2 moved `results[].mean` and its kin; a study keeps working across that upgrade."""
    if isinstance(document, dict) and document.get("schema_version") == 2 and isinstance(document.get("results"), list):
        for result in document["results"]:
            try:
                result.update({**result["summary"]["time_wall_clock"], **result})
            except (AttributeError, KeyError, TypeError):
                continue
    return document


def _hyperfine(name: str, text: str) -> Iterator[Row]:
    for found in re.finditer(r"Benchmark #?(\d+): (.{1,2000})\n\s*Time \((?:mean|abs)[^)\n]*\): +(.+)", text):
        if name in (f"Benchmark {found[1]}", found[2].strip()):
            yield found.start(3), found[3]


def _go(name: str, text: str) -> Iterator[Row]:
    for found in re.finditer(r"^(Benchmark\S*)[ \t]+\d+[ \t]+([\d.e+]+ \w+/op)", text, re.MULTILINE):
        names = (found[1], re.sub(r"-\d+$", "", found[1]))
        if any(whole == name or whole.endswith(f"/{name}") for whole in names):
            yield found.start(), found[2]


def _criterion(name: str, text: str) -> Iterator[Row]:
    pattern = rf"^{re.escape(name)}\s+time: +\[[\d.]+ \w+ ([\d.]+ \w+) [\d.]+ \w+\]"
    for found in re.finditer(pattern, text, re.MULTILINE):
        yield found.start(1), found[1]


def _pytest_benchmark(name: str, text: str) -> Iterator[Row]:
    for table in re.finditer(r"Name \(time in (\w+)\)(.*)\n-+\n((?:[^-\n].*(?:\n|$))+)", text):
        columns = re.sub(r"\([^)]*\)", "", table[2]).split()
        for row in re.finditer(rf"^{re.escape(name)} +(\d.*)", table[3], re.MULTILINE):
            cells = dict(zip(columns, re.sub(r"\([^)]*\)", "", row[1]).split(), strict=False))
            if "Mean" in cells:
                yield table.start(3) + row.start(), f"{cells['Mean']} {table[1]}"


def _coverage(name: str, text: str) -> Iterator[Row]:
    for found in re.finditer(rf"^{re.escape(name)}(?: +\d+){{2,4}} +([\d.]+%)", text, re.MULTILINE):
        yield found.start(), found[1]


def _lone(name: str, text: str) -> Iterator[Row]:
    """A line of nothing but the name and a number, as the shell's `time` prints."""
    pattern = rf"^[ \t]*{re.escape(name)}[ \t]+([-+]?[\d.]\S*(?: [^\s\d]+)?)[ \t]*$"
    for found in re.finditer(pattern, text, re.MULTILINE):
        yield found.start(1), found[1]
