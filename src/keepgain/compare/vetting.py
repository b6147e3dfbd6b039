"""Runs the study's checks on the version in question."""

from collections.abc import Sequence

from keepgain.compare.versions import Version
from keepgain.engine.retries import Retries
from keepgain.engine.session import Session
from keepgain.measures.base import Bench, Failure
from keepgain.measures.checks import try_out_outputs


def vet(session: Session, bench: Bench, retries: Retries, versions: Sequence[Version]) -> tuple[str, list[str]]:
    """Why the last version's checks count against it, if they do; and notes. A check that A fails too does not."""
    site, first, last = session.site, versions[0].commit, versions[-1].commit
    if not site.study.checks:
        return "", []
    session.measure.checks_baseline = False  # so A's failing them is not taken for a fault of the machine
    notes = try_out_outputs(site, first) if any(check.same_output for check in site.study.checks) else []
    for keeping in (False, True):
        try:
            retries.vet(last, keeping=keeping)
        except Failure as failure:
            if failure.verdict == "crash":
                raise
            reason = failure.reason.partition("\n")[0].rstrip(".")
            if first == last or not _fails_too(bench, first, keeping, failure):
                return reason, notes
            notes.append(f"A and B both fail a check, so it counts against neither: {reason}.")
    return "", notes


def _fails_too(bench: Bench, commit: str, keeping: bool, failure: Failure) -> bool:
    try:
        bench.vet(commit, keeping=keeping)
    except Failure as own:
        return own.summary == failure.summary
    return False
