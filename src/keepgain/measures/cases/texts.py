"""The editable text of each version."""

import posixpath
from functools import cached_property

from keepgain.errors import InputError
from keepgain.guards.size import editable_texts
from keepgain.wording import some
from keepgain.workspace.site import Site


class Texts:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._versions: dict[str, dict[str, str]] = {}

    def of(self, commit: str) -> dict[str, str]:
        """A version's editable files, by path."""
        if commit not in self._versions:
            self._versions[commit] = editable_texts(self._site.repo, self._site.scope, commit)
        return self._versions[commit]

    def chars(self, commit: str) -> int:
        return sum(map(len, self.of(commit).values()))

    @cached_property
    def only_file(self) -> str:
        """The path of the baseline's one editable file."""
        site = self._site
        named = {posixpath.normpath(pattern.lstrip("/")) for pattern in site.study.editable}
        paths = sorted(filter(site.scope.editable, site.files))
        paths = [path for path in paths if path in named] or paths  # "prompt.txt" also matches old/prompt.txt
        if len(paths) != 1:
            raise InputError(
                f"`editable` must match one file, the prompt, and it matches {some(paths) or 'none'}. Name that file."
            )
        return paths[0]

    def prompt(self, commit: str) -> str:
        """The text of that file in one version."""
        return self.of(commit)[self.only_file]
