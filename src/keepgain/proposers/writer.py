"""Which model writes the edits."""

from keepgain.errors import InputError
from keepgain.models import Model, connect
from keepgain.study.proposers import ModelProposer
from keepgain.workspace.site import Site


def writer_of(site: Site, table: ModelProposer) -> Model:
    """The table's model, or else the measure's, or else the study's only one."""
    name = table.model or getattr(site.study.measure, "model", None)
    if not name and len(site.study.models) == 1:
        (name,) = site.study.models
    if not name:
        raise InputError('The model proposer needs `model`, such as model = "anthropic:<id>" or "openai:<id>".')
    return connect(site, name, "proposer")
