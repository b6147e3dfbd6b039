"""Schedules experiments on the workers of a search."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from keepgain.engine.experiment import Overtaken
from keepgain.engine.session import Session
from keepgain.engine.stops import Stop
from keepgain.store.records import Experiment

Turn = Experiment | Stop | None


def run_workers(
    session: Session, count: int, next_turn: Callable[[], Turn], work: Callable[[Experiment, int], None]
) -> Stop | None:
    """Call `work(experiment, worker)` on `count` workers, until all are idle and `next_turn` has no experiment."""
    cut_short = list(session.state.undecided.values())
    idle = list(range(count))
    busy: dict[Future[None], tuple[Experiment, int]] = {}
    # Of winners that are tried on one best only the first can be kept, so they queue, and only the head is measured.
    overtaken: list[Experiment] = []
    with ThreadPoolExecutor(count) as pool:
        try:
            while True:
                turn: Turn = None
                if overtaken and all(running is not overtaken[0] for running, _ in busy.values()):
                    turn = overtaken[0]
                elif len(overtaken) < count:
                    turn = cut_short.pop(0) if cut_short else next_turn()

                if not isinstance(turn, Experiment):
                    if not busy:
                        return turn
                elif count == 1:  # on this thread, where Ctrl-C reaches a proposer that is a Python function
                    work(turn, 0)
                    continue
                else:
                    worker = idle.pop()
                    busy[pool.submit(work, turn, worker)] = turn, worker

                may_start_more = idle and isinstance(turn, Experiment)
                for future in wait(busy, timeout=0 if may_start_more else None, return_when=FIRST_COMPLETED).done:
                    experiment, worker = busy.pop(future)
                    idle.append(worker)
                    _update_queue(overtaken, experiment, future)
        except KeyboardInterrupt:
            session.halt()
            raise


def _update_queue(overtaken: list[Experiment], experiment: Experiment, done: Future[None]) -> None:
    """Queue an experiment that was overtaken, or remove one that is decided. Any other error is raised."""
    queued = bool(overtaken) and experiment is overtaken[0]
    try:
        done.result()
    except Overtaken:
        if not queued:
            overtaken.append(experiment)
    else:
        if queued:
            overtaken.pop(0)
