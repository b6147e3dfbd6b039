"""From the names on the command line to versions: revisions, the working tree, prompt files and models."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from keepgain.compare.worktree import commit_of, snapshot
from keepgain.encoding import decode
from keepgain.engine.family import current_run
from keepgain.errors import InputError
from keepgain.measures.base import Measure
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.prompts.document import Invalid
from keepgain.study.models import model_table
from keepgain.study.place import expand_home
from keepgain.workspace.included import with_included

WORKING_TREE = "."
_CASE_SUFFIXES = (".csv", ".tsv", ".jsonl")


@dataclass(frozen=True)
class Version:
    name: str
    """As it is shown."""
    commit: str
    """What is measured. It may be one that keepgain made."""
    revision: str | None = None
    """The commit that the name stands for, if it is a revision."""
    model: str | None = None
    """What answers in place of the study's model."""


class Versions:
    def __init__(self, measure: Measure) -> None:
        self._measure, self._site, self._repo = measure, measure.site, measure.site.repo

    @cached_property
    def on_disk(self) -> str:
        return snapshot(self._site)

    def pair(self, names: Sequence[str]) -> list[Version]:
        """A and B. By default B is the working tree and A is HEAD, or beside a model or a prompt, the study's own."""
        if len(names) == 2:
            return [self.named(name) for name in names]
        name = names[0] if names else "HEAD"
        if given := self._variant(name):
            return [self.named(WORKING_TREE), given]
        if ".." not in name or "/.." in name or name.startswith("../"):
            return [self.named(name), self.named(WORKING_TREE)]
        old, dots, new = name.partition("..." if "..." in name else "..")
        first, second = self._revision(old or "HEAD"), self._revision(new or "HEAD")
        if dots == "...":
            fork = self._repo.text("merge-base", first.commit, second.commit, check=False)
            if not fork:
                raise InputError(f"{first.name} and {second.name} have no commit in common.{self._if_shallow()}")
            first = Version(f"{first.name}, where {second.name} left it", fork, fork)
        return [first, second]

    def named(self, name: str) -> Version:
        if name == WORKING_TREE:
            return Version("working tree", self.on_disk)
        return self._variant(name) or self._revision(name)

    def _variant(self, name: str) -> Version | None:
        """The working tree with another model or prompt, if that is what the name stands for."""
        study, path = self._site.study, expand_home(name)
        if name == WORKING_TREE or not isinstance(self._measure, CaseMeasure):
            return None
        if self._is_model(name):
            if not (study.measure.main_model() and "model" in type(study.measure).model_fields):
                raise InputError(f"{name} is a model, and this study has no `model` in [measure] for it to replace.")
            return Version(name, self.on_disk, model=name)
        with suppress(OSError):  # a name may be too long for a path
            if path.is_file() or (path.is_dir() and study.measure.subject() and not self._commit(name)):
                return Version(name, self._with_prompt(self._measure, path.resolve()))
        return None

    def _is_model(self, name: str) -> bool:
        try:
            return bool(model_table(self._site.study.models, name))
        except InputError:
            return False

    def _with_prompt(self, measure: CaseMeasure, source: Path) -> str:
        """The working tree, with this file as its prompt, or this folder as its skill."""
        site, repo, texts = self._site, self._repo, measure.texts
        site.adopt(self.on_disk)
        self._refuse_what_is_no_prompt(measure, source)
        if source.is_dir():
            subject = site.base / (site.study.measure.subject() or "")
            path = site.relative(subject if subject.is_dir() else subject.parent)
        elif texts.has_prompts:
            path = texts.prompts.paths[0]
            strings = texts.prompts.editable
            is_whole = not any(at.keys for at in strings.values()) or source.suffix == Path(path).suffix
            if len(texts.prompts.paths) > 1 or not is_whole:
                return self._with_text(measure, source)
        else:
            path = measure.main_file()
        tree = repo.tree(with_included(repo, self.on_disk, {path: source}))
        return commit_of(repo, tree, self.on_disk, "Another prompt")

    def _refuse_what_is_no_prompt(self, measure: CaseMeasure, source: Path) -> None:
        """Sent as a prompt, a case file would show the model every answer, the held-out ones too."""
        site = self._site
        if source == site.place.file.resolve():
            raise InputError(f"{source.name} is the study, not a prompt. Leave it out, or name it with --study.")
        is_data = source.suffix.lower() in _CASE_SUFFIXES and not site.scope.editable(site.relative(source))
        if is_data or source == measure.source().resolve():
            takes_a_file = "cases" in type(site.study.measure).model_fields
            others = " To score on another file, add --set measure.cases=FILE." if takes_a_file else ""
            raise InputError(
                f"{source.name} looks like cases, not a prompt. Leave it out, and the study's cases are used.{others}"
            )

    def _with_text(self, measure: CaseMeasure, source: Path) -> str:
        """The working tree, with this file's text as the string that holds the instructions."""
        repo, texts, name = self._repo, measure.texts, measure.main_file()
        text = decode(source.read_bytes()).text
        if not texts.of(self.on_disk)[name].endswith("\n"):  # an editor adds one, which the app's string lacks
            text = text.removesuffix("\n")
        if problem := texts.prompts.problem_of(name, text):
            raise InputError(f"{source.name} cannot stand for {name}: it {problem}. Mend it, or compare two revisions.")
        try:
            files = texts.prompts.edited(texts.files(self.on_disk), {name: text})
        except Invalid as error:
            raise InputError(f"{source.name} cannot be written into {name}: {error}.") from None
        blobs = {path: repo.text("hash-object", "-w", "--stdin", data=data) for path, data in files.items()}
        tree = repo.edited(self.on_disk, {path: (self._site.files[path], blob) for path, blob in blobs.items()})
        return commit_of(repo, tree, self.on_disk, "Another prompt")

    def _revision(self, name: str) -> Version:
        if commit := self._commit(name) or self._of_last_run(name):
            return Version(name, commit, commit)
        is_cases = isinstance(self._measure, CaseMeasure)
        what = "revision, prompt file or model" if is_cases else "revision"
        known = self._repo.text("for-each-ref", "--format=%(refname:short)").split()
        if is_cases:
            known += [*self._site.study.models, *(path.name for path in Path().iterdir() if path.is_file())]
        close = [ref for ref in known if ref.endswith(f"/{name}")]
        close = close or difflib.get_close_matches(name, known, n=1)
        advice = f"Did you mean {close[0]}?" if close else "Name a commit, branch or tag, or . for the working tree."
        if self._repo.own and not close:
            advice = "git does not track these files. Commit them, or after a run, name `baseline` or `best`."
        if is_cases and not close:
            advice += " Write a model with its provider, as in openai:gpt-5-mini, or name a table of [models]."
        elif " " in name and not close:
            advice += ' A command to measure goes after --command, as in --command "python bench.py".'
        raise InputError(f"{name or 'An empty name'} is no {what} here. {advice}{self._if_shallow()}")

    def _commit(self, name: str) -> str | None:
        found = self._repo.resolve(name) if name else None
        return found and self._repo.resolve(f"{found}^{{commit}}")

    def _of_last_run(self, name: str) -> str | None:
        folder = self._site.folder
        if name not in ("baseline", "best") or not folder.runs():
            return None
        state = current_run(folder)
        return self._commit(state.best if name == "best" else state.baseline)

    def _if_shallow(self) -> str:
        if not (self._repo.common_dir / "shallow").exists():
            return ""
        return " This clone is shallow: run `git fetch --unshallow`, or in GitHub Actions, set `fetch-depth: 0`."
