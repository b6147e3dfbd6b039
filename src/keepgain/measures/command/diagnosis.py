"""Says all that is wrong with a baseline that failed: its build, each check, each command and each reading."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from keepgain.errors import InputError, KeepgainError, Problems
from keepgain.measures.base import Failure, failed_command
from keepgain.measures.checks import CheckRunner
from keepgain.measures.command.reading.metric import Missing, Unusable, read_all, read_number
from keepgain.measures.copies import Copies
from keepgain.project.training import data_folders
from keepgain.project.tree import Tree
from keepgain.study.base import Command
from keepgain.study.command import ALL, CommandTable, Reading
from keepgain.wording import command_text
from keepgain.workspace.scope import within
from keepgain.workspace.shell import CommandResult, command_words
from keepgain.workspace.site import Site

_SECONDS = 3600.0
"""The limit on a command that has no `timeout`."""


def baseline_error(site: Site, table: CommandTable, copies: Copies, commit: str, first: Failure) -> KeepgainError:
    """Try each part of the study once, after the `first` failure ended the baseline's measurement."""
    diagnosis = _Diagnosis(site, table, commit)
    if first.draw is None:
        diagnosis.vet(copies, first)
    else:
        diagnosis.measure(copies, first)
    return diagnosis.problems.error()


class _Diagnosis:
    def __init__(self, site: Site, table: CommandTable, commit: str) -> None:
        self._site, self._table, self._commit = site, table, commit
        self.problems = Problems()
        self._is_unbuilt = False

    def vet(self, copies: Copies, first: Failure) -> None:
        """Go through the build, the checks and the commands."""
        try:
            copies.of(self._commit)
        except Failure as failure:
            self._report(failure, self._table.build)
            self._is_unbuilt = True
            with closing(Copies(self._site, next(iter(self._site.study.parallel.slots), {}))) as unbuilt:
                self._check(unbuilt)
                return self.measure(unbuilt)
        self._check(copies)
        if not self.problems.errors:
            self._report(first, None)
        return self.measure(copies)

    def measure(self, copies: Copies, first: Failure | None = None) -> None:
        """Go through the commands and their readings. A paid command is not run."""
        table, before = self._table, len(self.problems.errors)
        commands = {"the command": table.command, "`confirm_command`": table.confirm_command}
        for who, command in commands.items() if not table.usd else ():
            if command:
                self._measure(copies, who, command)
        if first and len(self.problems.errors) == before:
            self._report(first, table.command)

    def _check(self, copies: Copies) -> None:
        before = len(self.problems.errors)
        for check in self._site.study.checks:
            copy, who = copies.of(self._commit), f"the check `{command_text(check.command)}`"
            result = copies.run(copy, check.command, check.timeout, {"KEEPGAIN_SEED": "1"})
            try:
                copies.restore(copy, who)
                if not result.ok:
                    raise failed_command("invalid", who, result, self._commit)
            except Failure as failure:
                self._report(failure, check.command)
        if len(self.problems.errors) == before and not self._is_unbuilt:
            with closing(CheckRunner(self._site, copies)) as checks, suppress(Failure):
                self.problems.attempt(partial(checks.try_out, self._commit))

    def _measure(self, copies: Copies, who: str, command: Command) -> None:
        copy = copies.of(self._commit)
        result = copies.run(copy, command, self._table.timeout or _SECONDS, {"KEEPGAIN_SEED": "1"})
        unread = list(self._unread(result, copy.cwd))
        if result.ok:
            for reason in unread:
                whose = "" if command == self._table.command else f"{who}: "
                self.problems.add(InputError(f"The baseline does not work: {whose}{reason}"))
        else:
            has_number = bool(self._table.ways()) and not unread and result.limit is None
            remedy = (
                " It did print its number. If it always exits so, as a test runner does while a test fails, end the "
                "command with `|| true`."
            )
            self._report(failed_command("crash", who, result, self._commit), command, remedy if has_number else "")
        try:
            copies.restore(copy, who, but=[way.file for way in self._readings() if way.file])
        except Failure as failure:
            self._report(failure, command)

    def _readings(self) -> Iterator[Reading]:
        table = self._table
        yield from map(table.reading, table.metric) if isinstance(table.metric, list) else [table.reading()]
        for name, way in table.secondary.items():
            is_named = not way.ways() and name not in ("memory_mb", "seconds")
            yield way.model_copy(update={"metric": name}) if is_named else way

    def _unread(self, result: CommandResult, folder: Path) -> Iterator[str]:
        """Why each number that cannot be read cannot."""
        for reading in filter(Reading.ways, self._readings()):
            try:
                if reading.metric == ALL:
                    read_all(reading, result.output, folder)
                else:
                    read_number(reading, result.output, result.stdout, folder, None)
            except (Missing, Unusable, InputError) as error:
                yield str(error)

    def _report(self, failure: Failure, command: Command | None, remedy: str = "") -> None:
        if self._is_unbuilt:
            advice = " That may follow from the failed build."
        else:
            advice = remedy or self._advice(failure, command)
        output = "" if failure.output in failure.reason else f"\nThe end of its output:\n{failure.output}"
        self.problems.add(InputError(f"The baseline does not work: {failure.reason.rstrip('.')}.{advice}{output}"))

    def _advice(self, failure: Failure, command: Command | None) -> str:
        if failure.final:
            return " Have it write elsewhere, or stop tracking that file."
        advice = ""
        if missing := self._uncommitted(command or "", failure.output):
            advice = f" {missing[0]} is not part of the baseline: commit it, or if it is data, name it in `link`."
        elif re.search(r"\btime: not found", failure.output):
            advice = " `time` is a word of bash, and sh runs the command. Write bash -c 'time ...', or leave it out."
        elif re.search(r": (command )?not found|ModuleNotFoundError|Cannot find module", failure.output):
            advice = (
                " A copy holds committed files and installed packages only. Install what is missing; if a build makes "
                "it, set `measure.build`; if it is untracked, name it in `link`."
            )
        elif unlinked := [name for name in data_folders(Tree(self._site.base)) if not within(name, self._site.links)]:
            advice = f" The code names {unlinked[0]}, which is not committed. If it reads it, name it in `link`."
        return advice + self._site.shell.sandbox.advice(f"{failure.reason}\n{failure.output}")

    def _uncommitted(self, command: Command, output: str) -> list[str]:
        """The paths that the command names and its output complains of, which the owner has and a copy lacks."""
        site, missing = self._site, []
        for name in sorted({os.path.normpath(word) for word in command_words(command) if word}):
            top = name.partition("/")[0]
            if top in ("", ".", "..") or not os.path.exists(site.base / name):  # noqa: PTH110
                continue
            is_installed = top == "node_modules" or (site.base / top / "pyvenv.cfg").exists()
            is_held = within(name, site.links) or any(within(path, [name]) for path in site.files)
            if not (is_installed or is_held):
                missing.append(name)
        return [name for name in missing if name in output or not output.strip()]
