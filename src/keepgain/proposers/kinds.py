"""The proposers that a study asks for."""

from importlib import import_module

from keepgain.proposers.base import Proposer
from keepgain.study.cases import CaseMeasure
from keepgain.study.proposers import ExamplesProposer
from keepgain.study.schema import measure_kind
from keepgain.workspace.site import Site

_KINDS = {
    "command": ("command", "CommandEdits"),
    "search": ("search", "SearchSpace"),
    "examples": ("examples", "ExampleSearch"),
    "agent": ("agent", "AgentEdits"),
    "model": ("code", "CodeEdits"),
}
_MODEL_FOR = {"cases": ("text", "TextEdits"), "kit": ("kit", "KitGenerator")}


def make_proposers(site: Site) -> dict[str, Proposer]:
    """By name: the kind, numbered from its second use on."""
    tables = site.study.proposer
    if not tables and isinstance(site.study.measure, CaseMeasure) and site.study.measure.model:
        tables = [ExamplesProposer(kind="examples")]  # it makes no call, so it needs nobody's leave
    kinds = [table.kind for table in tables]
    proposers = {}
    for position, table in enumerate(tables):
        module, name = _KINDS[table.kind]
        if table.kind == "model":
            module, name = _MODEL_FOR.get(measure_kind(site.study.measure), (module, name))
        use = kinds[: position + 1].count(table.kind)
        make = getattr(import_module(f"keepgain.proposers.{module}"), name)
        proposers[f"{table.kind}-{use}" if use > 1 else table.kind] = make(site, table)
    return proposers
