"""Finds out whose fault a failed measurement or check is, by running the best too and trying again.

- What the candidate fails again and again, with one seed, while the best passes in between, is the candidate's fault.
- What the best fails too is the machine's. The run waits for it to pass, and then blocks.
- What the best fails on one seed or case only is that input's. The seed is replaced, or the case left out.
  In the confirmation, the final best must work on each such input on which the baseline does.
- What passes on another try was a flake. Before a candidate with flakes is kept or confirmed, it must show that it
  has no more of them than the best.
- Output that differs from the baseline's is no flake, and gets no second try.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from keepgain.engine.disclose import output_of, safe_reason
from keepgain.engine.output_seeds import FreshSeeds, known_seeds, remember
from keepgain.engine.patience import Patience
from keepgain.engine.session import Session
from keepgain.errors import Blocked
from keepgain.measures.base import Bench, Failure, Job, Reference, tries_for
from keepgain.referee.reliability import Reliability
from keepgain.store.files import sha256, write_bytes
from keepgain.store.records import Draw, Flake, Sample, Stage, Unscored

_OTHER_CASES = 6
_BAD_SEEDS = 3
"""If the baseline's output cannot be had on this many seeds in a row, the machine is to blame."""
_COMPARISON_SECONDS = 300.0
"""The longest that two versions' failures are compared."""


class Retries:
    """A bench's measurements and checks of one candidate, beside the `best` that it is compared with.

    Its methods raise `Failure` only against the candidate, and `Blocked` against the machine.
    """

    def __init__(self, session: Session, bench: Bench, stage: Stage, best: str, n: int | None = None) -> None:
        self._session, self._bench, self._stage, self._best, self._n = session, bench, stage, best, n
        self._paid = session.measure.paid_runs

    def sample(self, name: str, draws: Sequence[Draw], **marks: bool) -> None:
        """Take the draws, and record their samples. `marks` become fields of the event."""
        results = self.take(name, draws)
        samples = [asdict(result) for result in results if isinstance(result, Sample)]
        unscored = [asdict(result) for result in results if isinstance(result, Unscored)]
        self._session.ledger.append(
            "samples", stage=self._stage, n=self._n, samples=samples, unscored=unscored, **marks
        )

    def take(self, name: str, draws: Sequence[Draw]) -> list[Sample | Unscored]:
        """Take the draws as one job. After a failure, find out whose fault it is, and try the job again."""
        failures = Counter[Draw]()
        left_out: list[Unscored] = []
        patience = self._session.patience(paid=self._paid)
        while draws:
            self._session.raise_if_stopping()
            job = Job(self._stage, f"{self._stage}/{name}", [self._session.state.reseeded(draw) for draw in draws])
            started = time.monotonic()
            try:
                results = self._bench.take(job)
            except Failure as error:
                failure, seconds, reason = error, time.monotonic() - started, self._reason(error)
            else:
                for draw, count in failures.items():
                    self._record(Flake(draw.commit, self._n, self._stage, "measure", count, reason, draw))
                return [*results, *left_out]

            if failure.final:
                raise self._blocked(failure) if failure.commit == self._best else failure
            draw = failure.draw or next(each for each in job.draws if each.commit == failure.commit)
            failures[draw] += 1
            if failure.commit == self._best:
                bad_input = self._after_best_failed(job, draw, failure, failures[draw], patience)
            else:
                self._raise_if_out_of_tries(failures[draw], failure, seconds)
                bad_input = self._until_the_best_works(job, draw, failed=False)
            if bad_input:
                left_out += self._give_up_input(job, draw, bad_input)
                draws = [each for each in draws if each.case is None or each.case != draw.case]
                failures = Counter({each: count for each, count in failures.items() if not _same_input(each, draw)})
        return [*left_out]

    def _after_best_failed(
        self, job: Job, draw: Draw, failure: Failure, times: int, patience: Patience
    ) -> Failure | None:
        """Look into the best's failure on a draw, from the second on. Returns a failure if the input is to blame."""
        if times == 1:
            return None
        fails_only_in_the_job = times > 3  # it has worked alone, in between
        if fails_only_in_the_job and not patience.wait(self._best_fails(failure)):
            raise self._blocked(failure)
        return self._until_the_best_works(job, draw, failed=True)

    def vet(self, commit: str, *, keeping: bool) -> None:
        """Run the checks until they pass, or the candidate has had its tries."""
        failures, reason = 0, ""
        while True:
            started = time.monotonic()
            failure = self._check(commit, keeping)
            if failure is None:
                break
            failures, reason = failures + 1, self._reason(failure)
            self._raise_if_out_of_tries(failures, failure, time.monotonic() - started)
            self._until_the_best_passes(keeping)
        if failures:
            self._record(Flake(commit, self._n, self._stage, "keep-check" if keeping else "check", failures, reason))
        if any(check.same_output and (keeping or check.when == "always") for check in self._session.site.study.checks):
            self._require_same_output(commit, keeping)

    def _require_same_output(self, commit: str, keeping: bool) -> None:
        state, patience = self._session.state, self._session.patience()
        for seed in known_seeds(state, commit, keeping=keeping):
            self._compare_output(commit, keeping, seed, may_skip=False)
        seeds, skipped = FreshSeeds(state, self._stage, commit, keeping=keeping), 0
        for seed in seeds:
            failure = self._compare_output(commit, keeping, seed, may_skip=True)
            seeds.compared += failure is None
            if failure is None:
                skipped, patience = 0, self._session.patience()
            elif (skipped := skipped + 1) >= _BAD_SEEDS and not patience.wait(self._best_fails(failure)):
                raise self._blocked(failure)

    def _compare_output(self, commit: str, keeping: bool, seed: int, *, may_skip: bool) -> Failure | None:
        """Compare on one seed, where each try runs the baseline first. Returns the baseline's failure if the seed is
        skipped for it. A seed on which the candidate has failed is never skipped."""
        baseline, patience = self._session.state.baseline, self._session.patience()
        failures, baseline_failures, reason, baseline_reason = 0, 0, "", ""
        while True:
            started = time.monotonic()
            failure = self._check(commit, keeping, seed)
            if failure is None:
                break
            if failure.commit != baseline:
                failures, reason = failures + 1, self._reason(failure)
                if self._out_of_tries(failures, failure, time.monotonic() - started):
                    raise self._with_origin(failure, keeping, seed)
                continue
            baseline_failures, baseline_reason = baseline_failures + 1, self._reason(failure)
            if baseline_failures > 1 and may_skip and not failures:
                return failure
            if failure.final or (baseline_failures > 1 and not patience.wait(self._best_fails(failure))):
                raise self._blocked(failure)
        if failures:
            draw = Draw("candidate", commit, seed)
            self._record(
                Flake(commit, self._n, self._stage, "keep-check" if keeping else "check", failures, reason, draw)
            )
        if baseline_failures:
            self._record(Flake(baseline, self._n, self._stage, "check", baseline_failures, baseline_reason))
        return None

    def _with_origin(self, failure: Failure, keeping: bool, seed: int) -> Failure:
        """Remember the seed of a candidate's failure, and add to its reason if the best fails there as well."""
        state = self._session.state
        baseline = state.baseline
        remember(self._session.ledger, failure.commit, seed, inherited=False)
        if self._stage == "confirm":  # an experiment has a log of its own
            log = self._session.site.folder.log(state.id, 0).with_name("confirmation.log")
            write_bytes(log, f"{failure.output}\n{failure.reason}\n".encode(errors="replace"))
        of_best = self._check(self._best, keeping, seed) if self._best != baseline else None
        if of_best is None or of_best.commit == baseline:
            return failure
        remember(self._session.ledger, self._best, seed, inherited=True)
        lead = "an earlier keep is wrong on an input that it was not tried on, and a change must mend that first"
        reason, summary = f"{lead}: {failure.reason}", f"{lead}: {failure.summary}"
        return Failure(failure.verdict, reason, failure.output, failure.commit, final=True, summary=summary)

    def require_reliable(self, commit: str) -> None:
        """Raise `Failure` if the candidate's flakes are its own, because it has more of them than the best."""
        flakes = [flake for flake in self._session.state.flakes if (flake.commit, flake.stage) == (commit, self._stage)]
        for flake in {flake.step: flake for flake in flakes}.values():
            if flake.step == "measure" and self._paid:
                continue
            count, end = Reliability(), time.monotonic() + _COMPARISON_SECONDS
            last = None
            while not count.decided and time.monotonic() < end:
                best, own = self._repeat(flake, self._best), self._repeat(flake, commit)
                count.add(best_failed=best is not None, candidate_failed=own is not None)
                if own and own.final:
                    raise own
                last = own or last
            if last and count.candidate_is_worse:
                times = f"{count.candidate_failures} of {count.pairs} runs, and the best in {count.best_failures}"
                lead = f"it fails now and then, in {times}"
                raise Failure(last.verdict, f"{lead}: {last.reason}", last.output, commit, summary=lead)

    def require_no_new_crash(self, commit: str) -> None:
        """Raise `Failure` if the candidate fails on an input that the search gave up, and the best works on it."""
        state = self._session.state
        cases = dict.fromkeys(each.case for each in state.unscored if each.cause == "failed")
        inputs = [Draw("best", self._best, seed) for seed in state.seeds_replaced]
        inputs += [Draw("best", self._best, case=case) for case in cases]
        for draw in inputs:
            failures, started = 0, time.monotonic()
            while failure := self._probe("given-up", replace(draw, side="candidate", commit=commit)):
                failures += 1
                if self._probe("given-up", draw):
                    break
                self._raise_if_out_of_tries(failures, failure, time.monotonic() - started)

    def _repeat(self, flake: Flake, commit: str) -> Failure | None:
        if flake.draw is None or flake.step != "measure":
            return self._check(commit, flake.step == "keep-check", flake.draw.seed if flake.draw else None)
        return self._probe(f"{self._stage}/reliability", replace(flake.draw, commit=commit))

    def _raise_if_out_of_tries(self, failures: int, failure: Failure, seconds: float) -> None:
        """Raise the candidate's failure if it has had its tries. Between two of them, the best has passed."""
        if self._out_of_tries(failures, failure, seconds):
            raise failure

    def _out_of_tries(self, failures: int, failure: Failure, seconds: float) -> bool:
        return failure.final or failures >= tries_for(seconds, paid=self._paid, flaky=self._session.state.is_flaky)

    def _until_the_best_works(self, job: Job, draw: Draw, *, failed: bool) -> Failure | None:
        """Run the best on the draw's input until it works. Gives its failure if the input is to blame."""
        patience = self._session.patience(paid=self._paid)
        probe = replace(draw, side="best", commit=self._best)
        failures, others_work = int(failed), False
        while failure := self._probe(job.name, probe):
            failures += 1
            if others_work:
                return failure
            if failures > 1:
                others_work = any(
                    not self._probe(job.name, other) for other in self._other_inputs(job, probe, failures)
                )
                if others_work:
                    continue
                if not self._session.state.has_measured or not patience.wait(self._best_fails(failure)):
                    raise self._blocked(failure)
        if own := failures - int(failed):  # the failure within the job is recorded with the job
            self._record(Flake(self._best, self._n, self._stage, "measure", own, "it failed beside the candidate"))
        return None

    def _other_inputs(self, job: Job, draw: Draw, tries: int) -> list[Draw]:
        """The draw with another seed or case, which tells a bad input from a machine that is down."""
        if draw.case is None:
            return [replace(draw, seed=_next_seed(draw.seed, tries))]
        answered = self._session.state.of_best.get(self._best, [])
        cases = [sample.case for sample in answered[:2]] or [each.case for each in job.draws]
        return [replace(draw, case=case) for case in dict.fromkeys(cases) if case != draw.case][:_OTHER_CASES]

    def _until_the_best_passes(self, keeping: bool) -> None:
        state, patience = self._session.state, self._session.patience()
        if self._best in (state.baseline, state.origin) and not self._session.measure.checks_baseline:
            return  # It may never have passed them, and then says nothing about the machine.
        failures, reason = 0, ""
        while failure := self._check(self._best, keeping):
            failures, reason = failures + 1, self._reason(failure)
            if failures > 1 and not patience.wait(self._best_fails(failure)):
                raise self._blocked(failure)
        if failures:
            self._record(Flake(self._best, self._n, self._stage, "check", failures, reason))

    def _give_up_input(self, job: Job, draw: Draw, failure: Failure) -> list[Unscored]:
        """Replace the draw's seed, or give the draws of its case, which go unscored."""
        reason = self._reason(failure)
        if draw.case is None:
            self._session.ledger.append("reseed", old=draw.seed, new=_next_seed(draw.seed, 0), reason=reason)
            return []
        return [Unscored.of(each, "failed", reason) for each in job.draws if each.case == draw.case]

    def _probe(self, name: str, draw: Draw) -> Failure | None:
        return self._failure_of(lambda: self._bench.take(Job(self._stage, name, [draw], probe=True)))

    def _check(self, commit: str, keeping: bool, seed: int | None = None) -> Failure | None:
        """Run the checks, or given a seed, compare the output on it."""
        against = None if seed is None else Reference(self._session.state.baseline, seed, self._stage == "confirm")
        return self._failure_of(lambda: self._bench.vet(commit, keeping=keeping, against=against))

    def _failure_of(self, work: Callable[[], object]) -> Failure | None:
        self._session.raise_if_stopping()
        try:
            work()
        except Failure as failure:
            return failure
        return None

    def _reason(self, failure: Failure) -> str:
        return safe_reason(self._session.site, failure)

    def _best_fails(self, failure: Failure) -> str:
        cause = self._reason(failure).partition("\n")[0].rstrip(".")
        return f"A version that worked before now fails: {cause}."

    def _record(self, flake: Flake) -> None:
        self._session.ledger.append("flake", flake=asdict(flake))

    def _blocked(self, failure: Failure) -> Blocked:
        state = self._session.state
        who = "baseline" if state.baseline in (self._best, failure.commit) else "best"
        advice = "" if state.has_measured else self._session.site.shell.sandbox.advice(failure.reason + failure.output)
        reason, output = failure.reason, failure.output
        if who == "best":  # a proposer wrote it
            reason, output = self._reason(failure), output_of(self._session.site, self._best, output)
        return Blocked(
            f"The {who} cannot be measured: {reason.rstrip('.')}. That is no verdict on any change.{advice} "
            f"Mend the cause and run `keepgain resume`, or close the run with `keepgain finish --abandon`.\n"
            f"{output}".strip()
        )


def _next_seed(seed: int, salt: int) -> int:
    return int(sha256(f"{seed} {salt}")[:8], 16) >> 1


def _same_input(one: Draw, other: Draw) -> bool:
    return (one.seed, one.case) == (other.seed, other.case)
