"""The `[models.<name>]` tables."""

import os
import re
from collections.abc import Mapping
from string import Template
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from keepgain.errors import InputError
from keepgain.store.files import canonical, sha256
from keepgain.study.base import Duration, Table

EFFORT_MARK = "#"
_SHORT_FORMS = {"openai": "responses", "anthropic": "anthropic", "local": "local", "agent": "agent"}
# These set what a call can cost, or how its reply is read.
_NOT_EXTRA = frozenset(
    {"model", "input", "messages", "system", "stream", "background", "n", "tools"}
    | {"max_tokens", "max_output_tokens", "max_completion_tokens"}
)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie", re.IGNORECASE)
_SLOWEST_TOKENS_A_SECOND = 20


def url_problem(url: str) -> str | None:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.strip().isprintable()
    except ValueError:
        usable = False
    if not usable:
        return 'is not an address such as "http://127.0.0.1:8080/v1"'
    if parts.username or parts.password or parts.query:
        return "holds a password or a query. Put the key in the variable that `api_key_env` names"
    return None


class Price(Table):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    """Of the prompt."""
    output: float = Field(ge=0)
    """Of the answer, reasoning included."""
    cached_input: float | None = Field(None, ge=0)
    """Of the part of a prompt that is read from the provider's cache; by default the same as `input`."""


class ModelTable(Table):
    """A model, and how to reach it."""

    api: Literal["responses", "chat", "anthropic", "local", "agent"]
    """OpenAI Responses, Chat Completions, Anthropic Messages, a model in this process, or a coding agent."""
    name: str = Field(min_length=1)
    """The provider's model id; for `local`, a hub id or a folder; for `agent`, the preset."""
    base_url: str | None = None
    """By default `$OPENAI_BASE_URL` or `$ANTHROPIC_BASE_URL`, or else the vendor's own."""
    api_key_env: str | None = None
    """The variable that holds the key; by default the vendor's usual one. `""` sends no key."""
    resolved: str | None = None
    """The model id that every reply must carry; by default the one in the run's first reply."""
    usd_per_mtok: Price | None = None
    """The price. By default it is looked up by `name`; one that is not found is unknown, never zero."""
    max_output_tokens: int = Field(1024, ge=1)
    """The cap on one answer, reasoning included. It sets a call's worst-case cost."""
    temperature: float | None = Field(None, ge=0, le=2)
    """By default none is sent, since reasoning models refuse it."""
    effort: str | None = None
    """The reasoning effort, in the provider's words, such as `low`."""
    extra: dict[str, Any] = Field(default_factory=dict)
    """More fields for each request's body."""
    headers: dict[str, str] = Field(default_factory=dict, exclude=True, repr=False)
    """More HTTP headers. `$NAME` in a value is that variable. Neither the ledger nor the receipts hold them."""
    concurrency: int = Field(16, ge=1, le=256)
    """The most calls in flight."""
    timeout: Duration = 300.0
    """The limit on one call, past which it is uncertain. Unless set, it grows to 1 s for 20 tokens of the cap."""
    retries: int = Field(10, ge=0)
    """If set, how often in a row an error is retried before the run blocks. Otherwise it waits for 45 minutes."""
    int8: bool = True
    """Accepted, and without effect: the embedded model always computes in float32."""

    @property
    def fingerprint(self) -> str:
        """A hash of the settings that shape an answer. Prices, limits and the address may change in mid-run."""
        return sha256(canonical(self.model_dump(include={"api", "name", "temperature", "effort", "extra"})))

    @model_validator(mode="after")
    def _fits_api(self) -> Self:
        # Checked here, since an error on the field itself would show its value, which may be a pasted key.
        if self.api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ValueError("needs the name of a variable in `api_key_env`, such as OPENAI_API_KEY, not the key")
        if self.base_url is not None and (problem := url_problem(self.base_url)):
            raise ValueError(f"has a `base_url` that {problem}")
        if fixed := sorted(_NOT_EXTRA & self.extra.keys()):
            raise ValueError(f"has `{fixed[0]}` in `extra`, which keepgain must set itself. Remove it")
        if self.api == "anthropic" and self.temperature is not None:
            raise ValueError("has `temperature`, which Anthropic's API refuses. Remove it")
        for name in self.headers:
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or name.lower() in ("content-length", "transfer-encoding"):
                raise ValueError('needs names such as "anthropic-workspace-id" in `headers`, each with its value')
        return self

    def timeout_for(self, output_tokens: int) -> float:
        """The limit, in seconds, on a call that may write this many tokens."""
        if "timeout" in self.model_fields_set:
            return self.timeout
        return max(self.timeout, output_tokens / _SLOWEST_TOKENS_A_SECOND)

    def header_values(self) -> dict[str, str]:
        """`headers`, with the variables filled in."""
        return {name: Template(value).safe_substitute(os.environ).strip() for name, value in self.headers.items()}

    def headers_problem(self) -> str | None:
        """What must be mended before `headers` can be sent."""
        for name, value in self.header_values().items():
            for variable in Template(self.headers[name]).get_identifiers():
                if not os.environ.get(variable):
                    return f"The header {name} of {self.name} needs ${variable}, which is not set. Set it."
            if not re.fullmatch(r"[ -~]*", value):
                return f"The header {name} of {self.name} holds a character that no header may have. Mend its value."
        return None

    def header_secrets(self) -> list[str]:
        """What to redact if a server echoes it: the variables in `headers`, and the values that look like keys."""
        variables = [name for value in self.headers.values() for name in Template(value).get_identifiers()]
        keys = [value.rpartition(" ")[2] for name, value in self.header_values().items() if _SECRET_HEADER.search(name)]
        return [os.environ.get(name, "") for name in variables] + keys


def model_table(models: Mapping[str, ModelTable], name: str) -> ModelTable:
    """The table that `name` names, or that a short form such as `openai:<id>` stands for.

    Either may end in an effort, as `target#low` does.
    """
    if name in models:
        return models[name]
    plain, _, effort = name.rpartition(EFFORT_MARK)
    if plain and effort.isalpha() and not plain.startswith("local:"):
        return model_table(models, plain).model_copy(update={"effort": effort})
    prefix, _, model = name.partition(":")
    if prefix in _SHORT_FORMS and model.strip():
        return ModelTable.model_validate({"api": _SHORT_FORMS[prefix], "name": model.strip()})
    tables = f"one of the study's tables ({', '.join(models)})" if models else "a [models.<name>] table"
    raise InputError(
        f'There is no model "{name}". Name {tables}, or write "openai:<id>", "anthropic:<id>", '
        '"local:<hub id or folder>" or "agent:<preset>".'
    )
