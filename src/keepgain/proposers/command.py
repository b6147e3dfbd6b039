"""A program of the owner's as the proposer."""

import shutil
from dataclasses import replace

from keepgain.errors import InputError
from keepgain.proposers.agent.reply import plain_proposal
from keepgain.proposers.base import Proposal, ProposerFailed, Task
from keepgain.study.proposers import CommandProposer
from keepgain.wording import command_text
from keepgain.workspace.sandbox import PROPOSER_REACH
from keepgain.workspace.shell import command_words
from keepgain.workspace.site import Site


class CommandEdits:
    repairs = True

    def __init__(self, site: Site, table: CommandProposer) -> None:
        self._site, self._table = site, table

    def describe(self) -> str:
        program = next(iter(command_words(self._table.command)), "")
        if program.startswith(("./", "/")) and not shutil.which(self._site.base / program):
            raise InputError(f"`proposer.command` runs {program}, which is missing or not executable. Mend that.")
        return f"the command `{command_text(self._table.command)}`; it gets {PROPOSER_REACH}"

    def propose(self, task: Task) -> Proposal:
        variables = {"KEEPGAIN_BRIEF": task.brief_file, "KEEPGAIN_EXPERIMENT": task.n, "KEEPGAIN_REPAIR": task.repair}
        if task.builds_on:
            variables["KEEPGAIN_BUILDS_ON"] = task.builds_on
        shell = self._site.shell
        result = shell.run(
            self._table.command,
            task.workdir,
            role="proposer",
            root=task.root(self._site.repo.prefix),
            timeout=self._table.timeout,
            env={name: str(value) for name, value in variables.items()},
            readable=[task.brief_file],
        )
        if not result.ok:
            advice = shell.sandbox.advice(result.output, "proposer")
            raise ProposerFailed(f"its command {result.failure()}.{advice}\n{result.tail(10)}")
        said = plain_proposal(result.stdout.strip() or result.output.strip())
        return replace(said, hypothesis=said.hypothesis.rpartition("\n")[2])
