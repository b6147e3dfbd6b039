"""Carries the last search's keeps over to today's baseline, for `promote` and for `--from-best`."""

from collections.abc import Sequence

from keepgain.engine.drop import latest_family
from keepgain.engine.family import Family
from keepgain.engine.replaying import ALREADY_THERE, replay_working
from keepgain.errors import InputError
from keepgain.store.keeps import Carried, Keep
from keepgain.wording import plural
from keepgain.workspace.site import Site


def carry_over(site: Site, family: Family, keeps: Sequence[Keep], baseline: str) -> Carried:
    done = replay_working(site, family.search, keeps, baseline)
    return Carried(family.search.id, done.keeps, done.left_out, failures=family.failures)


def earlier_best(site: Site, baseline: str) -> Carried:
    """What `--from-best` starts from. It is nothing if the owner's files have all of it already."""
    family = latest_family(site)
    carried = carry_over(site, family, family.remaining(), baseline)
    if not (carried.keeps or family.promoted or any(each.reason == ALREADY_THERE for each in carried.left_out)):
        reasons = "".join(f"{each.in_words(carried.run)} " for each in carried.left_out[:10])
        raise InputError(
            f"Run {carried.run} kept nothing that applies to today's baseline. {reasons}Leave out --from-best."
        )
    return carried


def carried_rows(carried: Carried | None) -> list[tuple[str, str]]:
    """For the plan."""
    if carried is None:
        return []
    rows = [("Left out", each.in_words(carried.run)) for each in carried.left_out]
    if carried.keeps:
        keeps = f"{plural(len(carried.keeps), 'keep')} of run {carried.run}, one commit each"
        rows.insert(0, ("Starts from", f"{carried.keeps[-1].commit[:7]}, the last run's best: {keeps}"))
    return rows
