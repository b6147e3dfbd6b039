"""Scratch copies in which versions are built, run and checked, for any measure that runs a version's own code."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from keepgain.measures.base import Failure, failed_command
from keepgain.measures.seeds import Seeds
from keepgain.measures.warming import Warming
from keepgain.study.base import Command
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.shell import CommandResult, Watch
from keepgain.workspace.site import Site


class Copies:
    """Holds up to two versions at a time. Nothing that one command leaves in a copy is there for the next."""

    def __init__(
        self, site: Site, slot: Mapping[str, str], build: Command | None = None, build_timeout: float = 1800.0
    ) -> None:
        self._site, self._slot, self._build, self._build_timeout = site, slot, build, build_timeout
        self._copies: list[Checkout] = []
        self._warming, self._seeds = Warming(site), Seeds(site, build, slot)
        self._unbuilt = ""
        """The last version whose build failed."""

    def of(self, commit: str, spare: Collection[str] = (), *, clean: bool = False) -> Checkout:
        """The copy that holds this version, built. Copies of the `spare` versions are not reused for it.

        With `clean`, its build is none that started from another version's.
        """
        copy = self._holding(commit)
        if copy and clean and copy.seeded:
            copy.discard()
            copy = None
        if copy is None:
            parent = None if clean or not self._compiles else self._seeds.parent(commit)
            if parent and set(spare) <= {commit, parent}:
                spare = [*spare, parent]
                with suppress(Failure):
                    if not self._holding(parent):
                        self._load(parent, spare)
            copy = self._load(commit, spare, parent, clean=clean)
        self._copies.remove(copy)
        self._copies.append(copy)  # the first is the least recently used
        return copy

    def rebuild(self, commit: str, spare: Collection[str] = ()) -> Checkout:
        """Build this version anew, with nothing of any earlier build. `of` gives that copy from then on."""
        for copy in self._copies:
            if copy.commit == commit:
                copy.discard()
        return self.of(commit, spare, clean=True)

    def run(
        self,
        copy: Checkout,
        command: Command,
        timeout: float,
        env: Mapping[str, str] | None = None,
        watch: Watch | None = None,
    ) -> CommandResult:
        """Run a command in a copy. Call `restore` once its files have been read."""
        return self._site.shell.run(
            command, copy.cwd, root=copy.root, timeout=timeout, env={**self._slot, **(env or {})}, watch=watch
        )

    def restore(self, copy: Checkout, who: str, *, but: Collection[str] = (), thorough: bool = False) -> None:
        commit = copy.commit or ""
        self._refuse_meddling(copy, copy.restore(thorough=thorough), who, commit, but)

    def examine(self, commit: str) -> None:
        """Look through every file of this version's copy, if it has one, for a change to a frozen one."""
        for copy in self._copies:
            if copy.commit == commit:
                self.restore(copy, "it", thorough=True)

    def apart(self) -> "Copies":
        """Another set of copies with the same build. What it holds displaces none of these."""
        return Copies(self._site, self._slot, self._build, self._build_timeout)

    def close(self) -> None:
        for copy in self._copies:
            self._seeds.save(copy)
        self._drop_all()

    @property
    def _compiles(self) -> bool:
        return bool(self._build or self._warming.compilers)

    def _holding(self, commit: str) -> Checkout | None:
        return next((copy for copy in self._copies if copy.commit == commit), None)

    def _drop_all(self) -> None:
        while self._copies:
            self._copies.pop().close()

    def _load(self, commit: str, spare: Collection[str], parent: str | None = None, *, clean: bool = False) -> Checkout:
        free = [copy for copy in self._copies if copy.commit not in spare]
        if not free or (len(self._copies) < 2 and free[0].commit is not None):
            self._copies.append(copy := self._site.checkout())
        else:
            copy = min(free, key=lambda copy: copy.commit is not None)
        others = [other for other in self._copies if other is not copy]
        copy.load(commit, None if clean or not self._compiles else self._seeds.find(commit, parent, copy, others))
        if self._compiles:
            self._compile(copy, commit)
        self._warming.compile_python(copy)
        return copy

    def _compile(self, copy: Checkout, commit: str) -> None:
        copy.commit = None
        result = None
        if self._build:
            for command in self._warming.configure(copy):
                self.run(copy, command, self._build_timeout)
            result = self.run(copy, self._build, self._build_timeout)
        if not result or result.ok:
            for compiler in self._warming.compilers:  # if one fails, so does the command that it stands for
                self.run(copy, compiler, self._build_timeout)
        changed = copy.keep_build(of_baseline=commit == self._site.baseline)
        if result and not result.ok:
            if commit != self._unbuilt:  # whether the machine is to blame shows only if the best is built again too
                self._unbuilt = commit
                self._drop_all()
            raise failed_command("crash", "the build", result, commit)
        self._refuse_meddling(copy, changed, "the build", commit)
        copy.commit = commit

    def _refuse_meddling(
        self, copy: Checkout, changed: list[str], who: str, commit: str, but: Collection[str] = ()
    ) -> None:
        """Raise if a frozen file was changed, or else swapped or shadowed in a way that the baseline does not share."""
        site, touched = self._site, copy.touched
        if not site.scope.enforced:
            return
        if frozen := [path for path in changed if path not in but and not site.scope.editable(path)]:
            reason = f"{who} changed {', '.join(frozen[:3])}, which is frozen"
            raise Failure("invalid", reason, commit=commit, final=True, summary=f"{who} changed a frozen file")
        if site.surroundings.as_begun or not (touched.altered or touched.arrived):
            return
        deeds = site.frozen.meddling(touched.altered, touched.arrived, copy.layout)
        if commit == site.baseline:
            site.frozen.allow(deeds.keys())
        for path in sorted(deeds.keys() - site.frozen.habits - set(map(site.repo.in_tree, but))):
            summary = f"{who} swapped or shadowed a frozen file"
            raise Failure("invalid", f"{who} {deeds[path]}", commit=commit, final=True, summary=summary)
