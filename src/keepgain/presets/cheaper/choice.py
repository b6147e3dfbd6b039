"""Which model answers for a version. A version that changes it says so in a file, so the change is in its diff."""

import tomllib
from functools import cached_property

import tomlkit

from keepgain.encoding import decode
from keepgain.measures.cost import usual_tokens
from keepgain.models import connect
from keepgain.models.list_price import list_price
from keepgain.study.cases import CaseTable
from keepgain.study.models import EFFORT_MARK, model_table
from keepgain.workspace.site import Site

FORMAT = 1
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_TRIED_EFFORTS = ("low", "medium", "high")
"""Every model with an effort takes these. Others, such as `none`, are tried only if the owner lists them."""


class Choices:
    """The models that a version may use, each named as the study would name it."""

    def __init__(self, site: Site, table: CaseTable) -> None:
        self._site, self._table = site, table
        self.own = table.model or ""
        self.path = site.relative(site.place.file.with_name(f"{site.place.file.stem}-model.toml"))
        self._named: dict[str, str | None] = {}

    @cached_property
    def all(self) -> list[str]:
        """The cheapest first, as far as a usual call's list price tells."""
        listed = [self.own, *self._table.cheaper]
        names = dict.fromkeys(name for each in listed for name in (*self._lower_efforts(each), each))
        return sorted(names, key=lambda name: (self.usual_price(name) or 0.0, self._usual_tokens(name)))

    def usual_price(self, name: str) -> float | None:
        model = connect(self._site, name, "target")
        return list_price(model.provider, usual_tokens(model.table))

    def of(self, commit: str) -> str:
        return self.named_in(commit) or self.own

    def named_in(self, commit: str) -> str | None:
        """The version's model. None if its file is unreadable, out of date or names a model that is not on the list."""
        if commit not in self._named:
            repo = self._site.repo
            has_file = self.path in repo.files(commit)
            self._named[commit] = self._parse(repo.read(commit, self.path)) if has_file else self.own
        return self._named[commit]

    def describe(self, name: str) -> str:
        table = model_table(self._site.study.models, name)
        return f"{table.name} at {table.effort} effort" if table.effort else table.name

    def text(self, name: str) -> str:
        """The file of a version that uses this model."""
        keys = {"formatVersion": FORMAT, "model": name, "in_place_of": self.own}
        return (
            f"# The prompt was measured with {self.describe(name)!r}. Have your program call it.\n{tomlkit.dumps(keys)}"
        )

    def _parse(self, data: bytes) -> str | None:
        try:
            keys = tomllib.loads(decode(data).text)
        except tomllib.TOMLDecodeError:
            return None
        current = keys.get("formatVersion", FORMAT) == FORMAT and keys.get("in_place_of", self.own) == self.own
        return str(keys["model"]) if current and keys.get("model") in self.all else None

    def _lower_efforts(self, name: str) -> list[str]:
        effort = model_table(self._site.study.models, name).effort
        lower = _EFFORTS[: _EFFORTS.index(effort)] if effort in _EFFORTS else ()
        return [f"{name.partition(EFFORT_MARK)[0]}{EFFORT_MARK}{each}" for each in lower if each in _TRIED_EFFORTS]

    def _usual_tokens(self, name: str) -> int:
        return usual_tokens(model_table(self._site.study.models, name)).output
