"""Refuses a command that runs the owner's own code, and not the version under test.

Wherever a way back is found, the command is tried in a copy whose editable files are spoiled. There it must fail.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from keepgain.errors import InputError
from keepgain.measures.copies import Copies
from keepgain.study.base import Command
from keepgain.wording import command_text
from keepgain.workspace.pythons import installs, site_packages
from keepgain.workspace.scripts import all_words, scripts_of
from keepgain.workspace.site import Site

_IGNORES_PYTHONPATH = re.compile(r"python\S* (-\w+ )*-\w*[IE]|\benv -|\b(PYTHONPATH|tox|nox|sudo)\b")
_SPOILED = b"raise SystemExit(97) )( spoiled to see whether it is read\n"
_BUILD_SECONDS = 1800.0


@dataclass(frozen=True)
class WayBack:
    how: str
    remedy: str
    rerouted: bool = False
    """It is made to lead to the copy."""
    doubtful: bool = False
    """The command may well not take it."""


def refuse_if_installed(site: Site, copies: Copies, baseline: str, command: Command, timeout: float) -> None:
    """Try the measure's command, if anything could lead it back."""
    ways = sorted(ways_back(site, command), key=lambda way: way.rerouted)
    if ways and _works_when_spoiled(site, baseline, command, timeout):
        raise _refusal("The command", ways[0], "Every candidate would look the same")


def refuse_other_ways_back(site: Site, baseline: str, *, is_free: bool) -> list[str]:
    """Try the checks, and the measure's other commands if it `is_free` to run. Gives warnings about what is untried."""
    measure, warnings = site.study.measure, []
    if (main := measure.main_command()) and not is_free and (way := _open_way(site, main)):
        warnings.append(f"The command may not run the version under test: {way.how}. {way.remedy}")
        if not way.doubtful:
            raise InputError(warnings[0])
    commands = [(command, check.timeout) for check in site.study.checks for command in check.commands()]
    if is_free:
        others = (main, measure.build_command())
        commands += [(command, _BUILD_SECONDS) for command in measure.commands() if command not in others]
    for command, timeout in commands:
        # A check need not read an editable file at all, so passing is no proof where every way is rerouted.
        if (way := _open_way(site, command)) and _works_when_spoiled(site, baseline, command, timeout):
            raise _refusal(f"`{command_text(command)}`", way, "It would pass a candidate that is broken")
    return warnings


def ways_back(site: Site, command: Command, *, confined: bool = True) -> Iterator[WayBack]:
    """What could lead a command to the owner's version of an editable file. `confined`: it runs in the sandbox."""
    around, words = site.surroundings, all_words(command, site.base)
    pythons = around.pythons_of(words)
    packages = site_packages(pythons)
    yield from _installed_copies(site, packages, words)
    if confined and around.mounts_copies:
        return
    relative = "Use a path relative to the project."
    search = site.shell.sandbox.environment("candidate", Path("/nowhere"))
    for word in words:
        if word.startswith("/") and _is_the_owners(site, word):
            yield WayBack(f"the path {word} leads to your own checkout", relative)
        program = None if "/" in word else shutil.which(word, path=search.get("PATH"))
        if program and around.tree.is_build_output(around.tree.name(Path(program).resolve()) or ""):
            yield WayBack(f"`{word}` is your own build, {program}", relative)
    if pythons or len(words) > 1 or any(os.path.normpath(word) in site.files for word in words):
        for path in sorted(site.shell.sandbox.find_mentions().paths):
            if _is_the_owners(site, str(path)):
                yield WayBack(f"a file of the project names {path}, in your own checkout", relative, doubtful=True)
    obeys = not _IGNORES_PYTHONPATH.search("\n".join([command_text(command), *scripts_of(command, site.base).values()]))
    for install in installs(packages, around.tree.top):
        if _is_the_owners(site, str(install.path)):
            # The import hooks of meson-python and scikit-build come before PYTHONPATH.
            mendable = install.search_folder is not None and not _is_early_hook(install.pointer)
            remedy = (
                "Run Python so that it heeds PYTHONPATH, keep the venv in the project, or use the sandbox, in which "
                "each copy lies at your checkout's path."
            )
            how = f"{install.pointer} leads to your own checkout, as an editable install does"
            yield WayBack(how, remedy, rerouted=mendable and obeys, doubtful=mendable)
    for folder in search.get("PYTHONPATH", "").split(os.pathsep) if pythons else ():
        if folder.startswith("/") and _is_the_owners(site, folder):
            yield WayBack(f"PYTHONPATH has {folder}", relative, rerouted=True)


def _installed_copies(site: Site, packages: list[Path], words: list[str]) -> Iterator[WayBack]:
    """The project's packages that are also installed from elsewhere: by `pip install .`, or from another clone."""
    tree = site.surroundings.tree
    elsewhere = {install.search_folder for install in installs(packages, Path("/")) if not tree.name(install.path)}
    packages = [*packages, *sorted(folder for folder in elsewhere if folder and folder != tree.top)]
    search = site.shell.sandbox.environment("candidate", site.base).get("PYTHONPATH", "").split(os.pathsep)
    told = {site.base / folder for folder in [*filter(None, search), *(words if "PYTHONPATH" in words else ())]}
    seen = set()
    for name in site.surroundings.editable if packages else ():
        module = Path(name)
        while module.parent.name and f"{module.parent}/__init__.py" in tree.files:
            module = module.parent
        if not name.endswith(".py") or module in seen or tree.top / module.parent in told:
            continue
        seen.add(module)
        for installed in (folder / module.name for folder in packages):
            if (installed.parent / Path(name).relative_to(module.parent)).is_file() and not installed.is_symlink():
                line = f'env = {{ PYTHONPATH = "{Path("{root}", site.repo.from_base(str(module.parent)))}" }}'
                remedy = f"Install the project editable (pip install -e .), or put {line} at the top of the study."
                how = f"{installed} is an installed copy of {site.repo.from_base(str(module))}"
                yield WayBack(how, remedy, doubtful=tree.top / module.parent == site.base)


def _open_way(site: Site, command: Command) -> WayBack | None:
    return next((way for way in ways_back(site, command) if not way.rerouted), None)


def _is_early_hook(pointer: Path) -> bool:
    return pointer.suffix == ".py" and not pointer.name.startswith("__editable__")


def _is_the_owners(site: Site, path: str) -> bool:
    """Whether the path holds an editable file of the owner's checkout, or what they built from one."""
    around = site.surroundings
    if (name := around.tree.name(Path(os.path.realpath(path)))) is None:
        return False
    holds = any(not name or file == name or file.startswith((f"{name}/", f"{name}.")) for file in around.editable)
    return holds or around.tree.is_build_output(name)


def _works_when_spoiled(site: Site, baseline: str, command: Command, timeout: float) -> bool:
    variables = {**next(iter(site.study.parallel.slots), {}), "KEEPGAIN_SEED": "1"}
    with closing(site.checkout()) as copy:
        copy.load(baseline)
        for path, mode in site.files.items():
            if mode.startswith("100") and site.scope.editable(path):
                (copy.cwd / path).write_bytes(_SPOILED)
        if build := site.study.measure.build_command():
            site.shell.run(build, copy.cwd, root=copy.root, timeout=_BUILD_SECONDS, env=variables)
        return site.shell.run(command, copy.cwd, root=copy.root, timeout=timeout, env=variables).ok


def _refusal(who: str, way: WayBack, harm: str) -> InputError:
    return InputError(
        f"{who} still works when the editable files of the version under test are spoiled, so it does not read "
        f"them: {way.how}. {harm}. {way.remedy}"
    )
