"""The `[archive]` table."""

from pydantic import Field

from keepgain.study.base import Names, Table


class Archive(Table):
    """Lessons that one run leaves for the next."""

    enabled: bool = True
    """Look up earlier lessons for the brief, and record this run's."""
    path: str | None = None
    """A folder to share between projects, such as `~/autoresearch_archive`; by default one beside the study's state."""
    tags: Names = Field(default_factory=list)
    """What the study is about, such as `sqlite` or `invoices`. Records that share tags rank higher."""
