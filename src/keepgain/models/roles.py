"""Which models and agents a study calls, and in which role."""

from dataclasses import dataclass

from keepgain.models.http.anthropic import Messages
from keepgain.models.http.openai import Chat, Responses
from keepgain.models.http.provider import HttpProvider
from keepgain.study.agent import AgentProposer
from keepgain.study.models import ModelTable, model_table
from keepgain.study.proposers import ModelProposer
from keepgain.study.schema import Study

_HTTP: dict[str, type[HttpProvider]] = {"responses": Responses, "chat": Chat, "anthropic": Messages}


@dataclass(frozen=True)
class Role:
    name: str
    """As in the receipts: `target`, `judge` or `proposer`."""
    model: str
    """As the study names it: a table or a short form."""
    table: ModelTable

    def http(self) -> HttpProvider | None:
        """Its provider, unless it is an agent or runs in this process."""
        provider = _HTTP.get(self.table.api)
        return provider(self.table) if provider else None


def measuring_roles(study: Study) -> list[Role]:
    """The models that the measure calls."""
    return [Role(role, name, model_table(study.models, name)) for role, name in study.measure.roles().items()]


def proposing_roles(study: Study) -> list[Role]:
    """The models that write edits. An agent proposer is no model; see `agent_proposers`."""
    names = [study.writer(table) for table in study.proposer if isinstance(table, ModelProposer)]
    return [Role("proposer", name, model_table(study.models, name)) for name in dict.fromkeys(names) if name]


def agent_proposers(study: Study) -> list[AgentProposer]:
    return [table for table in study.proposer if isinstance(table, AgentProposer)]
