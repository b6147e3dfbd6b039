"""Carries a change over to another version, also where git would call it a conflict because two edits touch."""

from difflib import SequenceMatcher

from keepgain.workspace.git import ABSENT, SUBMODULE, SYMLINK, Change, Repo

_MAX_LINES = 20_000
"""Matching the lines of a longer file could take minutes."""

_Hunk = tuple[int, int, list[str]]
"""The lines from `start` to `end`, and those that replace them."""


def merged(repo: Repo, old: str, new: str, onto: str, *, overrule: bool = False, keep_both: bool = True) -> str | None:
    """The tree of `onto` with the change from `old` to `new`, or None if both changed the same lines.

    With `overrule` there is always a tree: where they conflict, it has the lines of `new`. Without `keep_both`, two
    additions at one place conflict.
    """
    if not overrule and (tree := repo.replay(old, new, onto)):
        return tree
    others = {change.path: change for change in repo.changes(old, onto)}
    entries: dict[str, tuple[str, str] | None] = {}
    for change in repo.changes(old, new):
        blob = change.new_blob
        other = others.get(change.path)
        if other and other.new_blob != blob:
            both = _merged_file(repo, change, other, overrule, keep_both)
            if both is None and not overrule:
                return None
            blob = both or blob
        entries[change.path] = None if change.new_mode == ABSENT else (change.new_mode, blob)
    return repo.edited(onto, entries)


def _merged_file(repo: Repo, change: Change, other: Change, overrule: bool, keep_both: bool) -> str | None:
    """The blob of a file with both changes. None if they conflict, or it is not text in all three versions."""
    if {change.old_mode, change.new_mode, other.new_mode} & {ABSENT, SYMLINK, SUBMODULE}:
        return None
    blobs = (change.old_blob, change.new_blob, other.new_blob)
    before, after, onto = texts = [repo.git("cat-file", "blob", blob).decode("latin-1") for blob in blobs]
    if any("\0" in text or text.count("\n") > _MAX_LINES for text in texts):
        return None
    text = carry_over(before, after, onto, overrule=overrule, keep_both=keep_both)
    return None if text is None else repo.text("hash-object", "-w", "--stdin", data=text.encode("latin-1"))


def carry_over(before: str, after: str, onto: str, *, overrule: bool = False, keep_both: bool = True) -> str | None:
    """`onto`, with the change from `before` to `after`; None if both changed the same lines, unless `overrule`.

    Unlike git, it lets changes touch, and keeps both of two additions at one place: prompts grow by such additions.
    """
    lines = _lines(before)
    ours, theirs = _hunks(lines, _lines(onto)), _hunks(lines, _lines(after))
    if overrule:
        ours = [hunk for hunk in ours if not any(_replaces(winner, hunk) for winner in theirs)]
    if not keep_both and any(one != other and one[:2] == other[:2] for one in ours for other in theirs):
        return None
    result, done = [], 0
    for start, end, new in sorted(ours + [hunk for hunk in theirs if hunk not in ours], key=lambda hunk: hunk[:2]):
        if start < done:
            return None
        result += lines[done:start] + new
        done = end
    text = "".join(result + lines[done:])
    return text if onto.endswith("\n") else text.removesuffix("\n")


def _replaces(winner: _Hunk, hunk: _Hunk) -> bool:
    """Whether `winner` changes some of the same lines, or adds at the same place all that `hunk` adds."""
    overlaps = winner[0] < hunk[1] and hunk[0] < winner[1]
    repeats = hunk[0] == hunk[1] and hunk[0] in winner[:2] and set(hunk[2]) <= set(winner[2])
    return overlaps or repeats


def _lines(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _hunks(old: list[str], new: list[str]) -> list[_Hunk]:
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(start, end, new[first:last]) for kind, start, end, first, last in steps if kind != "equal"]
