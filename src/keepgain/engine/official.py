"""An outside grader that the local measure mirrors. Its scores have a column of their own, and decide nothing."""

from contextlib import closing

from keepgain.engine.session import Session
from keepgain.errors import Blocked, KeepgainError
from keepgain.measures.cases.layout import baseline_score
from keepgain.measures.command.paid import pay_command
from keepgain.measures.command.reading.metric import Missing, Unusable, read_number
from keepgain.store.files import Json
from keepgain.store.orders import Order
from keepgain.study.schema import Official
from keepgain.wording import command_text


class GapTooWide(Blocked):
    """The official grader does not give the baseline the local score."""


def calibrate(session: Session) -> None:
    """Submit the starting version, which the plan's yes covers, and refuse a local measure that is far from it."""
    state, table = session.state, session.site.study.official
    if table is None or state.experiments or (local := baseline_score(state)) is None:
        return
    note = _submission(session, state.origin) or _submit(session, table, state.origin, "calibration")
    if (score := note["score"]) is None:
        raise GapTooWide(
            f"The calibration submission gave no score: {note['reason']}. Mend `official`, and start again."
        )
    if abs(score - local) > (margin := session.measure.noise_margin(state)):
        raise GapTooWide(
            f"The baseline scores {local:.6g} here and {score:.6g} officially, a gap wider than the noise margin "
            f"({margin:.3g}). Make the local measure mirror the official grader, and start again."
        )


def submit_best(session: Session) -> None:
    """Submit a new best while the quota lasts. The last submission of the quota is saved for the final one."""
    state, table = session.state, session.site.study.official
    if table and state.kept and len(state.noted("official")) < table.quota - 1:
        approved = not table.usd or session.site.study.budget.approve_paid
        if approved and not _submission(session, state.best):
            _submit(session, table, state.best, "keep")


def submit_final(session: Session) -> Json | None:
    """Submit the run's best, on a yes of its own. None without one."""
    state, table = session.state, session.site.study.official
    assert table
    if (earlier := _submission(session, state.best)) and earlier["score"] is not None:
        return earlier
    if not session.site.ask(_question(table, state.best)):
        return None
    return _submit(session, table, state.best, "final")


def _submission(session: Session, commit: str) -> Json | None:
    return next((note for note in reversed(session.state.noted("official")) if note["commit"] == commit), None)


def _question(table: Official, commit: str) -> str:
    return f"Submit {commit[:7]} with `{command_text(table.command)}`{f' for ${table.usd:g}' if table.usd else ''}?"


def _submit(session: Session, table: Official, commit: str, purpose: str) -> Json:
    site, state = session.site, session.state

    def send() -> Json:
        with closing(site.checkout(confined=False)) as copy:
            copy.load(commit)
            result = site.shell.run(table.command, copy.cwd, role="owner", timeout=table.timeout)
            try:
                if not result.ok:
                    raise KeepgainError(f"the command {result.failure()}")
                score = read_number(table, result.output, result.stdout, copy.cwd, state.terms.unit or None).value
            except (KeepgainError, Missing, Unusable) as error:
                return {"score": None, "reason": str(error).rstrip("."), "output": result.tail()}
            return {"score": score, "reason": "", "output": result.tail()}

    command, count = command_text(table.command), len(state.noted("official"))
    body = {"command": command, "commit": commit}
    order = Order(f"official/{count}", "official", purpose, body, table.usd or 0.0, payee=command)
    ask = table.usd and not site.study.budget.approve_paid and purpose != "final"  # that one has had its yes
    response = pay_command(site, order, _question(table, commit) if ask else None, send).response
    response = response or {"score": None, "reason": "its outcome is unknown, and it was written off"}
    n = next((experiment.n for experiment in state.kept if experiment.commit == commit), 0)
    score, reason = response["score"], response["reason"]
    session.ledger.note("official", n=n, commit=commit, purpose=purpose, usd=table.usd, score=score, reason=reason)
    return state.notes[-1]
