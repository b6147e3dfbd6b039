"""Fills the caches that a user would have before a version is measured, and runs none of its code to do so."""

import re
from functools import cached_property
from pathlib import Path

from keepgain.wording import command_text
from keepgain.workspace import bytecode
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.confinement import candidate_commands
from keepgain.workspace.scripts import all_words, scripts_of
from keepgain.workspace.site import Site

_COMPILES = re.compile(
    r"""(?P<before>(?:\bcd [\w./-]+ *&& *)?(?:\b\w+=(?:'[^']*'|"[^"]*"|\S*) +)*)"""
    r"""(?<![\w-])(?P<tool>cargo(?: \+\S+)?|go) (?P<verb>test|bench|run|vet|build)\b"""
    r"""(?P<rest>(?:'[^'\n]*'|"[^"\n]*"|(?!\d>)[^;&|<>()'"#\n])*)"""
)
_COMPILE_ONLY = {
    ("cargo", "test"): "test --no-run {rest}",
    ("cargo", "bench"): "bench --no-run {rest}",
    ("cargo", "run"): "build {options}",
    ("go", "test"): "test -exec=true {rest}",
    ("go", "run"): "run -exec=true {rest}",
    ("go", "vet"): "vet {rest}",
    ("go", "build"): "list -export -deps ./...",
}
_CONFIGURES = ("-B", "-S", "--preset", "..")
_COMPILE_SECONDS = 1800.0


def compile_only(text: str) -> list[str]:
    """For each `cargo` or `go` command in shell text, the command that compiles the same and runs nothing."""
    found = []
    for match in _COMPILES.finditer(text):
        if form := _COMPILE_ONLY.get((match["tool"].split()[0], match["verb"])):
            rest = match["rest"].strip()
            arguments = form.format(rest=rest, options=f" {rest} ".partition(" -- ")[0].strip())
            found.append(f"{match['before']}{match['tool']} {arguments}".strip())
    return found


class Warming:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._pythons: list[Path] | None = None

    @cached_property
    def compilers(self) -> list[str]:
        """The commands that compile what the study's commands would otherwise compile at each run."""
        site = self._site
        commands = [] if site.surroundings.as_begun else candidate_commands(site.study)
        commands = [command for command in commands if command != site.study.measure.build_command()]
        texts = [
            text for command in commands for text in (command_text(command), *scripts_of(command, site.base).values())
        ]
        return list(dict.fromkeys(found for text in texts for found in compile_only(text)))

    def configure(self, copy: Checkout) -> list[list[str]]:
        """Give the copy the CMake settings of the owner's build folder, if the build uses it and does not make it.

        Returns the commands that make a build folder from them.
        """
        site, tree = self._site, self._site.surroundings.tree
        words = all_words(site.study.measure.build_command() or "", site.base)
        if site.surroundings.as_begun or any(word.startswith(_CONFIGURES) for word in words):
            return []
        commands = []
        for word in words:
            settings, own = site.base / word / "CMakeCache.txt", copy.cwd / word / "CMakeCache.txt"
            if not word.startswith("/") and settings.is_file() and not own.parent.exists():
                own.parent.mkdir(parents=True)
                root = tree.top if copy.layout.mounted else copy.root
                own.write_bytes(settings.read_bytes().replace(bytes(tree.top), bytes(root)))
                commands.append(["cmake", word])
        return commands

    def compile_python(self, copy: Checkout) -> None:
        """Compile the copy's sources that have no bytecode, with each Python that the commands may start."""
        site, around = self._site, self._site.surroundings
        if around.as_begun or not copy.uncompiled or not around.pythons:
            return
        asked = site.shell.sandbox.environment("candidate", site.base).get("PYTHONOPTIMIZE")
        levels = [0, 1, 2] if asked or not {"-O", "-OO"}.isdisjoint(around.words) else [0]
        sources = bytecode.request(map(site.repo.from_base, copy.uncompiled), levels)
        by_tag = {}
        for python in self._pythons or around.pythons:
            command = [str(python), "-I", "-S", "-c", bytecode.COMPILE]
            result = site.shell.run(command, copy.cwd, root=copy.root, timeout=_COMPILE_SECONDS, stdin=sources)
            if result.ok:
                tag, _, program = result.stdout.strip().partition(" ")
                by_tag[tag] = Path(program)
        self._pythons = list(by_tag.values())  # one of each version, and no shim
        copy.keep_bytecode()
