"""Finds the files that programs need in order to run, wherever they are installed."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from keepgain.workspace.pythons import POINTERS
from keepgain.workspace.variables import HOLDS_LOGIN, TOOLS

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys", "/etc/resolv.conf", "/snap"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/run/opengl-driver", "/usr/local/cuda", "/opt/cuda"),
    *("/opt/rocm", "/opt/intel", "/opt/nvidia", "/var/cache/fontconfig", "/var/lib/ca-certificates", "/var/lib/gems"),
    *("/var/lib/ghc", "/var/lib/texmf", "/var/lib/sss/mc", "/var/lib/sss/pipes/nss"),
)
_HOMES = {
    # The variable that moves a folder, its usual place in the home folder, and its parts that hold no login.
    "CARGO_HOME": (".cargo", "bin env registry git"),
    "RUSTUP_HOME": (".rustup", "."),
    "GOPATH": ("go", "bin pkg"),
    "GRADLE_USER_HOME": (".gradle", "caches wrapper jdks"),
    "PYTHONUSERBASE": (".local", "lib lib64"),
    "HF_HOME": (".cache/huggingface", "hub"),
    "XDG_CACHE_HOME": (".cache", "torch ms-playwright puppeteer node/corepack pypoetry/virtualenvs deno"),
    "XDG_DATA_HOME": (".local/share", "uv/python virtualenvs gem mise/installs"),
    "HOME": (".", ".m2/repository .m2/wrapper .nuget/packages .gem/ruby .julia/packages .julia/artifacts R"),
}
_SETTINGS = (
    *(".cargo/config.toml", ".m2/settings.xml", ".m2/toolchains.xml", ".gradle/gradle.properties", ".config/go/env"),
    *(".gitconfig", ".tool-versions", ".config/mise/config.toml"),
)
_SHARED = (".local/share", ".local/state", ".config", ".cache")
_PUBLIC = ("/home", "/tmp", "/var/tmp", "/dev/shm", "/opt")
_INSTALLATION = ("pyvenv.cfg", "conda-meta", "libexec", "jmods", "go.env", "Cellar", "installs", "shims", "bin/m2.conf")
"""A folder with one of these is a toolchain's own, so all of it is shown."""
_LIBRARIES = ("lib", "lib64", "libexec", "include")
_PREFIX_PARTS = (*_LIBRARIES, "share", "conf", "jre", "pkg", "versions")
_LOGINS = re.compile(r"\.env(rc|\..*)?|credentials(\.toml|\.json)?|\.npmrc|\.netrc|\.pypirc")
_MAY_HOLD_LOGINS = (".condarc", "pip.conf", "etc/npmrc", "settings.xml", "gradle.properties", ".git/config")


def shared_folders(checkout: Path) -> set[Path]:
    """Folders that hold much besides any one tool, so that naming one never opens it."""
    home = Path.home().resolve()
    inner = [checkout.resolve(), *(home / name for name in _SHARED), *map(Path, _PUBLIC)]
    return {folder for path in inner for folder in (path, *path.parents)}


def paths_in(text: str) -> list[Path]:
    """The absolute paths in a variable's value, such as a search path or a compiler's flags."""
    words = [*text.split(os.pathsep), *re.findall(r"(?:^|[\s=,:]|-[IL])(/[^\s,:]+)", text)]
    return [Path(word) for word in dict.fromkeys(words) if word.startswith("/")]


class Toolchains:
    """Collects the paths to show. They keep their symlinks, which must be shown too."""

    def __init__(self, checkout: Path, tracked: Iterable[str]) -> None:
        self.shown: list[Path] = []
        self.logins: list[Path] = []
        """Files within `shown` that must stay closed."""
        self.sources: list[Path] = []
        """Folders of the checkout that an editable install or a search path leads to. A copy stands in for them."""
        self._shared = shared_folders(checkout)
        self._checkout, self._tracked = checkout.resolve(), tracked
        self._folders: set[Path] = set()
        self._prefixes: set[Path] = set()

    def add_installed(self, variables: Mapping[str, str]) -> None:
        """Add what the variables name, what is on PATH, and what package managers keep in the home folder."""
        for folder in paths_in(variables.get("PATH", "")):
            self._add_programs(folder)
        for name, value in variables.items():
            if name != "PATH" and TOOLS.fullmatch(name):
                for path in paths_in(value):
                    self._add_library(path)
        for file in Path("/etc/ld.so.conf.d").glob("*.conf"):
            for line in re.findall(r"^/\S+", _text(file), re.MULTILINE):
                self._add_library(Path(line))
        for name, (usual, parts) in _HOMES.items():
            for folder in paths_in(variables.get(name, "")) or [Path.home() / usual]:
                for part in parts.split():
                    self._show(folder / part)
        self._add_packages(Path(variables.get("PYTHONUSERBASE") or Path.home() / ".local"))
        settings = [Path.home() / name for name in _SETTINGS]
        settings += [folder / "config.toml" for folder in paths_in(variables.get("CARGO_HOME", ""))]
        self.shown += [file for file in settings if not HOLDS_LOGIN.search(_text(file))]

    def add(self, path: Path) -> None:
        """Add a file or folder, and if it is a program or an installation, what that needs."""
        if os.path.isfile(path) and os.access(path, os.X_OK):  # noqa: PTH113
            self._add_program(path)
        elif self._show(path) and _is_installation(path):
            self._add_programs(path / "bin")

    def add_linked(self, path: Path) -> None:
        """Add a linked path or a folder of dependencies, with what its entries link to."""
        self.shown.append(path)
        self.logins += _logins_in(path)
        self._add_programs(path / "bin")
        for folder in (path, *path.glob("@*")):
            for link, _ in _symlinks(folder):
                self._add_library(Path(link))

    def _show(self, path: Path) -> bool:
        if not os.path.exists(path):  # noqa: PTH110
            return False
        real = path.resolve()
        if real in self._shared or real.is_relative_to("/run"):
            return False
        if real.is_dir():
            self.logins += _logins_in(real)
        elif path in _logins_in(path.parent):
            return False
        self.shown.append(path)
        return True

    def _add_library(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if real.is_relative_to(self._checkout):
            name = real.relative_to(self._checkout).as_posix()
            if name == "." or any(file.startswith(f"{name}/") for file in self._tracked):
                self.sources.append(path)
                return
        self.add(path)

    def _add_program(self, program: Path) -> None:
        self.shown.append(program)
        for file in (program, program.resolve()):
            if "node_modules" in file.parts:
                self._show(Path(*file.parts[: file.parts.index("node_modules") + 1]))
            elif file.parent.name in ("bin", "sbin", "shims"):
                self._add_programs(file.parent)
            else:
                self._add_prefix(file.parent)

    def _add_programs(self, folder: Path) -> None:
        if folder in self._folders or not os.path.isdir(folder):  # noqa: PTH112
            return
        self._show(folder)
        real = folder.resolve()
        is_new = real not in self._folders
        self._folders |= {folder, real}
        self._add_prefix(folder.parent if folder.name in ("bin", "sbin", "shims", "condabin", ".bin") else folder)
        for link, target in _symlinks(real) if is_new else ():
            if "/" not in target:
                continue
            ends = (os.path.normpath(real / target), os.path.realpath(link))
            if not all(end.startswith(("/usr/", "/etc/", "/bin/", "/lib/")) for end in ends) and os.path.isfile(link):  # noqa: PTH113
                self._add_program(Path(link))

    def _add_prefix(self, prefix: Path) -> None:
        """Add the folder that a program is installed in; or if that holds more, the parts that programs use."""
        real = prefix.resolve()
        if real in (self._checkout, Path("/")) or prefix in self._prefixes:
            return
        self._prefixes.add(prefix)
        parts: tuple[str, ...] = _LIBRARIES
        if real not in self._shared:
            parts = (".",) if _is_installation(prefix) else _PREFIX_PARTS
        for part in parts:
            self._add_library(prefix / part)
        for home in re.findall(r"^home *= *(.+)", _text(prefix / "pyvenv.cfg"), re.MULTILINE):
            self._add_programs(Path(home.strip()))
        for python in (prefix, *prefix.glob("versions/*")):
            self._add_packages(python)

    def _add_packages(self, prefix: Path) -> None:
        """Add the folders that a Python's packages point to."""
        for packages in prefix.glob("lib/python*/*-packages"):
            for file in (file for pattern in POINTERS for file in packages.glob(pattern)):
                for whole_line, quoted in re.findall(r"""^(/.+)$|['"](/[^'"\n]+)['"]""", _text(file), re.MULTILINE):
                    self._add_library(Path(whole_line or quoted))


def not_public() -> list[Path]:
    """What this user can read in /etc and others cannot, such as the host's keys for root."""
    paths = [path for pattern in ("*", "*/*") for path in Path("/etc").glob(pattern)]
    return [path for path in paths if os.access(path, os.R_OK) and not path.lstat().st_mode & 0o004]


def _logins_in(folder: Path) -> list[Path]:
    found = [folder / name for name in _MAY_HOLD_LOGINS if HOLDS_LOGIN.search(_text(folder / name))]
    with suppress(OSError), os.scandir(folder) as entries:
        found += [Path(entry) for entry in entries if _LOGINS.fullmatch(entry.name) and entry.is_file()]
    return found


def _is_installation(folder: Path) -> bool:
    return folder.name == "node_modules" or any(os.path.lexists(folder / mark) for mark in _INSTALLATION)


def _symlinks(folder: Path) -> list[tuple[str, str]]:
    """Each link in the folder, and its target."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [(entry.path, os.readlink(entry)) for entry in entries if entry.is_symlink()]  # noqa: PTH115
    return []


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
