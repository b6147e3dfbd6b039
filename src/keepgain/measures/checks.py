"""Runs a study's `[[checks]]`: those that must exit with 0, and those that must print what the baseline prints."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from keepgain.errors import InputError
from keepgain.measures.base import Failure, Reference, failed_command
from keepgain.measures.copies import Copies
from keepgain.measures.difference import Difference, first_difference
from keepgain.study.base import Command
from keepgain.study.schema import CheckTable
from keepgain.wording import command_text
from keepgain.workspace.site import Site

_FAILED_SEEDS = 3


@dataclass(frozen=True)
class Effort:
    """How many fresh seeds are used: the fewest in any case, and up to the most while the seconds last."""

    fewest: int
    most: int
    seconds: float

    def wants_more(self, compared: int, began: float) -> bool:
        """Whether another seed is due, after this many since that `time.monotonic()`."""
        return compared < self.fewest or (compared < self.most and time.monotonic() < began + self.seconds)

    def expected_seconds(self, per_seed: float) -> float:
        return max(self.fewest * per_seed, min(self.most * per_seed, self.seconds + per_seed))


BEFORE_MEASURING, BEFORE_KEEPING, IN_CONFIRMATION = Effort(1, 3, 1.0), Effort(2, 20, 10.0), Effort(5, 60, 30.0)
_BEFORE_THE_RUN = Effort(3, 6, 2.0)


@dataclass(frozen=True)
class _Output:
    """One command whose output is compared."""

    command: Command
    check: CheckTable

    @property
    def who(self) -> str:
        return _who(self.command)


class CheckRunner:
    """The checks of one bench. The baseline has a copy of its own, so that it is built once."""

    def __init__(self, site: Site, copies: Copies) -> None:
        self._site, self._copies, self._baselines = site, copies, copies.apart()
        self.seconds_per_seed = 0.0
        """What all the comparisons on one seed take, as `try_out` found."""

    def run(self, commit: str, *, keeping: bool, against: Reference | None = None) -> None:
        """Do what `Bench.vet` describes. A `Failure` that names the baseline says nothing about `commit`."""
        if against:
            for output in self._outputs(keeping=keeping, confirming=against.confirming):
                self._compare(output, commit, against)
            return
        for check in self._site.study.checks:
            if keeping == (check.when == "keep") and not check.same_output:
                self._printed(self._copies, commit, check.command, check.timeout)
        if any(self._outputs(keeping=keeping, confirming=False)):
            self._copies.of(commit)  # a build that fails is looked into like any check, with the best beside it
        if keeping:
            self._copies.examine(commit)

    def try_out(self, baseline: str) -> list[str]:
        """Compare the baseline's output with its own, before a run. Refuses a `same_output` check that could not
        work, and returns the warnings about the others. Raises `Failure` if the baseline fails one."""
        outputs = self._outputs(keeping=True, confirming=True)
        return [warning for output in outputs if (warning := self._try_out(output, baseline))]

    def printed(self, commit: str, command: Command, timeout: float, seed: int) -> bytes:
        """What a command prints in this version, as it would be compared."""
        return self._printed(self._copies, commit, command, timeout, seed)

    def close(self) -> None:
        self._baselines.close()

    def _outputs(self, *, keeping: bool, confirming: bool) -> Iterator[_Output]:
        for check in self._site.study.checks:
            if check.same_output and (keeping or check.when == "always"):
                yield from (_Output(command, check) for command in check.commands(confirming=confirming))

    def _compare(self, output: _Output, commit: str, against: Reference) -> None:
        baseline, seed = against.baseline, against.seed
        expected = self._output(self._baselines, baseline, output, seed)
        difference = self._difference(output, expected, self._output(self._copies, commit, output, seed))
        if difference is None:
            return
        if own := self._difference(output, expected, self._output(self._baselines, baseline, output, seed)):
            summary = f"{output.who} printed different output in two runs with KEEPGAIN_SEED={seed}, at {own.where}"
            raise Failure("invalid", summary, own.excerpt, baseline, summary=summary)
        summary = f"the output differs from the baseline's at {difference.where}"
        command = f"`KEEPGAIN_SEED={seed} {command_text(output.command)}`"
        reason = f"{summary}: expected {difference.expected}, got {difference.found}, from {command}"
        excerpt = f"The first difference (- the baseline, + this version):\n{difference.excerpt}"
        raise Failure("invalid", reason, excerpt, commit, final=True, summary=f"{summary} of {command}")

    def _try_out(self, output: _Output, baseline: str) -> str | None:
        printed: list[bytes] = []
        failures, began, quickest = 0, time.monotonic(), float("inf")
        while _BEFORE_THE_RUN.wants_more(len(printed), began):
            seed, started = secrets.randbits(31), time.monotonic()
            try:
                first, second = (self._output(each, baseline, output, seed) for each in (self._baselines, self._copies))
            except Failure as failure:
                failures += 1
                if failure.final or failures >= _FAILED_SEEDS + len(printed):
                    raise
                continue
            if difference := self._difference(output, first, second):
                raise InputError(_differs_from_itself(output, seed, difference))
            printed.append(first)
            quickest = min(quickest, time.monotonic() - started)  # the first may include a build
        self.seconds_per_seed += quickest
        if not any(each.strip() for each in printed):
            raise InputError(
                f"On the baseline, {output.who} prints nothing, so `same_output` would let any change through. Have it "
                "print its results to standard output (standard error is not compared), or `cat` the file it writes."
            )
        if len(set(printed)) == 1:
            return (
                f"The output of `{command_text(output.command)}` was the same for {len(printed)} values of "
                "$KEEPGAIN_SEED. If it ignores the seed, a change can be right for its fixed inputs and wrong for "
                "others: make the inputs from the seed."
            )
        return None

    def _output(self, copies: Copies, commit: str, output: _Output, seed: int) -> bytes:
        return self._printed(copies, commit, output.command, output.check.timeout, seed)

    def _printed(self, copies: Copies, commit: str, command: Command, timeout: float, seed: int | None = None) -> bytes:
        """Run a check's command, which must exit with 0. Returns its standard output."""
        copy, who = copies.of(commit), _who(command)
        result = copies.run(copy, command, timeout, {} if seed is None else {"KEEPGAIN_SEED": str(seed)})
        copies.restore(copy, who)
        if not result.ok:
            seeded = who if seed is None else f"{who}, with KEEPGAIN_SEED={seed},"
            raise failed_command("invalid", seeded, result, commit)
        # Without the sandbox each copy has another path, which is no difference between versions.
        return result.stdout_bytes.replace(os.fsencode(copy.root), os.fsencode(self._site.repo.top))

    def _difference(self, output: _Output, expected: bytes, found: bytes) -> Difference | None:
        sandbox = self._site.shell.sandbox
        variables = sandbox.environment("candidate", self._site.base)
        return first_difference(expected, found, output.check.tolerance, lambda text: sandbox.redact(text, variables))


@contextmanager
def lone_checks(site: Site) -> Iterator[CheckRunner]:
    """The checks on copies of their own, for a measure that builds nothing and has no bench yet."""
    copies = Copies(site, next(iter(site.study.parallel.slots), {}))
    with closing(copies), closing(CheckRunner(site, copies)) as checks:
        yield checks


def try_out_outputs(site: Site, baseline: str) -> list[str]:
    """`CheckRunner.try_out`, for a measure whose survey does not run the checks."""
    try:
        with lone_checks(site) as checks:
            return checks.try_out(baseline)
    except Failure as failure:
        advice = site.shell.sandbox.advice(f"{failure.reason}\n{failure.output}")
        problem = f"On the baseline, {failure.reason}, so there is no output to compare with. Mend that."
        raise InputError(f"{problem}{advice}\n{failure.output}".strip()) from None


def _who(command: Command) -> str:
    return f"the check `{command_text(command)}`"


def _differs_from_itself(output: _Output, seed: int, difference: Difference) -> str:
    return (
        f"The baseline differs from itself: with KEEPGAIN_SEED={seed}, {output.who} printed different output in two "
        f"runs, first at {difference.where}:\n{difference.excerpt}\n"
        "`same_output` would turn down every change. Take all randomness from $KEEPGAIN_SEED, sort what has no fixed "
        "order, and print times to standard error. For numbers that differ in their last digits, set `tolerance`."
    )
