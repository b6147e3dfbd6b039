"""Model providers, behind one way to ask."""

from typing import TYPE_CHECKING

from keepgain.errors import InputError
from keepgain.models.adaptations import Adaptations, describe_adaptations
from keepgain.models.base import Answer, Cause, Provider, Request, label_schema, object_schema
from keepgain.models.model import Model
from keepgain.study.models import ModelTable, model_table

if TYPE_CHECKING:
    from keepgain.workspace.site import Site

__all__ = ["Answer", "Cause", "Model", "Request", "connect", "describe_adaptations", "label_schema", "object_schema"]


def connect(site: "Site", name: str, role: str) -> Model:
    """The model that `name` names, paid for as `role`. It makes no call, and needs no open run until it is asked."""
    return connect_table(site, model_table(site.study.models, name), role)


def connect_table(site: "Site", table: ModelTable, role: str) -> Model:
    """As `connect`, for a table that the study need not name."""
    provider = _provider(site, table)
    provider.adaptations = Adaptations(provider.payee, role, lambda: site.receipts)
    model = Model(provider, role, lambda: site.receipts)
    if site.study.budget.usd is not None and model.worst_usd(Request("", "", "", "")) is None:
        raise InputError(
            f"`budget.usd` cannot be enforced: the price of {model.table.name} is unknown. Add "
            "`usd_per_mtok = { input = ..., output = ... }` to its [models] table, or remove `budget.usd` and "
            "cap `budget.calls`."
        )
    return model


def _provider(site: "Site", table: ModelTable) -> Provider:
    if table.api == "local":
        from keepgain.models.local.provider import LocalProvider

        return LocalProvider(site, table)
    if table.api == "agent":
        from keepgain.models.agent.provider import AgentProvider

        return AgentProvider(site, table)
    from keepgain.models.http.anthropic import Messages
    from keepgain.models.http.openai import Chat, Responses

    return Messages(table) if table.api == "anthropic" else Chat(table) if table.api == "chat" else Responses(table)
