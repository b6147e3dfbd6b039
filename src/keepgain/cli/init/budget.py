"""The ceilings of a new study, sized so that its planned run can finish."""

import math
import tomllib
from dataclasses import dataclass

import tomlkit
from tomlkit.items import Table

from keepgain.models.agent.presets import PRESETS
from keepgain.models.base import Request
from keepgain.models.roles import Role, agent_proposers, measuring_roles, proposing_roles
from keepgain.study.load import validate
from keepgain.study.schema import Budget, Study

_LEAST_USD = 20
_SHARE_OF_WORST = 0.5
"""The dollar cap, against the worst case of every planned call. Calls cost far less than their worst, which leaves room
for the confirmation's reserve and for failed calls, as those two do count at their worst."""
_LIKELY_SHARE, _ROOM = 0.05, 1.25
"""Where the reserve is known: the share of the search's worst case to allow, and the room on top of the reserve."""
_LOST_SHARE = 0.01
_LOST_WAVES = 3
"""Calls of unknown outcome: this share of all, and a wave each for a kill, an outage and the probes during it."""
_AGENT_RUN_USD = 3
_PROPOSAL_CALLS = 12
"""A model's turn takes up to four calls, and a crashed candidate is repaired twice."""
_AGENT_RUNS = 3
_PROPOSAL_CHARS, _PROPOSAL_TOKENS = 100_000, 16_000
_ANSWER_TOKENS = 4_096


@dataclass(frozen=True)
class Workload:
    """What the measure asks of its models. A command study asks nothing."""

    calls: int = 0
    """For the baseline and for each experiment, at worst; the confirmation takes twice as many."""
    chars: int = 0
    """Of a long request."""
    ceiling: int | None = None
    """A lower `budget.calls` than that worst case, for each experiment. Races end early, so it is rarely reached."""
    held_back: tuple[tuple[int, int], ...] = ()
    """The confirmation's calls, as counts with their characters. If they are known, the dollar cap is their worst case
    and a likely search, which is far less than a share of every call's worst."""


def with_ceilings(text: str, workload: Workload) -> tuple[str, list[str]]:
    """The study with `calls`, `usd` and `uncertain` in its [budget], and what to tell the owner of them."""
    study = validate(tomllib.loads(text), "The study")
    roles = [role for role in (*measuring_roles(study), *proposing_roles(study)) if role.table.api != "local"]
    agents = agent_proposers(study)
    if not roles and not agents:
        return text, []
    experiments = study.budget.experiments or Budget().experiments
    measured = workload.calls * (experiments + 3)
    calls = experiments * (_AGENT_RUNS if agents else _PROPOSAL_CALLS) + measured
    if workload.ceiling:
        calls = workload.ceiling * max(experiments, 20)
    wave = max((role.table.concurrency for role in roles if role.name != "proposer"), default=1)
    uncertain = math.ceil(_LOST_SHARE * calls) + _LOST_WAVES * wave

    document = tomlkit.parse(text)
    budget = document["budget"]
    _set(budget, "calls", calls, "a hard ceiling on paid calls, over every role")
    obstacle = _obstacle(study, roles)
    if obstacle:
        told = f"There is no dollar cap, only one of {calls:,} paid calls: {obstacle}"
    else:
        usd = _dollar_cap(study, workload, experiments, min(measured, calls))
        _set(budget, "usd", usd, "a hard ceiling too; `keepgain check` gives the likely cost")
        told = f"A run may spend at most ${usd:,} and {calls:,} paid calls; change that under [budget]."
        if agents:
            _set(document["proposer"], "usd", _AGENT_RUN_USD, "one agent run stops at this")
    _set(budget, "uncertain", uncertain, "calls of unknown outcome to write off before the run blocks")
    if not study.budget.experiments:
        told += f" With no limit on experiments, the ceilings end the run; they are sized for {experiments}."
    return tomlkit.dumps(document), [told]


def _obstacle(study: Study, roles: list[Role]) -> str | None:
    """Why no dollar cap can be enforced, and what to add."""
    for role in roles:
        table = role.table
        if table.api == "agent":
            return (
                f"agent:{table.name} cannot be held to one as the {role.name}. For a dollar cap, name a model with a "
                "key in its place, and add `usd` to [budget]."
            )
        if _worst(role, 1, 1) is None:
            home = f"[models.{role.model}]"
            if role.model not in study.models:
                home = f'a [models] table with api = "{table.api}" and name = "{table.name}", name that as the model'
            misspelt = "" if table.base_url else " Check its spelling."
            return (
                f"{table.name} has no listed price.{misspelt} For a dollar cap, "
                f"put `usd_per_mtok = {{ input = ..., output = ... }}` in {home}, and add `usd` to [budget]."
            )
    for agent in agent_proposers(study):
        if not (agent.agent and PRESETS[agent.agent].cap_flag):
            return (
                f"{agent.agent} cannot stop at a dollar limit. To count dollars all the same, add `usd` to [proposer], "
                "the most that you expect one of its runs to cost, and `usd` to [budget]."
            )
    return None


def _dollar_cap(study: Study, workload: Workload, experiments: int, measured: int) -> int:
    def answer(chars: int) -> float:
        return max((_worst(role, chars, _ANSWER_TOKENS) or 0.0 for role in measuring_roles(study)), default=0.0)

    edit = max((_worst(role, _PROPOSAL_CHARS, _PROPOSAL_TOKENS) or 0.0 for role in proposing_roles(study)), default=0.0)
    # Two calls for an edit: one to choose the files, or to try again.
    usd = _SHARE_OF_WORST * experiments * 2 * edit
    usd += (_LIKELY_SHARE if workload.held_back else _SHARE_OF_WORST) * measured * answer(workload.chars)
    usd += _ROOM * sum(calls * answer(chars) for calls, chars in workload.held_back)
    if agent_proposers(study):
        usd += experiments * _AGENT_RUN_USD
    return max(_LEAST_USD, 5 * math.ceil(usd / 5))


def _worst(role: Role, chars: int, tokens: int) -> float | None:
    provider = role.http()
    return provider.worst_usd(Request("", "", "", "x" * chars, max_output_tokens=tokens)) if provider else 0.0


def _set(table: Table, key: str, value: int, comment: str) -> None:
    """Add a key, with its comment in the column of the others."""
    item = tomlkit.item(value).comment(comment)
    item.trivia.comment_ws = " " * max(35 - len(f"{key} = {value}"), 1)
    table[key] = item
