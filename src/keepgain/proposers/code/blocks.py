"""Search-and-replace blocks: reading them from a reply, and applying them all or not at all."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass

_START = re.compile(r"<{5,9} ?SEARCH\s*")
_MIDDLE = re.compile(r"={7}\s*")
_END = re.compile(r">{5,9} ?REPLACE\s*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\w*\s*")


class BadEdit(Exception):
    """The message tells the model what to mend."""


@dataclass(frozen=True)
class SearchReplace:
    path: str
    lines: list[str]
    """Between the outer markers. Where the divider is can depend on the file, which may hold such a line itself."""


def read_blocks(reply: str) -> tuple[list[SearchReplace], str]:
    """The edits, and the rest of the reply. A block with no path above it continues the file before it."""
    edits: list[SearchReplace] = []
    prose: list[str] = []
    block: list[str] | None = None
    path = above = ""
    for line in reply.replace("\r\n", "\n").split("\n"):
        if block is None and _START.fullmatch(line):
            block, path, above = [], _path(above) or path, ""
            if not path:
                raise BadEdit("A block has no file. Put the file's path alone on the line above `<<<<<<< SEARCH`.")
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


def apply_edits(edits: list[SearchReplace], read: Callable[[str], str | None]) -> dict[str, str]:
    """The new text of each file that changes. `read` gives None for a file that does not exist yet."""
    if not edits:
        raise BadEdit("The reply holds no SEARCH/REPLACE block.")
    old = {edit.path: read(edit.path) for edit in edits}
    new = dict(old)
    for edit in edits:
        new[edit.path] = _apply(edit, new[edit.path])
    changed = {path: text for path, text in new.items() if text is not None and text != old[path]}
    if not changed:
        raise BadEdit("The blocks change nothing.")
    return changed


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
