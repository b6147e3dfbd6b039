"""`reconcile`: the owner settles the calls whose outcome is unknown."""

import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from keepgain.cli.options import JsonOption, RunOption, StudyOption, ask, print_json, require_yes
from keepgain.engine.activity import locked
from keepgain.engine.reconcile import decide, pending_run, waiting, which_run
from keepgain.errors import Blocked, InputError
from keepgain.report.text import one_line
from keepgain.store.calls import UNKNOWN, Call
from keepgain.store.spend import read_spend
from keepgain.study.place import Place, find_place
from keepgain.wording import dollars, plural

app = typer.Typer()
_LISTED = 40


@app.command()
def reconcile(
    numbers: Annotated[
        list[int] | None, typer.Argument(metavar="[CALL]...", help="The calls to settle; by default all that wait.")
    ] = None,
    resend: Annotated[bool, typer.Option("--resend", help="Have `resume` send them again, at a second cost.")] = False,
    usd: Annotated[
        float | None, typer.Option("--usd", help="What your bill shows for them together; else the worst case counts.")
    ] = None,
    study: StudyOption = None,
    run: RunOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Write them off without asking.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the calls whose outcome is unknown, and record your decision and the actual bill."""
    place = find_place(study)
    folder, deciding = place.state, yes or resend or not as_json
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        with locked(place):
            run = which_run(folder, run)
            calls = waiting(folder.calls(run), numbers or [], resend=resend, billing=usd is not None)
            _show(run, folder.calls(run), calls)
            if calls and deciding:
                _settle(place, run, calls, resend=resend, usd=usd, yes=yes)
            elif usd is not None:
                raise InputError("No bill was recorded. Name its call, as in `keepgain reconcile 12 --usd 0.5 --yes`.")
        if deciding:
            _offer_next_step(place, run, yes)
    if as_json:
        listed = waiting(folder.calls(run), [call.ordinal for call in calls]) if calls else []
        print_json({"run": run, "calls": list(map(_fields, listed)), "spend": read_spend(folder.calls(run))})


def _fields(call: Call) -> dict[str, object]:
    names = ("time", "role", "stage", "case", "request_id", "worst_usd", "usd", "decision")
    return {"call": call.ordinal, "reason": _reason(call)} | {name: getattr(call, name) for name in names}


def _reason(call: Call) -> str:
    return ("billed, but unusable: " if call.standing == "billed" else "") + call.reason


def _show(run: str, folder: Path, calls: list[Call]) -> None:
    def at_most(some: list[Call]) -> str:
        costs = [call.usd_at_most for call in some]
        return "unknown cost" if None in costs else f"at most {dollars(math.fsum(cost or 0.0 for cost in costs))}"

    if not calls:
        return print(f"Run {run} has no call that waits for you.")
    print(f"Run {run} has {plural(len(calls), 'call')} to settle, of {at_most(calls)}:")
    for call in calls[:_LISTED]:
        sent = [call.time, f"request id {call.request_id or 'not received'}", at_most([call])]
        what = [call.role, call.payee, call.stage, call.case and f"case {call.case}"]
        lines = [one_line(", ".join(filter(None, facts)))[:300] for facts in (sent, what, [_reason(call)])]
        print(f"\n  {call.ordinal:04d}  " + "\n        ".join(lines))
    if len(calls) > _LISTED:
        print(f"\n  And {len(calls) - _LISTED} more, which `keepgain reconcile --json` lists.")
    if any(call.standing == "lost" for call in calls):
        print("\nIf a backup has the missing receipts, restore it instead: their answers are then reused.")
    if any(call.key == UNKNOWN and call.usd != 0 for call in calls):
        print("What some of them asked is not known, so `resume` may buy those answers again.")
    return print(f"\nTheir receipts are in {folder}. Look them up in your provider's usage log.")


def _settle(place: Place, run: str, calls: list[Call], *, resend: bool, usd: float | None, yes: bool) -> None:
    if not (yes or resend):
        if place.write_off_warning:
            print(place.write_off_warning)
        answer = ask("Write them off, unscored (yes), or send them again (resend)? [yes/resend/no]").lower()
        if answer not in ("yes", "y", "resend"):
            raise Blocked("Nothing was recorded. Pass --yes to write them off, or --resend to send them again.")
        resend = answer == "resend"
        if usd is None and (bill := ask("What does your bill show for them, in dollars? [empty: not known]")):
            try:
                usd = float(bill.removeprefix("$"))
            except ValueError:
                raise InputError(f"{bill!r} is not a number such as 0.05, so nothing was recorded.") from None
    decide(place, run, calls, resend=resend, usd=usd)
    cost = "Where no bill is known, the worst case counts" if usd is None else f"They count as ${usd:g}"
    done = "each is sent again if the run still needs its answer" if resend else "they are not sent again, or scored"
    print(f"Recorded: {done}. {cost}.")


def _offer_next_step(place: Place, run: str, yes: bool) -> None:
    folder = place.state
    if left := waiting(folder.calls(run), []):
        return print(f"Still to settle: {', '.join(str(call.ordinal) for call in left)}.")
    if pending_run(folder) != run:
        return None
    if not folder.ledger(run).exists():
        from keepgain.engine import orphan

        if obstacle := orphan.obstacle(place, run):
            print(f"Run {run} is pending, and cannot go on: {obstacle}.")
            require_yes("Have you checked your bill, and may it be closed for good? Its cases stay used.", yes)
            orphan.close(place, run)
            return print(f"Run {run} is closed, and a new one may start.")
        orphan.take_over(place, run)
    elif folder.open(run).state.handed_over:
        return print("Only its marker is here. If a job carried it out, run `keepgain schedule recover`.")
    return print("`keepgain resume` goes on with the run, and `keepgain finish --abandon` closes it.")
