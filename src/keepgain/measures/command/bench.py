"""Taking one measurement of a command."""

import posixpath
from typing import cast

from keepgain.measures.base import Failure, Job, Reference, failed_command
from keepgain.measures.checks import CheckRunner
from keepgain.measures.command.reader import Reader
from keepgain.measures.command.reading.metric import Missing, Unusable
from keepgain.measures.command.rebuilds import Rebuilds
from keepgain.measures.command.training import Training
from keepgain.measures.copies import Copies
from keepgain.referee.builds import Builds
from keepgain.store.details import SampleDetail
from keepgain.store.records import Draw, Sample
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.workspace.checkout import Checkout
from keepgain.workspace.scratch import remove
from keepgain.workspace.shell import CommandResult
from keepgain.workspace.site import Site

NO_LIMIT = 7 * 86400.0
_NO_NUMBER = "it printed no usable number for the metric"


class CommandBench:
    def __init__(self, site: Site, table: CommandTable, terms: CommandTerms, slot: dict[str, str]) -> None:
        self._table, self._terms = table, terms
        self.copies = Copies(site, slot, table.build, table.build_timeout)
        self.checks = CheckRunner(site, self.copies)
        self.reader = Reader(table, terms.units)
        self._rebuilds = Rebuilds(self.copies, Builds(**terms.builds))
        self._training = Training(table, terms)
        self.log = ""
        self.left: list[str] = []
        """What the last measurement left in its copy."""
        self._warm: set[str] = set()
        self._job: Job | None = None
        self._taken: list[Sample] = []
        """What is done of that job, which a failure cut short."""
        self._files = {posixpath.normpath(way.file) for way in (table, *table.secondary.values()) if way.file}

    def vet(self, commit: str, *, keeping: bool, against: Reference | None = None) -> None:
        try:
            self.checks.run(commit, keeping=keeping, against=against)
        except Failure as failure:
            # A typo fails a check too. If the version cannot even run it is a crash, which its proposer may repair.
            if failure.verdict == "invalid" and not keeping and self._terms.cheap and not self._table.usd:
                try:
                    self.measure(Draw("candidate", commit))
                except Failure as second:
                    if second.verdict == "crash":
                        raise second from None
            raise

    def take(self, job: Job) -> list[Sample]:
        commits = list(dict.fromkeys(draw.commit for draw in job.draws))
        confirming = job.stage == "confirm"
        # Builds and warm-ups come first, so that the halves of a pair run back to back.
        for draw in job.draws:
            self._rebuilds.prepare(draw, commits, confirming=confirming)
            if job.stage in self._terms.warm_up and draw.commit not in self._warm and not job.probe:
                self.measure(draw, confirming=confirming)
                self._warm.add(draw.commit)
        if job.probe:
            return [self.measure(draw, confirming=confirming) for draw in job.draws]
        if job != self._job:
            self._job, self._taken = job, []
        width = 2 if len(commits) > 1 else 1  # a pair that loses one half is taken again whole
        for start in range(len(self._taken), len(job.draws), width):
            self._taken += [self.measure(draw, confirming=confirming) for draw in job.draws[start : start + width]]
        self._job = None
        return self._taken

    def measure(self, draw: Draw, *, confirming: bool = False) -> Sample:
        command, timeout = self._table.command, self._terms.timeout
        if confirming and self._table.confirm_command:
            command, timeout = self._table.confirm_command, self._terms.confirm_timeout
        timeout = timeout or self._table.timeout or NO_LIMIT
        copy = self._rebuilds.prepare(draw, (), confirming=confirming)
        for name in self._files:  # a number left by an earlier command must not pass for this one's
            if (copy.cwd / name).parent.resolve().is_relative_to(copy.root):
                remove(copy.cwd / name)
        watch = self._training.watch() if draw.side == "candidate" and not confirming else None
        result = self.copies.run(copy, command, timeout, self._training.env | {"KEEPGAIN_SEED": str(draw.seed)}, watch)
        if draw.side == "candidate":
            self.log = result.tail()
        try:
            if watch and watch.reason:
                raise watch.failure(result, draw.commit)
            if not result.ok:
                raise failed_command("crash", "the command", result, draw.commit)
            value, others = self._read(result, copy)
        except Failure as failure:
            failure.draw = draw
            raise
        finally:
            self.copies.restore(copy, "the command", but=self._files)
            self.left = copy.left
        return Sample(
            draw.side,
            draw.commit,
            value,
            draw.seed,
            repeat=draw.repeat,
            seconds=round(result.seconds, 6),
            detail=cast(SampleDetail, others),
            build=self._rebuilds.hash_of(draw.commit),
            units=dict(self.reader.units) if self._table.usd and not self._terms.calibration else None,
            progress=self._training.progress(result.output),
        )

    def close(self) -> None:
        self.checks.close()
        self.copies.close()

    def _read(self, result: CommandResult, copy: Checkout) -> tuple[float, dict[str, float]]:
        try:
            return self.reader.read(result, copy.cwd)
        except Missing as error:
            raise Failure("crash", str(error), result.tail(), copy.commit or "", summary=_NO_NUMBER) from None
        except Unusable as error:
            raise Failure("invalid", str(error), result.tail(), copy.commit or "", summary=_NO_NUMBER) from None
