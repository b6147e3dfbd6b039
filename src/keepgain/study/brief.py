"""The `[brief]` table."""

from pydantic import Field

from keepgain.study.base import Command, Duration, Table


class Brief(Table):
    """What a proposer is told."""

    profile: Command | None = None
    """Runs once per best, without the hidden files. The start of its output goes into the brief."""
    profile_timeout: Duration = 600.0
    """The limit on one run of it."""
    templates: str | None = None
    """A folder of Jinja files that replace the built-in templates of the same name."""
    max_chars: int = Field(32_000, ge=2_000)
    """The most characters that a brief may hold."""
