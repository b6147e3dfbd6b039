"""The editable text of each version: the strings that the study's `prompt` names, or else its editable files."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path, PurePath

from keepgain.errors import InputError
from keepgain.guards.base import Candidate, Guard
from keepgain.guards.size import editable_texts
from keepgain.prompts.document import Document, Invalid
from keepgain.prompts.editable import Files, Prompts, split_address
from keepgain.prompts.row import Row
from keepgain.study.cases import CaseTable
from keepgain.wording import some
from keepgain.workspace.git import ABSENT, SYMLINK
from keepgain.workspace.site import Site

_PROMPT_SUFFIXES = (".txt", ".md", ".prompt", ".j2", ".jinja", ".jinja2", ".mustache", ".tmpl")


class Texts:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._versions: dict[str, dict[str, str]] = {}
        self._prompts = cache(self._find_prompts)
        self.documents = lru_cache(maxsize=32)(self._documents)

    @property
    def baseline(self) -> str:
        return self._site.baseline

    @property
    def built_here(self) -> bool:
        """Whether keepgain builds the request from the prompts. Otherwise a program does, or the study has none."""
        table = self._site.study.measure
        return isinstance(table, CaseTable) and bool(table.model) and not (table.command or self._site.target)

    @property
    def has_prompts(self) -> bool:
        return self._prompts(self.baseline) is not None

    @property
    def prompts(self) -> Prompts:
        """The editable strings, and the rules that the baseline sets for them."""
        found = self._prompts(self.baseline)
        assert found
        return found

    def of(self, commit: str) -> dict[str, str]:
        """A version's editable texts, by name: `app.py:SYSTEM`, or a file's path."""
        if commit not in self._versions:
            self._versions[commit] = self._read(commit)
        return self._versions[commit]

    def as_written(self, commit: str) -> list[str]:
        """A version's prompts before the app tidies them. Versions that agree in these send the same requests."""
        documents = self.documents(commit)
        return [documents[at.path].strings[at.keys].raw for at in self.prompts.editable.values()]

    def chars(self, commit: str) -> int:
        return sum(map(len, self.of(commit).values()))

    @property
    def only_file(self) -> str:
        """The path of the baseline's one editable file."""
        if len(paths := self._editable_paths()) != 1:
            raise InputError(
                f"`editable` must match one file, the prompt, and it matches {some(paths) or 'none'}. Name that file, "
                'or name the prompt in [measure]: prompt = "app.py:SYSTEM".'
            )
        return paths[0]

    def prompt(self, commit: str) -> str:
        """The text of that file in one version."""
        return self.of(commit)[self.only_file]

    def files(self, commit: str) -> Files:
        return cache(partial(self._site.repo.read, commit))

    def only_prompts(self, candidate: Candidate) -> str | None:
        """A guard: the prompts' files stay, and unless a program runs, no other file changes."""
        paths = self.prompts.paths
        for change in candidate.changes:
            if change.new_mode in (ABSENT, SYMLINK) if change.path in paths else self.built_here:
                names = some(list(self.prompts.editable))
                return f"only the text of {names} reaches the model, and it changes something else"
        return None

    def sound_edit(self, candidate: Candidate) -> str | None:
        """A guard: each prompt's file still parses and is otherwise the same, and the placeholders are in place."""
        return self.prompts.problem(self.files(candidate.base), self.files(candidate.commit))

    def size_cap(self, max_chars: int) -> Guard:
        def guard(candidate: Candidate) -> str | None:
            if not any(text.strip() for text in self.of(candidate.commit).values()):
                return "it leaves the editable text empty"
            if (size := self.chars(candidate.commit)) > max_chars:
                return f"it makes the editable text {size:,} characters long, over the size cap of {max_chars:,}"
            return None

        return guard

    def _read(self, commit: str) -> dict[str, str]:
        if self.has_prompts:
            with suppress(Invalid):  # as a refused candidate may be
                return self.prompts.texts(self.files(commit))
        return editable_texts(self._site.repo, self._site.scope, commit)

    def _documents(self, commit: str) -> Mapping[str, Document]:
        return self.prompts.documents(self.files(commit))

    def _editable_paths(self) -> list[str]:
        site = self._site
        named = {posixpath.normpath(pattern.lstrip("/")) for pattern in site.study.editable}
        paths = sorted(filter(site.scope.editable, site.files))
        return [path for path in paths if path in named] or paths  # "prompt.txt" also matches old/prompt.txt

    def _find_prompts(self, baseline: str) -> Prompts | None:
        site, table = self._site, self._site.study.measure
        if not isinstance(table, CaseTable):
            return None
        columns = Row(dict.fromkeys(table.input, "")) if self.built_here else None
        for path, _ in map(split_address, table.prompt or ()):
            if path not in site.files:
                advice = "Commit it" if Path(site.base, path).is_file() else "Mend the path"
                raise InputError(f"`prompt` names {path}, which is no file of the baseline. {advice}.")
            if not site.scope.editable(path):
                raise InputError(f"`prompt` names {path}, which `editable` does not match. Add it there.")
        is_replaced = partial(self._is_replaced, baseline)
        if table.prompt or self.built_here:
            return Prompts(table.prompt or [self.only_file], self.files(baseline), columns, is_replaced)
        paths = list(filter(site.scope.editable, site.files))
        is_prompt = len(paths) == 1 and PurePath(paths[0]).suffix.lower() in _PROMPT_SUFFIXES
        return Prompts(paths, self.files(baseline), columns, is_replaced) if is_prompt else None

    def _is_replaced(self, commit: str, placeholder: str) -> bool:
        """Whether a file has `replace("{text}"`, or the like in another language."""
        calls = [f"{call}({quote}{placeholder}" for call in ("replace", "replaceAll", "gsub") for quote in "\"'`"]
        patterns = [word for call in calls for word in ("-e", call)]
        return bool(self._site.repo.git("grep", "-l", "-I", "-i", "-F", *patterns, commit, check=False))
