"""`stop`: ends a search from another terminal."""

import typer

from keepgain.cli.options import StudyOption
from keepgain.engine.activity import OWNERS_STOP, locked
from keepgain.errors import Blocked, InputError
from keepgain.report.view import View, study_option
from keepgain.store.requests import Requests
from keepgain.study.place import Place, find_place
from keepgain.wording import some

app = typer.Typer()


@app.command()
def stop(study: StudyOption = None) -> None:
    """End a running search after its present experiment. The run then confirms what it has kept."""
    place = find_place(study)
    if not place.state.runs():
        raise InputError("This study has no run, so there is nothing to stop. If one is still starting, try again.")
    view = View.open(place)
    state, option = view.state, study_option(place)
    if view.activity == "finished":
        print(f"Run {state.id} has finished, so there is nothing to stop. If another is still starting, try again.")
    elif view.activity not in ("running", "waiting"):
        print(f"Run {state.id} is {view.activity}, so there is nothing to stop. See `keepgain status{option}`.")
    elif state.stop or state.plan is not None:
        rest = "it is confirming what it kept" if view.activity == "running" else f"run `keepgain finish{option}`"
        print(f"The search of run {state.id} has ended already; {rest}.")
    elif view.activity == "waiting" and _stop_waiting(place, state.id):
        print(f"The search of run {state.id} has stopped. Confirm what it kept with `keepgain finish{option}`.")
    else:
        Requests(place.private_path, state.id).send("stop")
        numbers = [str(n) for n in state.undecided]
        present = f"experiment{'s' if numbers[1:] else ''} {some(numbers)}" if numbers else "its present step"
        then = f"Then run `keepgain finish{option}`" if state.takes_tries else "It then confirms what it has kept"
        print(f"Run {state.id} stops searching after {present}. {then}.")


def _stop_waiting(place: Place, run: str) -> bool:
    """Record the stop of a run that waits for a `try`. False if one has begun meanwhile."""
    try:
        with locked(place):
            ledger = place.state.open(run)
            if ledger.state.undecided:
                return False
            if ledger.state.stop is None:
                ledger.append("stop", stop=OWNERS_STOP[0], detail=OWNERS_STOP[1])
            return True
    except Blocked:
        return False
