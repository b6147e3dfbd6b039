"""What an agent changed in its folder, in a form that a receipt can hold and a resumed run can put back."""

import base64
import os
import stat
from collections.abc import Callable
from pathlib import Path

from keepgain.store.files import Json, sha256
from keepgain.workspace.scratch import remove
from keepgain.workspace.versions import LITTER

MAX_BYTES = 16 << 20
_DEEPEST = 200
Stamps = dict[str, tuple[int, int, int, int]]


def stamps(folder: Path) -> Stamps:
    found = {}
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if os.path.islink(Path(parent, name))]  # noqa: PTH114 - it never raises
        too_deep = parent.count("/") > _DEEPEST
        folders[:] = [name for name in folders if name not in (".git", *LITTER) and not too_deep]
        for name in (*files, *links):
            path = Path(parent, name)
            try:
                info = path.lstat()
            except OSError:
                continue
            if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                found[path.relative_to(folder).as_posix()] = (info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino)
    return found


def changes(folder: Path, before: Stamps, wanted: Callable[[str], bool]) -> Json:
    """Each changed path with its content, or None if it is gone. Past the size limit, a file has only its size."""
    after = stamps(folder)
    found: Json = dict.fromkeys(before.keys() - after.keys())
    folders = {os.path.dirname(path) for path in before}  # noqa: PTH120
    room = MAX_BYTES
    for name in sorted(after, key=lambda name: (name not in before, after[name][1])):
        mode, size = after[name][:2]
        if after[name] == before.get(name) or not (wanted(name) or name.rpartition("/")[0] in folders):
            continue
        if stat.S_ISLNK(mode):
            found[name] = {"link": str((folder / name).readlink())}
        elif (room := room - size) < 0 or not os.access(folder / name, os.R_OK):
            found[name] = {"size": size}
        else:
            found[name] = _content((folder / name).read_bytes()) | {"executable": bool(mode & 0o100)}
    return found


def restore(folder: Path, files: Json) -> list[str]:
    """Make the changes again. Gives the paths that the receipt does not hold exactly."""
    inexact = []
    for name, entry in sorted(files.items(), key=lambda item: item[1] is not None):
        path = folder / name
        if not path.parent.resolve().is_relative_to(folder.resolve()) or ".." in Path(name).parts:
            inexact.append(name)
            continue
        remove(path)
        if entry is None:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if "link" in entry:
            path.symlink_to(entry["link"])
            continue
        data = entry["text"].encode() if "text" in entry else base64.b64decode(entry.get("base64", ""))
        path.write_bytes(data)
        path.chmod(0o755 if entry.get("executable") else 0o644)
        if sha256(data) != entry.get("sha256"):
            inexact.append(name)
    return inexact


def _content(data: bytes) -> Json:
    # Text stays text, so that a key in it is taken out of the receipt like any other.
    try:
        return {"text": data.decode(), "sha256": sha256(data)}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode(), "sha256": sha256(data)}
