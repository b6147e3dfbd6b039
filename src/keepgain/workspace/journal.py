"""The files of a study's `journal`, which lie among the owner's. keepgain replaces only what it wrote itself."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from keepgain.encoding import decode
from keepgain.store.files import Json, read_json, sha256, write_bytes, write_json
from keepgain.study.place import Place
from keepgain.workspace.git import Repo, split
from keepgain.workspace.versions import exclude, find_repo, takes_our_output

RESULTS, LOG, EXPERIMENTS = "results.tsv", "run.log", "skilleddocs/experiments.md"
FILES = {"results.tsv": (RESULTS, LOG), "experiments.md": (EXPERIMENTS,)}
"""For each value of `journal`, the files that it keeps."""
FORMAT = 1
NEXT_IDEAS = re.compile(r"^## Next ideas *$(.*?)(?=^## |\Z)", re.MULTILINE | re.DOTALL)
"""The part of experiments.md that is the owner's to edit."""
_MAX_BYTES = 200 << 20


@dataclass(frozen=True)
class JournalFile:
    kind: str
    """Which of the three it is. The file of a folder's second study has that study's name in its own."""
    place: Place
    repo: Repo

    @property
    def name(self) -> str:
        """Its path from the study's base."""
        stem, _, ending = self.kind.rpartition(".")
        return f"{stem}{self.place.suffix}.{ending}"

    @property
    def path(self) -> Path:
        return self.repo.top / self.repo.prefix / self.name

    @property
    def record(self) -> Path:
        return self.place.private_path / "journal" / f"{Path(self.kind).name}.json"

    def is_tracked(self) -> bool:
        in_tree = self.repo.in_tree(self.name)
        return not self.repo.own and bool(split(self.repo.git("ls-tree", "-z", "--full-tree", "HEAD", "--", in_tree)))

    def text(self) -> str:
        """What it holds, however an editor saved it."""
        return re.sub(r"\r+\n?", "\n", decode(self.path.read_bytes()).text) if self.path.is_file() else ""

    def remembered(self) -> Json:
        stored = read_json(self.record) if self.record.exists() else {}
        return stored if stored.get("v") == FORMAT else {"v": FORMAT, "sha256": [], "ideas": []}

    def remember(self, **fields: object) -> None:
        write_json(self.record, self.remembered() | fields)

    def obstacle(self) -> str | None:
        """Why writing it would lose something of the owner's, if it would."""
        path = self.path
        if os.path.lexists(path.parent) and (path.parent.is_symlink() or not path.parent.is_dir()):
            return f"{path.parent.name} is not a plain folder"
        if not os.path.lexists(path):
            return None
        if path.is_symlink() or not path.is_file() or not self.record.exists() or takes_our_output(path):
            return "it is your own file"
        if path.stat().st_size > _MAX_BYTES or self._fingerprint(self.text()) not in self.remembered()["sha256"]:
            return "you have edited it"
        return None

    def replace(self, old: str, new: str) -> bool:
        """Write `new`, unless the owner has saved the file since it held `old`. Ask for its `obstacle` first."""
        # Both count as keepgain's, since a kill may come between the two writes.
        self.remember(sha256=[self._fingerprint(old), self._fingerprint(new)])
        if unchanged := self.text() == old:
            write_bytes(self.path, new.encode())
        return unchanged

    def keep_out_of_git(self) -> None:
        if repo := find_repo(self.repo.top / self.repo.prefix):  # a plain folder may lie in one too
            exclude(repo, "/" + re.sub(r"[\\*?[ ]", r"\\\g<0>", repo.in_tree(self.name)))

    def _fingerprint(self, text: str) -> str:
        """It stays the same when an editor only changes white space, or the owner their next ideas."""
        return sha256(" ".join((NEXT_IDEAS.sub("", text) if self.kind == EXPERIMENTS else text).split()))


def journal_files(place: Place, repo: Repo, journal: str | None) -> list[JournalFile]:
    return [JournalFile(kind, place, repo) for kind in FILES.get(journal or "", ())]


def journal_paths(place: Place, repo: Repo, journal: str | None) -> list[str]:
    """The paths that are keepgain's, and so belong to no version: what it has written, and what it is about to."""
    wanted = journal_files(place, repo, journal)
    files = [JournalFile(kind, place, repo) for kind in (RESULTS, LOG, EXPERIMENTS)]
    ours = [file for file in files if file.record.exists() or (file in wanted and not os.path.lexists(file.path))]
    return [file.name for file in ours if not file.is_tracked()]
