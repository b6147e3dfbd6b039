"""The `[schedule]` table."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from keepgain.study.base import Names, Table


def _no_expression(text: str) -> str:
    if "${{" in text:
        raise ValueError("must not hold `${{`, which GitHub would evaluate")
    return text


def valid_source(text: str) -> str:
    location = re.sub(r"^keepgain(\[[\w, -]*\])?\s*@\s*", "", text := _no_expression(text).strip())
    if not text.isprintable() or location.startswith("-") or not re.search(r"/|^\.|\.whl$|\.tar\.gz$", location):
        raise ValueError(
            "must say where keepgain comes from, since a package of that name on PyPI is not this one: "
            "git+<URL>@<commit>, a wheel's URL, or a path in the repository such as ./vendor/keepgain"
        )
    if "@" in urlsplit(location).netloc and not location.startswith("git+ssh://"):
        raise ValueError("must hold no login, since it is committed. Keep a wheel in the repository instead")
    return text


def _secrets(names: list[str]) -> list[str]:
    for name in names:
        if not re.fullmatch(r"(?!GITHUB_|KEEPGAIN_PUSH)[A-Z_]\w*", name, re.ASCII | re.IGNORECASE):
            raise ValueError("must be names of repository secrets, such as OPENAI_API_KEY, and not the push token")
    return names


class Schedule(Table):
    """Unattended runs. A study with this table keeps its state in `results/`, to be committed."""

    install: Annotated[str, AfterValidator(valid_source)] | None = None
    """Where the job gets keepgain, as pip takes it: `git+<URL>@<commit>`, a wheel's URL, or a path."""
    setup: Annotated[Names, AfterValidator(lambda lines: [_no_expression(line) for line in lines])] = []
    """Shell commands that install what the study needs on the runner. They get no secret."""
    secrets: Annotated[Names, AfterValidator(_secrets)] = []
    """Repository secrets that the run gets as variables, beyond its models' keys and `sandbox.pass_env`."""
    runner: Annotated[Names, AfterValidator(lambda labels: [_no_expression(label) for label in labels])] = Field(
        default=["ubuntu-latest"], min_length=1
    )
    """The runner's label, or labels."""
    python: str = Field(default="3.11", pattern=r"^3\.(1[1-9]|[2-9]\d)(\.\d+)?$")
    """The version of Python on the runner."""
    minutes: int | None = Field(default=None, ge=1)
    """When the job cuts the run off; by default `budget.minutes` and 10 more, or else 30."""
    public: bool = False
    """Allow a public repository, where anyone can read the cases, requests and replies."""
