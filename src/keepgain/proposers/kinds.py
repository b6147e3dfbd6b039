"""The proposers that a study asks for."""

from importlib import import_module

from keepgain.errors import InputError
from keepgain.measures.base import Measure
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.proposers.base import Proposer

_FOR_ANY_MEASURE = {
    "command": "command:CommandEdits",
    "search": "search.proposer:SearchSpace",
    "agent": "agent.proposer:AgentEdits",
    "code": "code.proposer:CodeEdits",
    "kit": "kit:KitGenerator",
}
_FOR_CASES = {"text": "text.proposer:TextEdits", "examples": "examples.proposer:ExampleSearch"}
"""These read the development cases, so they are also given the measure."""


def make_proposers(measure: Measure) -> dict[str, Proposer]:
    """By name: the kind, numbered from its second use on. The kind `model` edits in the measure's usual way."""
    tables = measure.site.study.proposer or measure.default_proposers
    kinds = [table.kind for table in tables]
    proposers = {}
    for position, table in enumerate(tables):
        way = measure.writer if table.kind == "model" else table.kind
        if way in _FOR_CASES and not isinstance(measure, CaseMeasure):
            raise InputError(f'kind = "{way}" needs labelled cases. Give [measure] `cases`, or choose another kind.')
        module, name = (_FOR_ANY_MEASURE | _FOR_CASES)[way].split(":")
        make = getattr(import_module(f"keepgain.proposers.{module}"), name)
        use = kinds[: position + 1].count(table.kind)
        arguments = (measure.site, table, measure) if way in _FOR_CASES else (measure.site, table)
        proposers[f"{table.kind}-{use}" if use > 1 else table.kind] = make(*arguments)
    if isinstance(measure, CaseMeasure):  # a study of a command is spared these imports
        from keepgain.presets.cheaper.preset import CheaperPreset
        from keepgain.proposers.cheaper import CheaperSearch

        if isinstance(measure, CheaperPreset) and proposers:
            return {"cheaper": CheaperSearch(measure, proposers)}
    return proposers
