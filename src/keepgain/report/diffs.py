"""A run's diffs, in one call to git, cut to size and split into parts to colour."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from keepgain.report.marks import Marked, marked_if_alike
from keepgain.store.state import RunState
from keepgain.workspace.git import Repo

_KINDS = {"+": "add", "-": "del", "@": "hunk"}


@dataclass(frozen=True)
class Diff:
    text: str
    cut: bool
    command: str
    """Shows all of it."""

    @property
    def parts(self) -> list[tuple[str, str]]:
        """Runs of lines of one kind: file, hunk, add, del or same."""
        runs = groupby(_classified(self.text), key=lambda pair: pair[0])
        return [(kind, "\n".join(line for _, line in lines)) for kind, lines in runs]

    @property
    def files(self) -> int:
        return sum(kind == "file" for kind, _ in _classified(self.text))

    def marked_parts(self, *, words: bool) -> list[tuple[str, Marked]]:
        """The same. With `words`, those that differ are marked where added lines take the place of others."""
        parts = self.parts
        found = [(kind, [(False, text)]) for kind, text in parts]
        for at, ((kind, old), (next_kind, new)) in enumerate(pairwise(parts)):
            if words and (kind, next_kind) == ("del", "add"):
                # The signs that begin the lines are no change.
                before, after = marked_if_alike(re.sub(r"(?m)^-", "+", old), new)
                found[at : at + 2] = ("del", _cut_like(before, old)), ("add", after)
        return found


def masked(state: RunState, text: str) -> str:
    """A skill's text without its secrets. A patch that removes one is kept, and its diff would show it."""
    if "skill" not in state.setup:
        return text
    from keepgain.skills.scan import redact

    return redact(text)


def read_diffs(state: RunState, repo: Repo, pairs: Sequence[tuple[str, str]], limit: int) -> dict[str, Diff]:
    """By new commit, the diff of each (old, new) pair that the repository still holds."""
    commits = "".join(f"{commit}\n" for commit in {commit for pair in pairs for commit in pair})
    held = set(repo.text("cat-file", "--batch-check=%(objectname)", data=commits.encode()).splitlines())
    olds = {new: old for old, new in pairs if old in held and new in held}
    request = "".join(f"{new} {old}\n" for new, old in olds.items()).encode()
    options = ("--stdin", "-p", "-M", "--no-color", "--no-ext-diff", "--no-textconv")
    pieces = re.split(r"(?m)^([0-9a-f]{40,64})\n", repo.text("diff-tree", *options, data=request) + "\n")
    git = f"git --git-dir {repo.git_dir}" if repo.own else "git"
    texts = {new: masked(state, text) for new, text in zip(pieces[1::2], pieces[2::2], strict=True)}
    return {
        new: Diff(text[:limit].rstrip("\n"), len(text) > limit, f"{git} diff {olds[new][:12]} {new[:12]}")
        for new, text in texts.items()
    }


def _cut_like(pieces: Marked, text: str) -> Marked:
    """`text`, marked at the same places as `pieces`, which are as long."""
    ends = list(accumulate(len(piece) for _, piece in pieces))
    return [(changed, text[end - len(piece) : end]) for (changed, piece), end in zip(pieces, ends, strict=True)]


def _classified(text: str) -> Iterator[tuple[str, str]]:
    in_header = False
    for line in text.split("\n"):
        if line.startswith("diff --git "):
            in_header = True
            yield "file", re.sub(r"^a/(.*) b/\1$", r"\1", line.removeprefix("diff --git "))
        elif in_header and not line.startswith("@@"):
            if not line.startswith(("index ", "--- ", "+++ ")):
                yield "hunk", line
        else:
            in_header = False
            yield _KINDS.get(line[:1], "same"), line
