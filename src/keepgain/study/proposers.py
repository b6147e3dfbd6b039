"""The `[proposer]` tables."""

from typing import Annotated, Literal

from pydantic import Field

from keepgain.study.agent import AgentProposer
from keepgain.study.base import Command, Duration, Table
from keepgain.study.search import SearchProposer


class CommandProposer(Table):
    """A program of yours that edits its working folder."""

    kind: Literal["command"]
    command: Command
    """Gets `$KEEPGAIN_BRIEF` (a file) and `$KEEPGAIN_EXPERIMENT`. Its last line of output is the hypothesis."""
    timeout: Duration = 1800.0
    """The limit on one proposal."""


class ModelProposer(Table):
    """A model that reads the brief and makes one focused edit."""

    kind: Literal["model", "text"]
    """`text` edits one passage, from the cases that fail. `model` does so for a prompt, and otherwise edits files."""
    model: str | None = None
    """A `[models]` table, or a short form such as `openai:<id>`; by default the measure's model."""
    context_tokens: int = Field(24_000, ge=500)
    """How much of the editable files it is shown."""


class ExamplesProposer(Table):
    """Searches the development cases for worked examples to add to a prompt. Needs no model."""

    kind: Literal["examples"]
    max_examples: int = Field(24, ge=1)
    """The most examples that a prompt may hold."""


ProposerTable = Annotated[
    CommandProposer | SearchProposer | ModelProposer | ExamplesProposer | AgentProposer, Field(discriminator="kind")
]
