"""Private files on Linux and macOS. A name is always one step from an open folder, and no link is followed."""

# ruff: noqa: PTH112, PTH114, PTH116
import errno
import fcntl
import os
import stat
import sys

from evalctl.skip import DENIED, UNSAFE_PATH, Skip

assert sys.platform != "win32"

HOME = "HOME"
_FLAGS = {"read": os.O_RDONLY, "lock": os.O_RDWR | os.O_CREAT, "new": os.O_WRONLY | os.O_CREAT | os.O_EXCL}
# O_PATH passes through a folder that may be entered but not listed, as /home often is.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_ROOT_IN_A_SANDBOX = 65534


def split(root: str) -> tuple[str, list[str]]:
    """The top folder, and the names that lead from it to `root`."""
    names = root.split("/")
    if names[0] or len(names) < 2 or any(name in ("", ".", "..") for name in names[1:]):
        raise Skip(UNSAFE_PATH, f"{root!r} is not a normalised absolute path below /")
    # macOS reaches /var and /tmp through links in /, which only the system can make.
    top = f"/{names[1]}"
    if os.path.islink(top) and os.lstat(top).st_uid == 0:
        target = os.path.realpath(top)
        if os.path.isdir(target) and os.stat(target).st_uid == 0 and target != "/":
            names[:2] = target.split("/")
    return "/", names[1:]


def open_top(top: str) -> int:
    return os.open(top, _FOLDER)


def open_at(folder: int, name: str, kind: str) -> int:
    """`kind` is folder, read, lock (made if absent) or new."""
    flags = _FOLDER if kind == "folder" else _FLAGS[kind] | os.O_NONBLOCK | os.O_NOCTTY
    mask = os.umask(0o077)
    try:
        return os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR, errno.EISDIR, errno.ENXIO, errno.EOPNOTSUPP):
            raise Skip(UNSAFE_PATH, "is a link, or the wrong kind of file") from None
        raise
    finally:
        os.umask(mask)


def stat_at(folder: int, name: str) -> os.stat_result:
    return os.stat(name, dir_fd=folder, follow_symlinks=False)


def make_folder(folder: int, name: str) -> None:
    mask = os.umask(0o077)
    try:
        os.mkdir(name, 0o700, dir_fd=folder)
    finally:
        os.umask(mask)


def check(descriptor: int, role: str) -> None:
    """`role` is above (the state root), root or private."""
    status = os.fstat(descriptor)
    mode, mine = status.st_mode & 0o777, status.st_uid == os.geteuid()
    if role == "above":
        like_tmp = status.st_mode & stat.S_ISVTX and (mine or status.st_uid in (0, _ROOT_IN_A_SANDBOX))
        if mode & 0o022 and not like_tmp:
            raise Skip(DENIED, f"has mode {mode:o}, so others can write to it")
    elif not mine:
        raise Skip(DENIED, "belongs to another user")
    elif role == "root":
        if mode & 0o022:
            raise Skip(DENIED, f"has mode {mode:o}, so others can write to it")
    elif mode != (wanted := 0o700 if stat.S_ISDIR(status.st_mode) else 0o600):
        raise Skip(DENIED, f"has mode {mode:o}, and must have {wanted:o}")
    elif sys.platform == "darwin" and _has_access_list(descriptor):
        raise Skip(DENIED, "has an access control list")


def _has_access_list(descriptor: int) -> bool:
    """On macOS a list can admit others whatever the mode says. On Linux the mode bounds it."""
    import ctypes

    system = ctypes.CDLL("/usr/lib/libSystem.B.dylib", use_errno=True)
    system.acl_get_fd_np.restype = ctypes.c_void_p
    extended = 0x100
    found = system.acl_get_fd_np(descriptor, extended)
    if not found:
        return ctypes.get_errno() not in (errno.ENOENT, errno.ENOTSUP)
    system.acl_free(ctypes.c_void_p(found))
    return True


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def replace(folder: int, source: str, target: str) -> None:
    os.rename(source, target, src_dir_fd=folder, dst_dir_fd=folder)


def remove(folder: int, name: str) -> None:
    os.unlink(name, dir_fd=folder)


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # fsync there leaves the data in the drive's cache
    else:
        os.fsync(descriptor)


def sync_folder(folder: int) -> None:
    descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)
