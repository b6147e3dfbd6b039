"""Search-and-replace blocks, deletions and renames: reading them from a reply, and applying all or none."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_START = re.compile(r"<{5,9} ?SEARCH\s*")
_MIDDLE = re.compile(r"={7}\s*")
_END = re.compile(r">{5,9} ?REPLACE\s*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\w*\s*")
_DELETE = re.compile(r"[-*_` ]{0,6}DELETE[*_]{0,2}:(?:\*\*|__)? *(.+)")
_RENAME = re.compile(r"[-*_` ]{0,6}RENAME[*_]{0,2}:(?:\*\*|__)? *(.+)")
_ARROW = re.compile(r"->|=>|→")


class BadEdit(Exception):
    """The message tells the model what to mend."""


@dataclass(frozen=True)
class SearchReplace:
    path: str
    lines: list[str]
    """Between the outer markers. Where the divider is can depend on the file, which may hold such a line itself."""


@dataclass(frozen=True)
class Move:
    path: str
    to: str | None
    """None deletes the file."""


FileEdit = SearchReplace | Move


def read_blocks(reply: str) -> tuple[list[FileEdit], str]:
    """The edits, and the rest of the reply. A block with no path above it continues the file before it."""
    edits: list[FileEdit] = []
    prose: list[str] = []
    block: list[str] | None = None
    path = above = ""
    for line in reply.replace("\r\n", "\n").split("\n"):
        if block is None and _START.fullmatch(line):
            block, path, above = [], _path(above) or path, ""
            if not path:
                raise BadEdit("A block has no file. Put the file's path alone on the line above `<<<<<<< SEARCH`.")
        elif block is None and (move := _move(line)):
            edits.append(move)
            path, above = move.to or "", ""
        elif block is None:
            prose.append(line)
            above = line if line.strip() and not _FENCE.fullmatch(line) else above
        elif _END.fullmatch(line):
            edits.append(SearchReplace(path, block))
            block = None
        else:
            block.append(line)
    if block is not None:
        raise BadEdit(f"The last block for {path} has no `>>>>>>> REPLACE` line.")
    return edits, "\n".join(prose)


def apply_edits(edits: Sequence[FileEdit], read: Callable[[str], str | None]) -> dict[str, str | None]:
    """The new text of each file that changes. Here and from `read`, None stands for a file that does not exist."""
    if not edits:
        raise BadEdit("The reply holds no SEARCH/REPLACE block.")
    old = {edit.path: read(edit.path) for edit in edits}
    old |= {edit.to: read(edit.to) for edit in edits if isinstance(edit, Move) and edit.to}
    new = dict(old)
    for edit in edits:
        if isinstance(edit, Move):
            _apply_move(edit, new)
        else:
            new[edit.path] = _apply(edit, new[edit.path])
    changed = {path: text for path, text in new.items() if text != old[path]}
    if not changed:
        raise BadEdit("The blocks change nothing.")
    present = [path for path, text in new.items() if text is not None]
    if clash := next((path for path in present if any(other.startswith(f"{path}/") for other in present)), None):
        raise BadEdit(f"{clash} cannot be both a file and a folder.")
    return changed


def renamed_from(edits: Sequence[FileEdit]) -> dict[str, str]:
    """For each file that ends up under a new name, the name that it had first."""
    origins: dict[str, str] = {}
    for move in (edit for edit in edits if isinstance(edit, Move)):
        first = origins.pop(move.path, move.path)
        if move.to:
            origins[move.to] = first
    return origins


def _move(line: str) -> Move | None:
    if delete := _DELETE.fullmatch(line.strip()):
        return Move(_bare(delete[1]), None)
    if rename := _RENAME.fullmatch(line.strip()):
        paths = [_bare(part) for part in _ARROW.split(rename[1])]
        if len(paths) != 2 or not all(paths):
            raise BadEdit(f"`{line.strip()[:200]}` must have the form `RENAME: old/path -> new/path`.")
        return Move(*paths)
    return None


def _bare(path: str) -> str:
    return path.strip(" `*\"'").removeprefix("./")


def _apply_move(move: Move, texts: dict[str, str | None]) -> None:
    if texts[move.path] is None:
        raise BadEdit(f"There is no file {move.path} to {'rename' if move.to else 'delete'}.")
    if move.to:
        if texts[move.to] is not None:
            raise BadEdit(f"{move.to} exists, so {move.path} cannot take its name. Delete it first, or choose another.")
        texts[move.to] = texts[move.path]
    texts[move.path] = None


def _path(line: str) -> str:
    text = re.sub(r"^(?:#+ )?(?:(?:file|path): *)?", "", line.strip(" \t`*"), flags=re.IGNORECASE).strip(" `*\"':")
    is_sentence = " " in text and not re.search(r"\.\w{1,8}$", text)
    return "" if is_sentence or ": " in text else text.removeprefix("./")


def _apply(edit: SearchReplace, text: str | None) -> str:
    dividers = [at for at, line in enumerate(edit.lines) if _MIDDLE.fullmatch(line)]
    if not dividers:
        raise BadEdit(f"A block for {edit.path} has no `=======` line.")
    if not "".join(edit.lines[: dividers[0]]).strip():
        if text and text.strip():
            raise BadEdit(f"{edit.path} exists, so SEARCH cannot be empty. Quote the lines to replace.")
        return "".join(f"{line}\n" for line in edit.lines[dividers[0] + 1 :])
    if text is None:
        raise BadEdit(f"There is no file {edit.path}. To create it, leave SEARCH empty.")
    mark, body = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    lines = re.findall(r"[^\n]*\n|[^\n]+", body)
    for at in reversed(dividers):
        if (result := _replace(edit.path, lines, edit.lines[:at], edit.lines[at + 1 :])) is not None:
            return mark + result
    raise BadEdit(_not_found(edit.path, lines, edit.lines[: dividers[0]]))


def _replace(path: str, lines: list[str], search: list[str], replace: list[str]) -> str | None:
    """Whole lines, then whole lines but for white space at their ends, then a part of a line."""
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    for trim in (lambda line: line.rstrip("\r\n"), str.rstrip, str.strip):
        have, want = [trim(line) for line in lines], [trim(line) for line in search]
        starts = [at for at, line in enumerate(have) if line == want[0] and have[at : at + len(want)] == want]
        if len(starts) > 1:
            raise BadEdit(_ambiguous(path, len(starts), search))
        if starts:
            start, end = starts[0], starts[0] + len(want)
            if (shifted := _shift(lines[start:end], search, replace)) is None:
                return None
            new = "".join(line + newline for line in shifted)
            if not lines[end - 1].endswith("\n"):
                new = new.removesuffix(newline)
            return "".join([*lines[:start], new, *lines[end:]])
    text, part = "".join(lines), newline.join(search)
    if (count := text.count(part)) > 1:
        raise BadEdit(_ambiguous(path, count, search))
    return text.replace(part, newline.join(replace)) if count else None


def _shift(found: list[str], search: list[str], replace: list[str]) -> list[str] | None:
    """`replace`, indented by what the model left off every line of `search`; None if that is not one amount."""
    pairs = [(have.rstrip(), want.rstrip()) for have, want in zip(found, search, strict=True) if want.strip()]
    margins = {have.removesuffix(want) if have.endswith(want) else None for have, want in pairs}
    if len(margins) != 1 or (margin := margins.pop()) is None:
        return None
    return [margin + line if line.strip() else line for line in replace]


def _ambiguous(path: str, count: int, search: list[str]) -> str:
    return f"The SEARCH that begins `{search[0].strip()[:200]}` occurs {count} times in {path}. Quote more lines."


def _not_found(path: str, lines: list[str], search: list[str]) -> str:
    first = next(line for line in search if line.strip()).strip()[:200]
    problem = f"The SEARCH that begins `{first}` is not in {path}. It must be copied exactly."
    stripped = [line.strip()[:200] for line in lines]
    if close := difflib.get_close_matches(first, stripped[:20_000], n=1):
        at = stripped.index(close[0])
        problem += " The nearest lines are:\n" + "".join(lines[max(at - 2, 0) : at + len(search) + 2])[:3000]
    return problem
