"""The `[brief]` table."""

from typing import Annotated, Literal

from pydantic import Field, WrapValidator

from keepgain.study.base import Command, Duration, Table

_OrSwitch = WrapValidator(lambda value, check: None if value is True else value if value is False else check(value))


class Brief(Table):
    """What a proposer is told."""

    profile: Annotated[Command | Literal[False] | None, _OrSwitch] = None
    """A command in place of the automatic profile, or `false` for none. It runs once per best, without hidden files."""
    profile_timeout: Duration = 600.0
    """The limit on taking one profile."""
    templates: str | None = None
    """A folder of Jinja files that replace the built-in templates of the same name."""
    max_chars: int = Field(32_000, ge=2_000)
    """The most characters that a brief may hold."""
