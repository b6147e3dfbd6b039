"""What a run will cost, at worst and most likely, for the plan. Only the worst case is ever enforced."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from keepgain.models import Model, Request, connect
from keepgain.models.http.provider import HttpProvider
from keepgain.models.prices import Tokens
from keepgain.store.files import canonical
from keepgain.study.agent import AgentProposer
from keepgain.study.models import ModelTable
from keepgain.study.proposers import ModelProposer
from keepgain.study.schema import Budget
from keepgain.wording import dollars, plural
from keepgain.workspace.site import Site

KEPT_SHARE, KEPT_BASIS = 0.25, "one experiment in four is kept"
LIKELY_GROWTH = 0.15
"""How far towards the size cap the text has grown, on average over a run."""
_BYTES_PER_TOKEN = 3.5
_CACHE_HITS = 0.95
_REASONING = {"none": 0, "minimal": 30, "low": 150, "medium": 400, "high": 1_500, "xhigh": 3_000, "max": 5_000}
"""Tokens before one answer, by effort. They are assumptions, which the plan states."""
_EDIT_REASONING = 5
"""An edit takes this many times the reasoning of an answer."""
_BRIEF_CHARS, _EDIT_CHARS, _EDIT_CAP = 8_000, 1_500, 16_000
_CALLS_AN_EDIT = 1.25
_TURNS_WITH_REPAIRS = 3
_AGENT_RUN_USD = 1.0
REVIEW_PART_CHARS, REVIEW_PARTS, REVIEW_TRIES = 60_000, 4, 2
"""A reviewer reads a diff in so many parts of this size at most, and is asked about each so often at most."""


@dataclass(frozen=True)
class Cost:
    likely: float | None = 0.0
    worst: float | None = 0.0
    """Dollars; None where they are unknown."""
    likely_calls: float = 0
    calls: float = 0
    """At worst."""
    basis: str = ""
    """What the likely figures assume, in words."""

    def __add__(self, other: "Cost") -> "Cost":
        price = _sum(self.likely, other.likely), _sum(self.worst, other.worst)
        return Cost(*price, self.likely_calls + other.likely_calls, self.calls + other.calls, self.basis or other.basis)

    def times(self, likely: float, worst: float | None = None) -> "Cost":
        """Paid so many times in a likely run and at worst; by default as many in both."""
        worst = likely if worst is None else worst
        price = self.likely and self.likely * likely, self.worst and self.worst * worst
        return Cost(*price, self.likely_calls * likely, self.calls * worst, self.basis)


def of_call(model: Model, request: Request, answer_chars: float, *, reasoning: int = 1) -> Cost:
    """One of many calls that share their system prompt. `reasoning` is a multiple of what one answer takes."""
    worst = model.worst_usd(request)
    if not isinstance(model.provider, HttpProvider):
        return Cost(worst, worst, 1, 1)
    shared = _tokens(request.system + (canonical(request.schema) if request.schema else ""))
    cached = shared if _tokens(request.system) >= model.provider.min_cached_tokens else 0
    read = int(cached * _CACHE_HITS)
    output = int(answer_chars / _BYTES_PER_TOKEN) + reasoning * _reasoning(model.table)
    cap = request.max_output_tokens or model.table.max_output_tokens
    tokens = Tokens(shared + _tokens(request.user), min(output, cap), read, cached - read)
    basis = f"a call reads about {_tokens(request.system + request.user):,} tokens"
    basis += f"{', most of them cached' if cached else ''}, and reasons for {_reasoning(model.table):,}"
    return Cost(model.provider.prices.usd(tokens), worst, 1, 1, "" if model.provider.free else basis)


def usual_tokens(table: ModelTable) -> Tokens:
    """Of a call that stands for any, by which models are put in order of price."""
    return Tokens(1_000, 100 + _reasoning(table))


def of_proposal(site: Site, likely_chars: int, most_chars: int, *, attempts: int, repairs: bool) -> Cost:
    """A model is shown the brief and so many characters to edit, in up to `attempts` calls a turn. A reviewer's
    reading of the result is counted too."""
    return _of_edit(site, likely_chars, most_chars, attempts, repairs) + of_review(site)


def of_review(site: Site) -> Cost:
    """What `referee.reviewer` adds to an experiment. It is asked only about a would-be keep."""
    if not (name := site.study.referee.reviewer):
        return Cost()
    model = connect(site, name, "reviewer")
    sizes = (_BRIEF_CHARS, REVIEW_PART_CHARS + 2 * _BRIEF_CHARS)
    usual, longest = (Request("", "", "", "x" * size, max_output_tokens=model.long_answer_cap) for size in sizes)
    likely = of_call(model, usual, _EDIT_CHARS / 5).likely
    return Cost(likely, model.worst_usd(longest), 1, 1).times(KEPT_SHARE, REVIEW_PARTS * REVIEW_TRIES)


def _of_edit(site: Site, likely_chars: int, most_chars: int, attempts: int, repairs: bool) -> Cost:
    study = site.study
    each: list[Cost] = []
    for table in study.proposer:
        if isinstance(table, AgentProposer):
            likely = min(_AGENT_RUN_USD, table.usd or _AGENT_RUN_USD)
            each.append(Cost(likely, table.usd, 1, 1, f"an agent's run costs {dollars(likely)} at API prices"))
        elif isinstance(table, ModelProposer) and (name := study.writer(table)):
            room = int(table.context_tokens * _BYTES_PER_TOKEN)
            chars = (_BRIEF_CHARS + min(likely_chars, room), study.brief.max_chars + min(most_chars, room))
            each.append(_by_model(connect(site, name, "proposer"), *chars, attempts))
        else:
            each.append(Cost())
    if not each:
        return Cost()
    # Proposers take turns. At worst the dearest has them all, and each of its candidates is repaired.
    turns = _TURNS_WITH_REPAIRS if repairs else 1
    likely_costs, worst_costs = _known([one.likely for one in each]), _known([one.worst for one in each])
    price = fmean(likely_costs) if likely_costs else None, turns * max(worst_costs) if worst_costs else None
    basis = "; ".join(dict.fromkeys(one.basis for one in each if one.basis))
    return Cost(*price, fmean(one.likely_calls for one in each), turns * max(one.calls for one in each), basis)


def of_code_proposal(site: Site) -> Cost:
    """Where a model edits files: one call to choose them, and three tries at the edit."""
    paths = [site.base / path for path in site.files if site.scope.editable(path)]
    size = sum(path.stat().st_size for path in paths if path.is_file())
    return of_proposal(site, size, sys.maxsize, attempts=4, repairs=True)


def describe(
    budget: Budget, once: Cost, measuring: Cost, proposing: Cost, reserve: float = 0.0
) -> tuple[list[tuple[str, str]], list[str]]:
    """The plan's rows on dollars, and its warning if the cap will not last.

    The baseline and the confirmation cost `once`, of which `reserve` is held back. The others are of one experiment.
    """
    each = measuring + proposing
    whole = once + each.times(budget.experiments)
    endless = (not budget.experiments and each.worst != 0) or once.worst == float("inf")
    worst = min((limit for limit in (None if endless else whole.worst, budget.usd) if limit is not None), default=None)
    if worst is not None:
        price = f"{dollars(worst)} at worst"
    else:
        price = "unknown: a price is not known" if whole.worst is None else "no limit"
    if whole.likely is None or not (whole.likely or each.likely):
        return [("Dollars", price)], []

    if budget.experiments:
        price += f"; likely about {dollars(whole.likely)} for {plural(budget.experiments, 'experiment')}"
    else:
        price += f"; likely about {dollars(each.likely or 0.0)} an experiment"
        price += f" and {dollars(whole.likely)} besides" if whole.likely else ""
    rows = [("Dollars", price), ("Likely cost assumes", "; ".join(filter(None, [measuring.basis, proposing.basis])))]
    # The search must fit beside the confirmation's reserve, which is its worst case.
    needed = max(whole.likely, (each.likely or 0.0) * budget.experiments + reserve)
    if budget.usd is None or budget.usd >= needed:
        return rows, []
    held = f", and {dollars(reserve)} is held back for the confirmation" if reserve else ""
    warning = (
        f"`budget.usd` is {dollars(budget.usd)}, but the run will likely cost {dollars(whole.likely)}{held}. "
        f"It will probably stop early. Raise the cap to {dollars(1.5 * needed)} or so, or make fewer experiments."
    )
    return rows, [warning]


def _by_model(model: Model, likely_chars: int, most_chars: int, attempts: int) -> Cost:
    cap = max(_EDIT_CAP, model.table.max_output_tokens)
    usual, longest = (Request("", "", "", "x" * size, max_output_tokens=cap) for size in (likely_chars, most_chars))
    likely = of_call(model, usual, _EDIT_CHARS, reasoning=_EDIT_REASONING).likely
    reasons = _EDIT_REASONING * _reasoning(model.table)
    basis = f"an edit reads about {_tokens(usual.user):,} tokens, and reasons for {reasons:,}" if likely else ""
    return Cost(likely, model.worst_usd(longest), 1, 1, basis).times(_CALLS_AN_EDIT, attempts)


def _reasoning(table: ModelTable) -> int:
    return _REASONING.get(table.effort or "", _REASONING["medium"])


def _tokens(text: str) -> int:
    return int(len(text.encode("utf-8", "replace")) / _BYTES_PER_TOKEN)


def _sum(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one + other


def _known(amounts: Sequence[float | None]) -> list[float]:
    """The amounts, or none of them if one is unknown."""
    return [] if None in amounts else [amount or 0.0 for amount in amounts]
