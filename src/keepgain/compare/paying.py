"""The yes, the cap and the receipts of a comparison that costs money.

The receipts are its only lasting state. Asked for again, it takes the same draws, and finds their answers there.
"""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from keepgain.compare.aside import AsidePlace
from keepgain.compare.options import Options
from keepgain.engine.activity import locked
from keepgain.engine.reconcile import decide, waiting
from keepgain.engine.session import Session
from keepgain.errors import InputError, OverBudget
from keepgain.measures.cost import Cost
from keepgain.store.files import Json, canonical, read_json, sha256, write_json
from keepgain.store.spend import read_spend
from keepgain.store.terms import Record
from keepgain.study.place import Place
from keepgain.study.schema import Budget
from keepgain.wording import dollars, plural

FORMAT = 1
_RECORD = "latest.json"
_REUSED_FOR = 24 * 3600
"""A provider may change a model under the same id, so an older comparison is made anew."""
_SPARE = 1.25
"""With no cap from the owner, the calls are capped at this many times those planned."""


@dataclass(frozen=True)
class Quote:
    """What a comparison would buy."""

    what: str
    """In words, as the start of a sentence."""
    cost: Cost
    subject: Json
    """All that makes it this comparison and no other."""
    commits: list[str] = field(default_factory=list)
    """The versions whose code runs. A finished comparison does not answer for others, which may call otherwise."""


@dataclass(frozen=True)
class Purchase(Record):
    """The latest time that one comparison was asked for."""

    run: str = "aside"
    """The name of its folder of receipts."""
    seed: int = 0
    time: float = 0.0
    finished: bool = False
    commits: list[str] = field(default_factory=list)
    v: int = FORMAT

    def answers(self, quote: Quote) -> bool:
        return self.finished and self.commits == quote.commits and time.time() - self.time < _REUSED_FOR


@contextmanager
def paying(session: Session, place: Place, options: Options, quote: Quote) -> Iterator[Purchase]:
    """Get the yes, and give the session its cap and the folder for its receipts. `place` is the study's own."""
    if not quote.cost.calls:
        yield Purchase()
        return
    if not options.has_study:
        raise InputError("Paid measurements need a study, beside which their receipts are kept. Run `keepgain init`.")
    aside = AsidePlace(place.file, home=place.private_path / "comparisons" / sha256(canonical(quote.subject))[:12])
    site, record = session.site, aside.home / _RECORD
    budget, is_first = _capped(site.study.budget, quote.cost), not record.exists()
    if is_first:  # before the lock is made, so that a no leaves nothing behind
        _approve(options, budget, quote)
    with locked(aside):
        earlier = _read(aside) if record.exists() else None
        if earlier and earlier.answers(quote) and not options.again:
            purchase = earlier
            options.tell("These answers were bought within the last day, and are used again. --again buys new ones.")
            budget = budget.model_copy(update={"calls": 0})  # nobody has said yes to another
        elif earlier and not (earlier.finished or options.again):
            purchase = earlier
            _go_on(aside, purchase, options, budget, quote.what)
        else:
            if not is_first:
                _approve(options, budget, quote)
            purchase = Purchase(str(int(earlier.run) + 1 if earlier else 1), secrets.randbits(52), time.time())
            write_json(record, purchase.stored())
        site.study, site.folder = site.study.model_copy(update={"budget": budget}), aside.state
        try:
            yield purchase
        except OverBudget as error:
            if purchase.finished:
                raise InputError("It now makes a call that it did not make before. Pay anew with --again.") from None
            advice = f"Raise the cap with --{error.ceiling} to go on; every answer so far is kept."
            raise OverBudget(f"{error} {advice}", error.ceiling) from None
        finally:
            session.halt()  # the calls in flight end while the lock is held
        write_json(record, replace(purchase, finished=True, commits=quote.commits).stored())


def _read(aside: AsidePlace) -> Purchase:
    stored = read_json(aside.home / _RECORD)
    if stored.get("v") != FORMAT:
        raise InputError(f"{aside.home} has format {stored.get('v')}; this keepgain reads {FORMAT}. Upgrade keepgain.")
    return Purchase.parse(stored)


def _capped(budget: Budget, cost: Cost) -> Budget:
    if budget.calls is not None or budget.usd is not None:
        return budget
    return budget.model_copy(update={"calls": math.ceil(_SPARE * cost.calls)})


def _cap(budget: Budget) -> str:
    caps = [
        plural(budget.calls, "call") if budget.calls is not None else "",
        dollars(budget.usd) if budget.usd is not None else "",
    ]
    return f"The cap is {' and '.join(filter(None, caps))}."


def _approve(options: Options, budget: Budget, quote: Quote) -> None:
    """Show the price, and get a yes. A cap that the comparison would probably not fit under is refused."""
    what, cost = quote.what, quote.cost
    calls, smaller = plural(math.ceil(cost.likely_calls), "call"), "or measure less with -n. Nothing was spent"
    if budget.calls is not None and budget.calls < cost.likely_calls:
        raise InputError(f"{what} takes about {calls}. {_cap(budget)} Raise it with --calls, {smaller}.")
    if budget.usd is not None and cost.worst is None:
        raise InputError("A cap in dollars cannot be enforced, since a price is unknown. Give `usd_per_mtok`.")
    if budget.usd is not None and budget.usd < (cost.likely or 0.0):
        price = dollars(cost.likely or 0.0)
        raise InputError(f"{what} costs about {price}. {_cap(budget)} Raise it with --usd, {smaller}.")
    if cost.worst == 0:
        return
    price = "of unknown price" if cost.likely is None else f"for about {dollars(cost.likely)}"
    options.tell(f"{what} takes about {calls} {price}. {_cap(budget)}")
    options.confirm("Pay for that?")


def _go_on(aside: AsidePlace, purchase: Purchase, options: Options, budget: Budget, what: str) -> None:
    """Get a yes to finish what was cut short. A call that was in flight is written off, and never sent again."""
    folder = aside.state.calls(purchase.run)
    spend = read_spend(folder)
    options.tell(f"{what} was cut short after {plural(spend['calls'], 'call')}, which are kept. {_cap(budget)}")
    if calls := waiting(folder, []):
        options.tell(f"The outcome of {plural(len(calls), 'call')} is unknown. See the receipts in {folder}.")
        options.confirm("Write those off, unscored, and go on?")
        decide(aside, purchase.run, calls, resend=False, usd=None)
    elif spend["usd_at_most"] != 0 or not spend["calls"]:
        options.confirm("Go on?")
