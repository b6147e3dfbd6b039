"""The trap of an installed project: both sides import the owner's checkout, and every candidate looks the same."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from keepgain.errors import InputError
from keepgain.measures.copies import Copies
from keepgain.study.base import Command
from keepgain.workspace.shell import command_words
from keepgain.workspace.site import Site

_TRACES = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py", "*.dist-info/direct_url.json")


def refuse_if_installed(site: Site, copies: Copies, baseline: str, command: Command, timeout: float) -> None:
    """Refuse a command that reads the owner's files: with a copy's editable files spoiled, it must fail."""
    if (trace := next(_traces(site, command), None)) is None:
        return
    copy = copies.of(baseline)
    for path, mode in site.files.items():
        if mode.startswith("100") and site.scope.editable(path):
            (copy.cwd / path).write_bytes(b"raise SystemExit(97) )( spoiled to see whether it is read\n")
    result = copies.run(copy, command, timeout)
    copy.restore()
    if result.ok:
        folder = "{root}/src" if (site.base / "src").is_dir() else "{root}"
        raise InputError(
            f"The command still works when the editable files of the version under test are spoiled, so it does not "
            f"read them: {trace} leads to your own checkout, as an editable install does. Every candidate would look "
            f'the same. Put env = {{ PYTHONPATH = "{folder}" }} at the top of the study, use relative paths in the '
            "command, or install the version under test in `measure.build`."
        )


def _traces(site: Site, command: Command) -> Iterator[str]:
    def owners(path: str) -> bool:
        place = Path(os.path.realpath(path))
        name = site.relative(place)
        holds = any(map(site.scope.editable, (file for file in site.files if name == "." or file.startswith(name))))
        return place.is_relative_to(site.repo.top) and holds

    environment = site.shell.sandbox.environment("candidate", Path("/nowhere"))
    for word in (*command_words(command), *environment.get("PYTHONPATH", "").split(os.pathsep)):
        if word.startswith("/") and owners(word):
            yield f"the path {word}"
    for packages in _site_packages(site, command, environment.get("PATH", "")):
        for file in (file for pattern in _TRACES for file in packages.glob(pattern)):
            with contextlib.suppress(OSError):
                text = unquote(file.read_text(errors="replace"))
                if any(map(owners, re.findall(rf"""{re.escape(str(site.repo.top))}[^"'\n]*""", text))):
                    yield str(file)
    for link in (link for target in site.links.values() if target.name == "node_modules" for link in target.iterdir()):
        if link.is_symlink() and owners(str(link)):
            yield str(link)


def _site_packages(site: Site, command: Command, search: str) -> set[Path]:
    programs = [
        shutil.which(site.base / word) or shutil.which(word, path=search) for word in command_words(command)[:20]
    ]
    programs += [shutil.which(name, path=search) for name in ("python", "python3")]
    prefixes = {Path(program).parent.parent for program in programs if program}
    prefixes |= {*site.links.values(), Path.home() / ".local", Path("/usr/local")}
    patterns = ("lib/python*/*-packages", "versions/*/lib/python*/site-packages")
    return {folder for prefix in prefixes for pattern in patterns for folder in prefix.glob(pattern)}
