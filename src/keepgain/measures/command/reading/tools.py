"""The rows that well-known benchmark tools print."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import median


@dataclass(frozen=True)
class Row:
    """One benchmark's result."""

    name: str
    position: int
    """Where it is in the text."""
    value: str
    """Its number with its unit."""
    group: str = ""
    """The package, file or table that it stands under, which tells rows of the same name apart."""
    aliases: tuple[str, ...] = ()


def benchmarks(text: str, *, repeats: bool = False) -> list[Row]:
    """Every benchmark's row. Go's repeats of one benchmark become their median, unless `repeats` is set."""
    found = [row for mark, finder in _FINDERS if mark in text for row in finder(text)]
    if "/op" in text:
        found += _go(text) if repeats else _medians(_go(text))
    groups = defaultdict(set)
    for row in found:
        groups[row.name].add(row.group)
    return [_qualified(row) if len(groups[row.name]) > 1 else row for row in found]


def rows(name: str, text: str, *, repeats: bool) -> Iterator[Row]:
    """The rows that answer to this name."""
    yield from (row for row in benchmarks(text, repeats=repeats) if name == row.name or name in row.aliases)
    if name in text:
        yield from _coverage(name, text)
        yield from _lone(name, text)
    yield from _gnu_time(name, text)


def rows_of_json(document: object) -> Iterator[Row]:
    """The benchmarks in a report of hyperfine, pytest-benchmark or Google Benchmark."""
    report = with_old_hyperfine_keys(document)
    entries = (report.get("results") or report.get("benchmarks")) if isinstance(report, dict) else None
    for entry in entries if isinstance(entries, list) else ():
        match entry:
            case {"command": str(name), "mean": mean}:
                yield Row(name, 0, f"{mean} s")
            case {"fullname": str(name), "stats": {"mean": mean}}:
                yield Row(name, 0, f"{mean} s")
            case {"name": str(name), "real_time": time, "time_unit": unit} if not _SPREAD.search(name):
                yield Row(name, 0, f"{time} {unit}")


def with_old_hyperfine_keys(document: object) -> object:
    """hyperfine 2 moved `results[].mean` and its kin; a study keeps working across that upgrade."""
    if isinstance(document, dict) and document.get("schema_version") == 2 and isinstance(document.get("results"), list):
        for result in document["results"]:
            try:
                result.update({**result["summary"]["time_wall_clock"], **result})
            except (AttributeError, KeyError, TypeError):
                continue
    return document


def unit_in_header(text: str, position: int) -> str:
    """The unit of the number at `position`, if it is in a table of pytest-benchmark, which changes it as it likes."""
    for table in _PYTEST_TABLE.finditer(text) if "(time in " in text else ():
        if table.start("rows") <= position < table.end("rows"):
            columns = _without_brackets(table["columns"]).split()
            cells_left = len(_RATIO.sub("", text[position:].partition("\n")[0]).split())
            column = columns[-cells_left] if 0 < cells_left <= len(columns) else ""
            if column == "OPS":
                return rate[1] if (rate := re.search(r"OPS \((\S+)\)", table["columns"])) else "ops/s"
            return table["unit"] if column in ("Min", "Max", "Mean", "StdDev", "Median", "IQR") else ""
    return ""


_SPREAD = re.compile(r"_(stddev|cv|BigO|RMS)$")
_RATIO = re.compile(r" \((?:>?[\d.]+|inf)\)")
_PYTEST_TABLE = re.compile(
    r"(?: benchmark '(?P<group>.{1,200})': \d+ tests? -+\n)?"
    r"Name \(time in (?P<unit>\w+)\)(?P<columns>.*)\n-+\n(?P<rows>(?:[^-\n].*(?:\n|$))+)"
)


def _qualified(row: Row) -> Row:
    return replace(row, name=f"{row.group} > {row.name}", aliases=(row.name, *row.aliases)) if row.group else row


def _without_brackets(text: str) -> str:
    return re.sub(r"\([^)]*\)", "", text)


def _simple(pattern: str) -> Callable[[str], Iterator[Row]]:
    """A finder for rows that one pattern describes, with the groups `name` and `value`."""

    def finder(text: str) -> Iterator[Row]:
        for found in re.finditer(pattern, text, re.MULTILINE):
            if not _SPREAD.search(name := found["name"].strip()):
                yield Row(name, found.start("value"), found["value"])

    return finder


def _hyperfine(text: str) -> Iterator[Row]:
    for found in re.finditer(r"Benchmark #?(\d+): (.{1,2000})\n\s*Time \((?:mean|abs)[^)\n]*\): +(.+)", text):
        yield Row(found[2].strip(), found.start(3), found[3], aliases=(f"Benchmark {found[1]}",))


def _go(text: str) -> list[Row]:
    found, package = [], ""
    for line in re.finditer(r"^(?:pkg: (\S+)|(Benchmark\S*)[ \t]+\d+[ \t]+([\d.e+]+ \w+/op))", text, re.MULTILINE):
        if line[1]:
            package = line[1]
            continue
        wholes = [name.split("/") for name in (line[2], re.sub(r"-\d+$", "", line[2]))]
        endings = tuple("/".join(parts[start:]) for parts in wholes for start in range(len(parts)))
        found.append(Row(line[2], line.start(), line[3], package, endings))
    # Go adds the number of processors to each name, which is no part of it unless the rows differ in that.
    if len({row.name.rpartition("-")[2] for row in found}) == 1:
        return [replace(row, name=re.sub(r"-\d+$", "", row.name)) for row in found]
    return found


def _medians(found: list[Row]) -> Iterator[Row]:
    repeats = defaultdict(list)
    for row in found:
        repeats[row.group, row.name, row.value.split()[1]].append(row)
    for (_, _, unit), same in repeats.items():
        try:
            yield replace(same[0], value=f"{median(float(row.value.split()[0]) for row in same)} {unit}")
        except ValueError:
            yield from same


def _pytest_benchmark(text: str) -> Iterator[Row]:
    for table in _PYTEST_TABLE.finditer(text):
        columns = _without_brackets(table["columns"]).split()
        wanted = next((column for column in ("Mean", "Median", "Min") if column in columns), None)
        for line in re.finditer(r".+", table["rows"]) if wanted else ():
            name, *cells = _RATIO.sub("", line[0]).rsplit(maxsplit=len(columns)) or [""]
            if wanted and len(cells) == len(columns):
                value = f"{cells[columns.index(wanted)]} {table['unit']}"
                yield Row(name, table.start("rows") + line.start(), value, table["group"] or "")


def _asv(text: str) -> Iterator[Row]:
    pattern = r"^\[ *[\d.]+%\] ··· (\w\S*|\.\.\.\S+) +(\S.*)(?:\n\[ *[\d.]+%\] ··· (=[= ]+(?:\n {13}.*)+))?"
    for found in re.finditer(pattern, text, re.MULTILINE):
        if found[3]:
            for parameters, value in _asv_cells(found[3]):
                yield Row(f"{found[1]}({parameters})", found.start(), value)
        elif re.fullmatch(r"-?\d\S*|failed", found[2].strip()):
            yield Row(found[1], found.start(), found[2].strip())


def _asv_cells(table: str) -> Iterator[tuple[str, str]]:
    """The results of a benchmark with parameters. Its last parameters may run across the columns."""
    rule, *rest = table.split("\n")
    lines = [line[13:] for line in rest]
    spans = [found.span() for found in re.finditer(r"=+", rule)]
    rules = [index for index, line in enumerate(lines) if line.rstrip() == rule.rstrip()]
    if not rules or len(lines) < 3:
        return

    def cells(line: str) -> list[str]:
        return [line[start:end].strip() for start, end in spans]

    if len(rules) > 1:
        down = sum(end <= len(lines[1].partition(" ")[0]) for _, end in spans)
        across, body = cells(lines[2])[down:], lines[rules[0] + 1 : rules[1]]
    else:
        down, across, body = len(spans) - 1, [""], lines[2 : rules[0]]
    for row in map(cells, body):
        for heading, value in zip(across, row[down:], strict=True):
            if value != "n/a":
                yield ", ".join(filter(None, [*row[:down], heading])), value


def _vitest(text: str) -> Iterator[Row]:
    """Its columns of times have too few digits for quick functions, so the time comes from the rate."""
    group = ""
    pattern = r"^ +\S (\S.*?)(?: \d+ms)?\n +name +hz |^ +· (\S.{0,500}?) +([\d,]+\.\d+)(?: +[\d,.]+){7} +±"
    for found in re.finditer(pattern, text, re.MULTILINE):
        if found[1]:
            group = found[1]
        elif rate := float(found[3].replace(",", "")):
            yield Row(found[2], found.start(3), f"{1e3 / rate:.6g} ms", group)


def _tinybench(text: str) -> Iterator[Row]:
    columns: list[str] = []
    for line in re.finditer(r"^│.*│$", text, re.MULTILINE):
        cells = [cell.strip().strip("'") for cell in line[0].split("│")[1:-1]]
        if cells[:1] == ["(index)"]:
            columns = [cell.lower() for cell in cells]
            continue
        row = dict(zip(columns, cells, strict=False))
        time = row.get("latency avg (ns)") or row.get("latency average (ns)") or row.get("average time (ns)")
        if time and "task name" in row:
            yield Row(row["task name"], line.start(), f"{time.split()[0]} ns")


def _divan(text: str) -> Iterator[Row]:
    path: list[str] = []
    pattern = r"^(\w+) +fastest +│|^((?:│  |   )*)[├╰]─ (.+?)(?:  +[\d.]+ \w+)? +│[^│\n]*│ *([^│\n]*?) *│"
    for found in re.finditer(pattern, text, re.MULTILINE):
        path = [found[1]] if found[1] else [*path[: 1 + len(found[2]) // 3], found[3]]
        if found[4]:
            yield Row("/".join(path[1:]), found.start(), found[4], path[0])


def _benchmark_js(text: str) -> Iterator[Row]:
    """Scripts often run the same names on several inputs, each under a heading of their own."""
    seen: dict[str, int] = defaultdict(int)
    for found in re.finditer(r"^[ \t]*(\S.{0,300}?) +x +([\d,.]+ ops/sec) ±", text, re.MULTILINE):
        seen[found[1]] += 1
        yield Row(found[1], found.start(2), found[2], f"suite {seen[found[1]]}")


_TIME = r"[\d,.]+ (?:[pnuµμm]?s|sec)"
_FINDERS: list[tuple[str, Callable[[str], Iterator[Row]]]] = [
    # Each with a text that the tool always prints, which saves a search where it is absent.
    ("Time (", _hyperfine),
    ("(time in ", _pytest_benchmark),
    ("···", _asv),
    (" hz ", _vitest),
    ("(index)", _tinybench),
    (" fastest ", _divan),
    (" ops/sec ±", _benchmark_js),
    # Criterion, Rust's own harness, Google Benchmark, mitata and pyperf
    ("time: ", _simple(r"^(?P<name>\S.{0,300}?)\s+time: +\[[\d.]+ \w+ (?P<value>[\d.]+ \w+) [\d.]+ \w+\]")),
    (" bench: ", _simple(r"^test (?P<name>.{1,300}?) \.\.\. bench: +(?P<value>[\d,.]+ \w+/iter)")),
    (" Iterations", _simple(rf"^(?P<name>\S.{{0,300}}?) +(?P<value>{_TIME}) +{_TIME} +\d+")),
    ("avg (min", _simple(rf"^(?P<name>[^\s(].{{0,300}}?) +(?P<value>{_TIME}/iter)")),
    ("Mean +- std dev", _simple(r"^(?P<name>.{1,300}?): Mean \+- std dev: (?P<value>.+)")),
]


def _coverage(name: str, text: str) -> Iterator[Row]:
    for found in re.finditer(rf"^{re.escape(name)}(?: +\d+){{2,4}} +([\d.]+%)", text, re.MULTILINE):
        yield Row(name, found.start(), found[1])


def _lone(name: str, text: str) -> Iterator[Row]:
    """A line of nothing but the name and a number, as the shell's `time` prints."""
    pattern = rf"^[ \t]*{re.escape(name)}[ \t]+([-+]?[\d.]\S*(?: [^\s\d]+)?)[ \t]*$"
    for found in re.finditer(pattern, text, re.MULTILINE):
        yield Row(name, found.start(1), found[1])


def _gnu_time(name: str, text: str) -> Iterator[Row]:
    """The program `time`, under the names that the shell's keyword gives the same numbers."""
    pattern = r"^(?P<user>[\d.]+)user (?P<sys>[\d.]+)system (?P<real>[\d:.]+)elapsed"
    for found in re.finditer(pattern, text, re.MULTILINE) if name in ("real", "user", "sys") else ():
        yield Row(name, found.start(), f"{found[name]} s")
