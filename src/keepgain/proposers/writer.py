"""Which model writes the edits."""

from keepgain.errors import InputError
from keepgain.models import Model, connect
from keepgain.study.proposers import ModelProposer
from keepgain.workspace.site import Site


def writer_of(site: Site, table: ModelProposer) -> Model:
    if not (name := site.study.writer(table)):
        raise InputError('The model proposer needs `model`, such as model = "anthropic:<id>" or "openai:<id>".')
    return connect(site, name, "proposer")
