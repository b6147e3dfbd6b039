"""Puts the imported parts together, and writes the files that the study needs."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from keepgain.cases.case import CaseSet
from keepgain.cases.checks import parse_check
from keepgain.cases.guess import Guess
from keepgain.cases.load import Columns, load_cases
from keepgain.cases.tables import column_key
from keepgain.cli.init.case_study import CaseStudy
from keepgain.cli.init.promptfoo.config import Config, NotCarried, mapping
from keepgain.cli.init.promptfoo.prompt import ImportedPrompt, first_prompt
from keepgain.cli.init.promptfoo.provider import ImportedModel, first_model, imported_model
from keepgain.cli.init.promptfoo.tests import ImportedTest, Tests
from keepgain.cli.init.text import Common, line
from keepgain.errors import InputError
from keepgain.graders.grading import parse_rubric
from keepgain.referee.cases import FEWEST
from keepgain.store.files import Json, write_bytes
from keepgain.wording import plural

_CASES = "promptfoo-cases.jsonl"
_READ = ("prompts", "providers", "targets", "tests", "scenarios", "defaultTest", "description", "assertionTemplates")
_OF_NO_EFFECT = ("$schema", "outputPath", "sharing", "tags", "metadata", "writeLatestResults", "definitions")


def init_promptfoo(
    folder: Path,
    path: Path,
    *,
    model: str | None = None,
    rubric: Sequence[str] = (),
    judge: str | None = None,
    force: bool = False,
    common: Common | None = None,
) -> tuple[str, list[str]]:
    """The text of a study for `folder`, and what to tell the owner, which names all that was not carried over."""
    parse_rubric(rubric)
    importer = _Importer(folder, Config(path))
    study = importer.study(model, rubric, judge)
    text, choices = study.written(common or Common())
    importer.write_files(force=force)
    return text, [*importer.told, *choices, *importer.left_out()]


class _Importer:
    def __init__(self, folder: Path, config: Config) -> None:
        self._folder, self._config = folder, config
        self._files: dict[str, str] = {}
        self.told: list[str] = []
        for key in (key for key in config.keys if key not in (*_READ, *_OF_NO_EFFECT)):
            config.left_out[f"the setting `{key}`"] += 1

    def study(self, model: str | None, rubric: Sequence[str], judge: str | None) -> CaseStudy:
        config, reader = self._config, Tests(self._config)
        prompt, imported, tests = first_prompt(config), first_model(config), reader.read()
        if prompt is None:
            raise self._refusal("no prompt that keepgain can edit", "For a prompt in code, use `init --prompt app.py`.")
        if not tests:
            raise self._refusal("no test that keepgain can read", "Save some as CSV, and name that file in `tests`.")
        shared = [check for check in tests[0].checks if all(check in test.checks for test in tests)]
        rubric = list(dict.fromkeys([*rubric, *shared]))
        found, loaded = self._cases(prompt, tests, rubric)
        editable, address = self._prompt(prompt, holds_cases=reader.inline)
        study = CaseStudy(self._folder, self._folder / _CASES, found, loaded, [editable], len(prompt.text), model)
        study.rubric, study.measure = rubric, [line("prompt", address)]
        holders = [*config.test_files, *([config.path] if reader.inline else [])]
        study.hidden = list(dict.fromkeys(filter(None, map(self._inside, holders))))
        if imported:
            self._use_model(study, imported)
        if study.is_judged() or judge:
            study.judge = judge or self._judge(study, mapping(reader.default.get("options")).get("provider"))
        return study

    def write_files(self, *, force: bool) -> None:
        for name, text in self._files.items():
            path = self._folder / name
            if path.exists() and not force and path.read_bytes() != text.encode(errors="replace"):
                raise InputError(f"{path} exists already. Move it away, or replace it with --force.")
        for name, text in self._files.items():
            write_bytes(self._folder / name, text.encode(errors="replace"))

    def left_out(self) -> list[str]:
        found = [f"- {what}{f' ({times:,} times)' * (times > 1)}" for what, times in self._config.left_out.items()]
        return ["Not carried over:", *found] if found else ["Everything was carried over."]

    def _refusal(self, lack: str, advice: str) -> InputError:
        details = self.left_out() if self._config.left_out else []
        return InputError("\n".join([f"{self._config.path} has {lack}. {advice}", *details]))

    def _cases(self, prompt: ImportedPrompt, tests: list[ImportedTest], rubric: list[str]) -> tuple[Guess, CaseSet]:
        """Only the variables that the prompt uses are input, since promptfoo sends no others."""
        inputs = [name for name in prompt.variables if any(name in test.variables for test in tests)]
        if not inputs:
            raise self._refusal("no test with a variable that its prompt uses", "Every case would be the same request.")
        own = [[check for check in test.checks if check not in rubric] for test in tests]
        if not rubric and not any(own):
            self.told.append("No assertion says what a good answer is. Write `rubric` in [measure] before a run.")
        rows: list[Json] = [{name: test.variables.get(name) for name in inputs} for test in tests]
        answers = [_plain_answer(checks) for checks in own]
        if not rubric and all(answers):
            column = _free_name("expected", inputs)
            found = Guess(Columns(inputs, column), "exact", None)
            rows = [row | {column: answer} for row, answer in zip(rows, answers, strict=True)]
        else:
            column = _free_name("checks", inputs)
            found = Guess(Columns(inputs, rubric=[column] if any(own) else []), "rubric", None)
            rows = [
                row | {column: checks}
                for row, checks in zip(rows, own, strict=True)
                if checks or rubric or not any(own)
            ]
            if unchecked := len(tests) - len(rows):
                self._config.left_out["a test that has no assertion left"] += unchecked
        self._files[_CASES] = "".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)
        with tempfile.TemporaryDirectory() as scratch:
            write_bytes(Path(scratch, _CASES), self._files[_CASES].encode(errors="replace"))
            loaded = load_cases(Path(scratch, _CASES), found.columns, labelled=False)
        self.told += [f"Wrote {plural(len(loaded.cases), 'case')} to {_CASES}.", *loaded.warnings]
        if len(loaded.cases) < 2 * FEWEST:
            self.told.append(f"It takes at least {2 * FEWEST} to confirm a gain, and better 200. Add more there.")
        return found, loaded

    def _prompt(self, prompt: ImportedPrompt, *, holds_cases: bool) -> tuple[str, str]:
        """The editable file, and the prompt's address. A proposer must not read a file that holds the cases."""
        own = self._inside(prompt.file) if prompt.file and not (prompt.key and holds_cases) else None
        if own:
            address = f"{own}:{prompt.key}" if prompt.key else own
            self.told.append(f"The prompt is {address}, which a promotion changes in place.")
            return own, address
        name = f"promptfoo-prompt.{'json' if prompt.is_chat else 'txt'}"
        self._files[name] = prompt.text + "\n" * prompt.is_chat
        self.told.append(f"Copied the prompt to {name}. To test it in promptfoo too, list it as file://{name}.")
        return name, name

    def _use_model(self, study: CaseStudy, model: ImportedModel) -> None:
        if not study.model:
            study.model, study.model_keys = model.short_form, model.keys
        for key, value in (("tools", model.tools), ("schema", model.schema)):
            if value:
                self._files[f"promptfoo-{key}.json"] = json.dumps(value, ensure_ascii=False, indent=2) + "\n"
                study.measure.append(line(key, f"promptfoo-{key}.json"))

    def _judge(self, study: CaseStudy, provider: object) -> str | None:
        if not provider:
            return None
        try:
            judge = imported_model(self._config, mapping(provider).get("text", provider))
        except NotCarried as why:
            self._config.left_out[f"the grading provider {why}"] += 1
            return None
        table = {"name": judge.short_form.partition(":")[2], **judge.keys}
        study.tables.append(tomlkit.dumps({"models": {"judge": table}}))
        return "judge"

    def _inside(self, path: Path) -> str | None:
        relative = os.path.relpath(path.resolve(), self._folder.resolve())
        return None if relative.startswith("../") else relative


def _plain_answer(checks: list[str]) -> str | None:
    """The answer, if the only check is that the reply equals a text."""
    check = parse_check(checks[0]) if len(checks) == 1 else None
    is_plain = check and check.kind == "equals" and not check.negated and check.values[0][0] not in "{["
    return check.values[0] if check and is_plain else None


def _free_name(name: str, taken: Sequence[str]) -> str:
    return f"{name} answer" if name in map(column_key, taken) else name
