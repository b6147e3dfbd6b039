"""Private files on Windows: what `posix` does, through handles and access control lists."""

import ctypes
import msvcrt
import os
import re
import sys
from ctypes import Structure, byref, c_size_t, c_void_p, sizeof
from ctypes.wintypes import BOOLEAN, BYTE, DWORD, HANDLE, LPWSTR, ULONG, USHORT, WCHAR
from functools import cache

from evalctl.skip import DENIED, UNSAFE_PATH, Skip

assert sys.platform == "win32"

HOME = "USERPROFILE"
_nt, _kernel = ctypes.WinDLL("ntdll"), ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)

_INSPECT = 0x00120080  # SYNCHRONIZE, READ_CONTROL, FILE_READ_ATTRIBUTES
_READ, _WRITE, _DELETE = 0x00120089, 0x00120116, 0x00010000
_OPEN, _CREATE, _OPEN_OR_CREATE = 1, 2, 3
_DIRECTORY, _SYNCHRONOUS, _NO_REPARSE = 0x1, 0x20, 0x200000
_KINDS = {
    "folder": (_INSPECT, _OPEN),
    "read": (_READ, _OPEN),
    "lock": (_READ | _WRITE, _OPEN_OR_CREATE),
    "new": (_INSPECT | _WRITE, _CREATE),
    "move": (_INSPECT | _DELETE, _OPEN),
}
_SYSTEM = ("S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4")  # the system, administrators, and names for the owner
_CHANGES = 0x500D0156  # every right to write, delete or take over
_ALLOW, _DENY, _INHERIT_ONLY = 0, 1, 0x8


class _Name(Structure):
    _fields_ = (("length", USHORT), ("capacity", USHORT), ("text", LPWSTR))


class _Attributes(Structure):
    _fields_ = (
        ("length", ULONG),
        ("folder", HANDLE),
        ("name", ctypes.POINTER(_Name)),
        ("flags", ULONG),
        ("security", c_void_p),
        ("quality", c_void_p),
    )


class _Rename(Structure):
    _fields_ = (("replace", BOOLEAN), ("folder", HANDLE), ("length", ULONG), ("name", WCHAR * 256))


class _Entry(Structure):
    _fields_ = (("kind", BYTE), ("flags", BYTE), ("size", USHORT), ("rights", DWORD))


def split(root: str) -> tuple[str, list[str]]:
    drive, *names = root.split("\\")
    plain = all(re.fullmatch(r'[^<>:"/|?*\x00-\x1f]*[^<>:"/|?*\x00-\x1f. ]', name) for name in names)
    if not (re.fullmatch("[A-Za-z]:", drive) and names and plain):
        raise Skip(UNSAFE_PATH, f"{root!r} is not a normalised absolute path below a drive's root")
    return drive + "\\", names


def open_top(top: str) -> int:
    return _open(None, f"\\??\\{top}", _INSPECT, _OPEN, _DIRECTORY)


def open_at(folder: int, name: str, kind: str) -> int:
    descriptor = _open(folder, name, *_KINDS[kind], 0)
    attributes = os.fstat(descriptor).st_file_attributes
    is_reparse_point, is_folder = attributes & 0x400, bool(attributes & 0x10)
    if is_reparse_point or is_folder != (kind == "folder"):
        os.close(descriptor)
        raise Skip(UNSAFE_PATH, "is a reparse point, or the wrong kind of file")
    return descriptor


def stat_at(folder: int, name: str) -> os.stat_result:
    descriptor = _open(folder, name, _INSPECT, _OPEN, 0)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: int, name: str) -> None:
    os.close(_open(folder, name, _INSPECT, _CREATE, _DIRECTORY))


def check(descriptor: int, role: str) -> None:
    """Folders above the root are not judged: a drive's root lets everyone add to it."""
    if role == "above":
        return
    try:
        owner, grants = _grants(descriptor)
        trusted = (_user(), *_SYSTEM)
    except OSError as error:
        raise Skip(DENIED, f"has an access control list that cannot be verified: {error}") from None
    if owner not in trusted:
        raise Skip(DENIED, "belongs to another user")
    for who, rights in grants:
        if who not in trusted and (role == "private" or rights & _CHANGES):
            raise Skip(DENIED, f"gives access to {who}")


def try_lock(descriptor: int) -> bool:
    exclusive_at_once, held_by_another = 0x3, 33
    locked = _kernel.LockFileEx(_handle(descriptor), exclusive_at_once, 0, 1, 0, (c_size_t * 5)())
    _succeeded(locked or ctypes.get_last_error() == held_by_another)
    return bool(locked)


def replace(folder: int, source: str, target: str) -> None:
    rename_information = 10
    _change(folder, source, rename_information, _Rename(True, _handle(folder), 2 * len(target), target))


def remove(folder: int, name: str) -> None:
    disposition_information = 13
    _change(folder, name, disposition_information, BOOLEAN(True))


def sync(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_folder(folder: int) -> None:
    raise OSError("Windows documents no way to flush a folder")


def _handle(descriptor: int) -> HANDLE:
    return HANDLE(msvcrt.get_osfhandle(descriptor))


def _status(status: int) -> None:
    if status < 0:
        raise ctypes.WinError(_nt.RtlNtStatusToDosError(status))


def _succeeded(result: int) -> None:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())


def _open(folder: int | None, name: str, access: int, disposition: int, options: int) -> int:
    size = len(name.encode("utf-16-le", "surrogatepass"))
    ignore_case, share_all, normal = 0x40, 0x7, 0x80
    attributes = _Attributes(
        sizeof(_Attributes),
        None if folder is None else _handle(folder),
        ctypes.pointer(_Name(size, size, name)),
        ignore_case,
        None if disposition == _OPEN else _only_me(),
    )
    handle, io = HANDLE(), (c_size_t * 2)()
    options |= _SYNCHRONOUS | _NO_REPARSE
    how = (None, normal, share_all, disposition, options, None, 0)
    _status(_nt.NtCreateFile(byref(handle), access, byref(attributes), io, *how))
    return msvcrt.open_osfhandle(handle.value or 0, os.O_NOINHERIT)


def _change(folder: int, name: str, kind: int, information: _Rename | BOOLEAN) -> None:
    descriptor = open_at(folder, name, "move")
    try:
        io = (c_size_t * 2)()
        _status(_nt.NtSetInformationFile(_handle(descriptor), io, byref(information), sizeof(information), kind))
    finally:
        os.close(descriptor)


def _sid(address: c_void_p) -> str:
    text = LPWSTR()
    _succeeded(_security.ConvertSidToStringSidW(address, byref(text)))
    name = text.value or ""
    _kernel.LocalFree(text)
    return name


@cache
def _user() -> str:
    token, answer = HANDLE(), (c_void_p * 64)()
    this_process, query, token_user = HANDLE(-1), 0x8, 1
    _succeeded(_security.OpenProcessToken(this_process, query, byref(token)))
    try:
        _succeeded(_security.GetTokenInformation(token, token_user, answer, sizeof(answer), byref(DWORD())))
    finally:
        _kernel.CloseHandle(token)
    return _sid(c_void_p(answer[0]))


@cache
def _only_me() -> c_void_p:
    """A security descriptor that inherits nothing."""
    made, text = c_void_p(), f"O:{_user()}D:P(A;OICI;FA;;;{_user()})"
    _succeeded(_security.ConvertStringSecurityDescriptorToSecurityDescriptorW(text, 1, byref(made), None))
    return made


def _grants(descriptor: int) -> tuple[str, list[tuple[str, int]]]:
    """The owner, and who is allowed what."""
    owner, entries, whole = c_void_p(), c_void_p(), c_void_p()
    file_object, owner_and_list = 1, 0x5
    answers = (byref(owner), None, byref(entries), None, byref(whole))
    if error := _security.GetSecurityInfo(_handle(descriptor), file_object, owner_and_list, *answers):
        raise ctypes.WinError(error)
    try:
        if not entries.value or not owner.value:
            raise OSError("the file system keeps none")
        grants = []
        for index in range(USHORT.from_address(entries.value + 4).value):
            address = c_void_p()
            _succeeded(_security.GetAce(entries, index, byref(address)))
            entry = _Entry.from_address(address.value or 0)
            if entry.kind not in (_ALLOW, _DENY):
                raise OSError(f"it has an entry of type {entry.kind}")
            if entry.kind == _ALLOW and not entry.flags & _INHERIT_ONLY:
                grants.append((_sid(c_void_p(ctypes.addressof(entry) + sizeof(entry))), entry.rights))
        return _sid(owner), grants
    finally:
        _kernel.LocalFree(whole)
