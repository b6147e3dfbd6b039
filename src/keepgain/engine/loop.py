"""The loop: propose, guard, measure, decide, record; again, until a stop.

Every experiment goes through `run_experiment`: a proposer's, a `try`, an ablation, and one that a kill cut short.
A run with batches takes the same steps through `batches.py`, for several experiments at a time.
"""

from functools import partial

from keepgain.engine import official
from keepgain.engine.batches import search_in_batches
from keepgain.engine.combination import open_combination
from keepgain.engine.drop import apply_drops
from keepgain.engine.experiment import decide, guard, measure_best, open_experiment, rebase, record
from keepgain.engine.profile import take_profile
from keepgain.engine.proposal import propose
from keepgain.engine.session import Session
from keepgain.engine.stops import Stop, next_proposer, record_stop, stop_reason
from keepgain.engine.workers import run_workers
from keepgain.errors import OverBudget
from keepgain.measures.base import Bench
from keepgain.proposers.base import Proposer
from keepgain.store.records import Decision, Experiment, ExperimentRole


def run_experiment(session: Session, experiment: Experiment, proposer: Proposer | None = None, worker: int = 0) -> None:
    """Take an experiment from wherever it stands to its verdict. It goes round again for the repair of a crash."""
    while session.state.undecided.get(experiment.n) is experiment:
        candidate = propose(session, experiment, proposer, worker)
        if candidate is None:
            continue
        if refusal := guard(session, experiment, candidate):
            record(session, experiment, Decision("invalid", refusal))
        else:
            session.on_bench(partial(_measure, session, experiment, proposer))


def _measure(session: Session, experiment: Experiment, proposer: Proposer | None, bench: Bench) -> None:
    """Measure, decide and record. The bench is held throughout, so with one bench the best cannot change meanwhile."""
    if experiment.parent != session.state.best and not rebase(session, experiment):
        return
    if decision := decide(session, experiment, bench, repairs=proposer is not None and proposer.repairs):
        record(session, experiment, decision)


def search(session: Session) -> None:
    """Run the experiments that were cut short and then new ones, until the search stops or must wait for a `try`."""
    takes_tries = session.state.takes_tries
    proposers = {} if takes_tries else session.proposers

    def work(experiment: Experiment, worker: int) -> None:
        run_experiment(session, experiment, proposers.get(experiment.proposer), worker)

    count = 1 if takes_tries else session.site.study.parallel.workers
    try:
        if session.state.terms.batch:
            stop = search_in_batches(session, count, partial(_next_experiment, session), proposers)
        else:
            stop = run_workers(session, count, partial(_next_experiment, session), work)
    except OverBudget as error:
        stop = error.ceiling, str(error).rstrip(".")
    if stop:
        record_stop(session, *stop)


def _next_experiment(session: Session) -> Experiment | Stop | None:
    """Open the next experiment, or say why there is none. None: it will come from a `try`."""
    apply_drops(session)
    official.submit_best(session)
    if combination := open_combination(session):
        return combination
    if stop := stop_reason(session):
        return stop
    measure_best(session)
    take_profile(session)
    if stop := stop_reason(session):
        return stop
    if session.state.takes_tries:
        return None
    role = ExperimentRole.FUNCTION if session.hooks.proposer else ExperimentRole.PROPOSER
    return open_experiment(session, role, next_proposer(session))


def run_undecided(session: Session) -> None:
    """Decide the open experiments, asking no proposer. The newest go first, so that empty ones can be withdrawn."""
    in_batches = session.state.terms.batch
    for experiment in reversed(list(session.state.undecided.values())):
        if not (in_batches and experiment.commit):
            run_experiment(session, experiment)
    if in_batches:
        search_in_batches(session, 1, lambda: None, {})
