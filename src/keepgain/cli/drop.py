"""drop: takes a keep back, in a run that is waiting, running in another process, or finished."""

from dataclasses import asdict
from pathlib import Path

from keepgain import archive
from keepgain.cli.climb import opened, report
from keepgain.engine import opening, outside
from keepgain.engine.activity import is_locked
from keepgain.engine.drop import apply_drops, latest_family, lift_stop_of_the_best, note_drop
from keepgain.engine.family import Family
from keepgain.engine.replaying import replay
from keepgain.engine.session import Session
from keepgain.errors import InputError
from keepgain.report.text import one_line
from keepgain.report.view import study_option
from keepgain.store.keeps import Keep
from keepgain.store.objections import read_objections
from keepgain.store.requests import Requests
from keepgain.study.place import Place, find_place
from keepgain.wording import some


def drop(study: Path | None, name: str, reason: str, *, yes: bool) -> None:
    place = find_place(study)
    if place.promoter():
        raise InputError("A kit's run has one candidate. To leave it out, run `keepgain hold`.")
    if is_locked(place) and not place.state.open().state.outcome:
        _ask_the_run(place, name, reason)
        return
    with opened(study, yes=yes) as session:
        family = latest_family(session.site)
        search, keep = family.search, family.find(name)
        if search.takes_tries and not search.outcome and search.plan is None:
            _drop_between_tries(session, keep, reason)
            return
        ledger = session.site.folder.open(search.id) if search.outcome else opening.latest(session)
        note_drop(session.site, ledger, keep, reason)
        print(_dropped(keep, search.id))
        if keep.key in family.promoted:
            trailer = "" if place.is_plain else f"; its commit has `Keepgain-Experiment: {keep.key}`"
            print(f"It is in your files already. Take it out there{trailer}.")
        elif search.outcome or search.plan is not None:
            _say_what_remains(session)
        else:
            print(f"`keepgain resume{study_option(place)}` replays the later keeps, and searches on without it.")
        if keep.key not in family.promoted and (branches := family.branches_with(keep)):
            print(f"It is still in what `promote --branch` made ({some(branches)}). Make a new branch without it.")


def undo(study: Path | None, name: str) -> None:
    """Lift a drop, so that the change may be promoted or proposed again."""
    with opened(study) as session:
        folder = session.site.folder
        key = name if "." in name else f"{latest_family(session.site).search.id}.{name}"
        if not (lifted := [each for each in read_objections(folder) if each.keep and each.keep.key == key]):
            raise InputError(f"Experiment {name} is not dropped. Name one of an earlier run as RUN.N.")
        for ledger in map(folder.open, folder.runs()):
            if key in ledger.state.dropped:
                ledger.note("undrop", key=key)
        archive.lift_objections(session.site, lifted)
        stands = any(keep.key == key for keep in Family.of(folder).remaining())
        print(f"Experiment {name} " + ("stands again." if stands else "is not in the best, but may be proposed again."))


def _dropped(keep: Keep, search: str) -> str:
    return one_line(f"Dropped experiment {keep.name(search)} ({keep.hypothesis}).")


def _ask_the_run(place: Place, name: str, reason: str) -> None:
    family = Family.of(place.state)
    search, keep = family.search, family.find(name)
    Requests(place.private_path, search.id).send("drop", keep=asdict(keep), reason=reason)
    when = "The search takes it back before its next experiment."
    if search.plan is not None or search.outcome:
        when = "The confirmation under way still has it, so `keepgain promote` will confirm the rest afresh."
    print(f"{_dropped(keep, search.id)} {when}")


def _drop_between_tries(session: Session, keep: Keep, reason: str) -> None:
    opening.reopen(session)
    state = session.state
    known = len(state.left_out)
    note_drop(session.site, session.ledger, keep, reason)
    lift_stop_of_the_best(session)
    session.retry_outages(lambda: outside.await_try(session))
    apply_drops(session)  # if a ceiling stopped the search first, this needs no measurement
    print(_dropped(keep, state.id))
    for each in state.left_out[known:]:
        print(one_line(each.in_words(state.id)))
    names = ", ".join(each.name(state.id) for each in state.keeps_in_best)
    print(f"The best now has: {names}." if names else "The best is the baseline again.")
    report(session)


def _say_what_remains(session: Session) -> None:
    site = session.site
    family = Family.of(site.folder)
    search = family.search
    done = replay(site, [keep for keep in search.keeps_in_best if keep.key not in search.dropped], search.baseline)
    for each in done.left_out:
        print(one_line(each.in_words(search.id)))
    if not (rest := [keep for keep in done.keeps if keep.key not in family.promoted]):
        print("No keep is left to promote.")
        return
    on_cases = ", on cases that no run has used" if "cases" in search.setup else ""
    print(
        f"Left: {', '.join(family.names(rest))}. The run's result and branch still have the dropped change, so "
        f"`keepgain promote{study_option(site.place)}` confirms the rest afresh{on_cases}."
    )
