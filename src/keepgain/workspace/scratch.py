"""The folder, outside the owner's checkout, that holds a study's copies."""

import contextlib
import os
import secrets
import shutil
import stat
import tempfile
from pathlib import Path

from keepgain.errors import InputError
from keepgain.store.files import sha256
from keepgain.study.place import Place


def scratch_folder(place: Place) -> Path:
    shared = os.environ.get("KEEPGAIN_SCRATCH") or Path(tempfile.gettempdir(), f"keepgain-{os.getuid()}")
    return Path(shared).resolve() / sha256(str(place.file))[:12]


def make_scratch(folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or any(path.stat().st_uid != os.getuid() for path in (folder, folder.parent)):
        raise InputError(f"{folder.parent} belongs to another user. Set KEEPGAIN_SCRATCH to a folder of your own.")


def remove(path: Path) -> None:
    """Remove whatever is at `path`, however deep or unreadable, following no link."""
    try:
        if not stat.S_ISDIR(path.lstat().st_mode):
            path.unlink()
            return
        shutil.rmtree(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    except (OSError, RecursionError):
        with contextlib.suppress(OSError):
            path.parent.chmod(path.parent.stat().st_mode | 0o700)
        if not path.is_symlink() and path.is_dir():
            _take_apart(path)
        else:
            path.unlink()


def _take_apart(top: Path) -> None:
    """Remove a folder by moving each of its folders to the top first, so that no path grows long."""
    top.chmod(0o700)
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        for child in list(folder.iterdir()):
            if child.is_symlink() or not child.is_dir():
                child.unlink()
            else:
                child.chmod(0o700)
                waiting.append(child.rename(top / secrets.token_hex(8)))
        if folder != top:
            folder.rmdir()
    top.rmdir()
