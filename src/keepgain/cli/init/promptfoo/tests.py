"""promptfoo's tests as cases: the variables of each, and its assertions as lines of a rubric."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from keepgain.cases.checks import UnknownKind, assertion_line, is_test, parse_check
from keepgain.cases.records import json_values
from keepgain.cases.tables import MAX_ROWS, read_table
from keepgain.cli.init.promptfoo.config import DATA, FILE, Config, NotCarried, listed, mapping
from keepgain.store.files import Json

_VARIABLE = re.compile(r"\{\{\s*(?:vars\.)?(\w+)\s*\}\}")
_TEST_KEYS = ("vars", "assert", "description", "metadata", "options")
_OPTIONS = ("provider", "disableVarExpansion", "disableDefaultAsserts", "runSerially")
_ASSERTION_KEYS = ("type", "value", "metric", "assert")
_QUOTED = r"""\((?:'([^'\\]+)'|"([^"\\]+)")\)"""
_SCRIPTS = {
    rf"output\.includes{_QUOTED}": "contains",
    rf"!output\.includes{_QUOTED}": "not-contains",
    rf"output\.startsWith{_QUOTED}": "starts-with",
    r"""output\.toLowerCase\(\)\.includes\((?:'([^'\\A-Z]+)'|"([^"\\A-Z]+)")\)""": "icontains",
}
"""JavaScript assertions that say what a built-in test says."""


@dataclass(frozen=True)
class ImportedTest:
    variables: Json
    checks: list[str]


class Tests:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.default: Json = {}
        try:
            self.default = mapping(config.loaded(config.keys.get("defaultTest")))
        except NotCarried as why:
            config.left_out[f"`defaultTest` from {why}"] += 1
        self.inline = any(isinstance(each, dict) and "path" not in each for each in listed(config.keys.get("tests")))
        """Whether the configuration itself holds cases."""
        self.inline |= "scenarios" in config.keys

    def read(self) -> list[ImportedTest]:
        config, found = self._config, []
        tests = list(self._gathered(config.keys.get("tests"), config.folder))
        for scenario, folder in self._gathered(config.keys.get("scenarios"), config.folder):
            settings = list(self._gathered(scenario.get("config"), folder))
            own = list(self._gathered(scenario.get("tests"), folder)) or [({}, folder)]
            tests += [(_merged(setting, test), at) for (setting, _), (test, at) in product(settings, own)]
        for test, folder in tests:
            try:
                found += self._imported(test, folder)
            except NotCarried as why:
                config.left_out[f"a test with {why}"] += 1
        return found

    def _gathered(self, entries: Any, folder: Path, within: tuple[Path, ...] = ()) -> Iterator[tuple[Json, Path]]:
        """Each test that is written here or in a file, with the folder of that file."""
        for entry in listed(entries):
            if isinstance(entry, dict) and "path" not in entry:
                yield entry, folder
                continue
            try:
                for path in self._config.paths(str(entry["path"] if isinstance(entry, dict) else entry), folder):
                    if path not in within:
                        self._config.test_files.append(path)
                        yield from self._gathered(self._in_file(path), path.parent, (*within, path))
            except NotCarried as why:
                self._config.left_out[f"the tests in {why}"] += 1

    def _in_file(self, path: Path) -> list[Any]:
        if path.suffix.lower() in DATA:
            data = self._config.data(path)
            rows = listed(data["tests"] if isinstance(data, dict) and "tests" in data else data)
        elif path.suffix.lower() == ".jsonl":
            rows = [record for _, record in json_values(path, self._config.text(path))]
        else:
            table = read_table(path)
            rows = [dict(zip(table.header, cells, strict=True)) for _, cells in table.rows]
        are_tests = (*_TEST_KEYS, "config")
        has_header = path.suffix.lower() not in (*DATA, ".jsonl")
        return [
            _from_row(row) if isinstance(row, dict) and (has_header or not row.keys() & are_tests) else row
            for row in rows
        ]

    def _imported(self, own: Json, folder: Path) -> list[ImportedTest]:
        config = self._config
        if isinstance(own.get("vars"), str):
            own = own | {"vars": config.loaded(FILE + own["vars"].removeprefix(FILE), folder)}
        alone = mapping(own.get("options")).get("disableDefaultAsserts")
        test = _merged(self.default | {"assert": []} if alone else self.default, own)
        options = test["options"]
        if options.pop("transformVars", None):
            raise NotCarried("`transformVars`, which is code")
        for key in ("transform", "postprocess"):
            if options.pop(key, None):
                config.left_out[f"the assertions of a test with `{key}`, which is code"] += 1
                test["assert"] = []
        for key in [*(key for key in test if key not in _TEST_KEYS), *(key for key in options if key not in _OPTIONS)]:
            config.left_out[f"a test's `{key}`"] += 1
        # A list of strings makes a test for each of them.
        choices = {
            str(name): value if _expands(value) and not options.get("disableVarExpansion") else [value]
            for name, value in test["vars"].items()
        }
        if math.prod(map(len, choices.values())) > MAX_ROWS:
            raise NotCarried(f"lists of variables that combine in over {MAX_ROWS:,} ways")
        found = []
        for values in product(*choices.values()):
            given = {name: config.loaded(value, folder) for name, value in zip(choices, values, strict=True)}
            variables = {name: _filled(value, given) for name, value in given.items()}
            found.append(ImportedTest(variables, list(self._lines(test["assert"], variables, folder))))
        return found

    def _lines(self, assertions: list[Any], variables: Json, folder: Path) -> Iterator[str]:
        for assertion in assertions:
            try:
                for each in listed(self._config.loaded(assertion, folder)):
                    yield from self._assertion(each, variables, folder)
            except NotCarried as why:
                self._config.left_out[f"the assertion {why}"] += 1

    def _assertion(self, assertion: Any, variables: Json, folder: Path) -> list[str]:
        if isinstance(assertion, str):  # from a table
            kind, _, value = assertion.partition(":") if is_test(assertion) else ("equals", "", assertion)
            assertion = {"type": re.sub(r"\(.*", "", kind), "value": value.strip() or None}
        kind = str(mapping(assertion).get("type"))
        if "transform" in mapping(assertion):
            raise NotCarried(f"`{kind}` after a `transform`, which is code")
        if kind == "assert-set":
            lines = list(self._lines(listed(assertion.get("assert")), variables, folder))
        else:
            lines = self._translated(kind, mapping(assertion).get("value"), variables, folder)
        if assertion.get("weight") == 0:  # it passes whatever the answer
            return []
        for key in (key for key in assertion if key not in _ASSERTION_KEYS):
            self._config.left_out[f"`{key}` of the assertion `{kind}`, which itself is kept"] += 1
        return lines

    def _translated(self, kind: str, value: Any, variables: Json, folder: Path) -> list[str]:
        if kind in ("javascript", "fn") and (line := _script_as_line(str(value).strip().rstrip(";"))):
            return [line]
        if kind == "word-count" and isinstance(value, int | dict):
            limits = value if isinstance(value, dict) else {"min": value, "max": value}
            return [f"{end}-words: {limits[end]}" for end in ("min", "max") if end in limits]
        if kind in ("is-valid-openai-tools-call", "is-valid-openai-function-call"):
            self._config.left_out[f"the test of the arguments in `{kind}`: any call passes"] += 1
            return ["calls: *"]
        try:
            if not is_test(f"{kind}: x"):
                raise UnknownKind(kind)
            parse_check(f"{kind}: {{}}" if kind.endswith("json") else f"{kind}: 1")  # the kind, before any file is read
            value = _filled(self._config.loaded(value, folder), variables)
            if kind.endswith("json") and isinstance(value, str):
                value = yaml.safe_load(value)
            if re.search(r"\{\{.*\}\}|\{%", value if isinstance(value, str) else ""):
                raise NotCarried("a template that is more than a variable's name")
            parse_check(line := assertion_line({"type": kind, "value": value}))
        except UnknownKind:
            raise NotCarried(f"`{kind}`, for which there is no test here") from None
        except (NotCarried, ValueError, yaml.YAMLError) as why:
            raise NotCarried(f"`{kind}` with {why}") from None
        return [line]


def _script_as_line(script: str) -> str | None:
    for pattern, kind in _SCRIPTS.items():
        if match := re.fullmatch(pattern, script):
            return assertion_line({"type": kind, "value": match[1] or match[2]})
    if match := re.fullmatch(r"output\.length\s*<(=?)\s*([1-9]\d*)", script):
        return f"max-chars: {int(match[2]) - (not match[1])}"
    return None


def _from_row(row: Json) -> Json:
    """The test in a row of a table: `__expected` columns hold assertions, and those without `__` variables."""
    test: Json = {"vars": {}, "assert": [], "options": {}}
    for name, cell in row.items():
        if not str(name).startswith("__"):
            test["vars"][name] = cell
        elif name.startswith("__expected") and str(cell).strip():
            test["assert"].append(str(cell).strip())
        elif cell and not name.startswith(("__expected", "__description", "__metadata", "__metric")):
            test["options"][name] = cell
    return test


def _merged(default: Json, test: Json) -> Json:
    joined = {key: mapping(default.get(key)) | mapping(test.get(key)) for key in ("vars", "options")}
    return default | test | joined | {"assert": listed(default.get("assert")) + listed(test.get("assert"))}


def _expands(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def _filled(value: Any, variables: Json) -> Any:
    def fill(match: re.Match[str]) -> str:
        known = variables.get(match[1], match[0])
        return known if isinstance(known, str) else json.dumps(known, ensure_ascii=False)

    if isinstance(value, list):
        return [_filled(each, variables) for each in value]
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value
