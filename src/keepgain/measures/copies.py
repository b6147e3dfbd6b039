"""Scratch copies in which versions are built, run and checked, for any measure that runs a version's own code."""

from collections.abc import Collection, Mapping

from keepgain.measures.base import Failure, failed_command
from keepgain.study.base import Command
from keepgain.wording import command_text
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
        self._unbuilt = ""
        """The last version whose build failed."""

    def of(self, commit: str, spare: Collection[str] = (), *, clean: bool = False) -> Checkout:
        """The copy that holds this version, built. Copies of the `spare` versions are not reused for it.

        With `clean`, its build is none that started from another version's.
        """
        copy = next((copy for copy in self._copies if copy.commit == commit), None)
        if copy is None:
            free = [copy for copy in self._copies if copy.commit not in spare]
            if len(self._copies) < 2 or not free:
                self._copies.append(copy := self._site.checkout())
            else:
                copy = min(free, key=lambda copy: copy.commit is not None)
            self._load(copy, commit)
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
        self._refuse_frozen([path for path in copy.restore(thorough=thorough) if path not in but], who, commit)

    def check(self, commit: str, *, keeping: bool) -> None:
        """Run the study's `[[checks]]`: those for every candidate, or with `keeping`, those that wait for a keep."""
        for check in self._site.study.checks:
            if keeping == (check.when == "keep"):
                copy = self.of(commit)
                result = self.run(copy, check.command, check.timeout)
                who = f"the check `{command_text(check.command)}`"
                self.restore(copy, who)
                if not result.ok:
                    raise failed_command("invalid", who, result, commit)
        for copy in self._copies:
            if keeping and copy.commit == commit:
                self.restore(copy, "it", thorough=True)

    def examine(self, commit: str) -> None:
        """Look through every file of this version's copy, if it has one, for a change to a frozen one."""
        for copy in self._copies:
            if copy.commit == commit:
                self.restore(copy, "it", thorough=True)

    def apart(self) -> "Copies":
        """Another set of copies with the same build. What it holds displaces none of these."""
        return Copies(self._site, self._slot, self._build, self._build_timeout)

    def close(self) -> None:
        while self._copies:
            self._copies.pop().close()

    def _load(self, copy: Checkout, commit: str) -> None:
        copy.load(commit)
        if self._build is None:
            return
        result = self.run(copy, self._build, self._build_timeout)
        changed = copy.keep_build()
        copy.commit = None
        if not result.ok:
            if commit != self._unbuilt:  # whether the machine is to blame shows only if the best is built again too
                self._unbuilt = commit
                self.close()
            raise failed_command("crash", "the build", result, commit)
        self._refuse_frozen(changed, "the build", commit)
        copy.commit = commit

    def _refuse_frozen(self, changed: list[str], who: str, commit: str) -> None:
        if frozen := [path for path in changed if not self._site.scope.editable(path)]:
            reason = f"{who} changed {', '.join(frozen[:3])}, which is frozen"
            raise Failure("invalid", reason, commit=commit, final=True, summary=f"{who} changed a frozen file")
