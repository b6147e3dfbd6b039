"""One case's columns, as the values of a prompt's placeholders."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from keepgain.cases.tables import column_key


class Unfilled(Exception):
    """A placeholder or variable has no value."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class Cell(str):
    """A cell's text. If that is a JSON list or object, a template can also loop over it and look into it."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parsed() or "") if self._parsed() is not None else super().__iter__()

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if (parsed := self._parsed()) is None else parsed[key]

    def _parsed(self) -> Any:
        if self.startswith(("[", "{")):
            with suppress(ValueError, RecursionError):
                return json.loads(str(self))
        return None


class Row:
    """Finds columns by name, whatever its case and spacing, and notes which were used."""

    def __init__(self, columns: Mapping[str, str], aliases: Mapping[str, str] | None = None) -> None:
        self.columns = columns
        self.used: set[str] = set()
        self.reads = 0
        by_key = {column_key(name): name for name in columns}
        known = {alias: by_key.get(column_key(name)) for alias, name in (aliases or {}).items()}
        self._names = {column_key(alias): name for alias, name in known.items() if name} | by_key

    def __contains__(self, name: object) -> bool:
        return column_key(str(name)) in self._names

    def __getitem__(self, name: str) -> Cell:
        if name not in self:
            raise Unfilled(name)
        column = self._names[column_key(name)]
        self.used.add(column)
        self.reads += 1
        return Cell(self.columns[column])

    @property
    def unused(self) -> list[str]:
        return [name for name in self.columns if name not in self.used]

    def rest(self) -> str:
        """The columns that no placeholder has used: one as it is, several as `name: value` lines."""
        if len(self.unused) == 1:
            return self.columns[self.unused[0]]
        return "\n".join(f"{name}: {self.columns[name]}" for name in self.unused if self.columns[name])
