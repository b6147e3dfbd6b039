"""The `search` proposer: tunes declared values, and leaves every other byte alone."""

import math
import threading
from dataclasses import dataclass
from pathlib import Path

from keepgain.encoding import verbatim
from keepgain.errors import InputError
from keepgain.proposers.base import Exhausted, Proposal, ProposerFailed, Task
from keepgain.proposers.search import first
from keepgain.proposers.search.axis import Axis
from keepgain.proposers.search.points import FAILED, Point, Trial, next_point
from keepgain.proposers.search.values import Spot, find, line_of
from keepgain.store.files import sha256
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.study.search import Choice, SearchProposer, Value
from keepgain.workspace.site import Site

_MAX_FILE_BYTES = 5_000_000
_VERSION = 2
"""Of the way in which points are chosen. The first release recorded none."""


@dataclass(frozen=True)
class _Setting:
    name: str
    file: str
    axis: Axis


class SearchSpace:
    repairs = False

    def __init__(self, site: Site, table: SearchProposer) -> None:
        self._site, self._table = site, table
        self._settings: list[_Setting] = []
        self._lock = threading.Lock()
        self._in_flight: dict[int, Point] = {}
        """Points handed out that the ledger may not show yet, so that overlapping turns differ."""

    def describe(self) -> str:
        settings = self._resolve(self._site.base)
        files = ", ".join(dict.fromkeys(setting.file for setting in settings))
        return f"search over {', '.join(setting.name for setting in settings)} in {files}"

    def propose(self, task: Task) -> Proposal:
        try:
            settings = self._resolve(task.workdir)
            here = tuple(_current(setting, _locate(task.workdir, setting)) for setting in settings)
            point = self._choose(task, [setting.axis for setting in settings], here)
            changes = [
                _rewrite(task.workdir, setting, new)
                for setting, old, new in zip(settings, here, point, strict=True)
                if new != old
            ]
        except InputError as error:
            raise ProposerFailed(str(error)) from None
        names = self._table.values
        data = {"values": dict(zip(names, point, strict=True)), "before": dict(zip(names, here, strict=True))}
        version = 1 if _began_with_optuna(task.state) else _VERSION
        return Proposal(", ".join(changes), data | {"search": version})

    def _choose(self, task: Task, axes: list[Axis], here: Point) -> Point:
        with self._lock:
            trials, tried, turns = _history(task.state, list(self._table.values))
            self._in_flight = {n: at for n, at in self._in_flight.items() if n != task.n and at not in tried}
            tried.update(self._in_flight.values())
            seed = sha256(f"search {task.state.seed} {task.n}")
            choose = first.next_point if _began_with_optuna(task.state) else next_point
            point = choose(axes, here, trials, tried, turns + len(self._in_flight), seed)
            if point is None:
                raise Exhausted("every combination of the declared values has been tried")
            self._in_flight[task.n] = point
            return point

    def _resolve(self, root: Path) -> list[_Setting]:
        if not self._settings:
            self._settings = [self._setting(root, name, value) for name, value in self._table.values.items()]
        return self._settings

    def _setting(self, root: Path, name: str, value: Value) -> _Setting:
        file = value.file or self._table.file or self._file_that_sets(root, name, value)
        file = Path(file).as_posix()
        if not self._site.scope.editable(file):
            raise InputError(f"The search would change {file}, which is not editable. Add it to `editable`.")
        spot = _locate(root, _Setting(name, file, Axis(value, False)))
        ends_whole = all(isinstance(end, int | None) for end in (value.min, value.max, value.step))
        setting = _Setting(name, file, Axis(value, ends_whole and not isinstance(spot.number(), float)))
        _current(setting, spot)
        return setting

    def _file_that_sets(self, root: Path, name: str, value: Value) -> str:
        editable = [file for file in self._site.files if self._site.scope.editable(file) and _is_plain(root / file)]
        files = [file for file in editable if find(verbatim((root / file).read_bytes()).text, name, value.regex)]
        if not files:
            raise InputError(f"No editable file sets `{name}` to a plain value. Correct the name, or give a `regex`.")
        if len(files) > 1:
            raise InputError(f"`{name}` is set in {', '.join(files[:5])}. Say which with `file`.")
        return files[0]


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size <= _MAX_FILE_BYTES


def _locate(root: Path, setting: _Setting) -> Spot:
    name, file = setting.name, setting.file
    if not _is_plain(root / file):
        raise InputError(f"The search needs {file} to be a plain file of at most 5 MB. Correct `file`.")
    text = verbatim((root / file).read_bytes()).text
    spots = find(text, name, setting.axis.declared.regex)
    if not spots:
        raise InputError(
            f"{file} does not set `{name}` to a plain value, as in `{name} = 10`. "
            "Correct the name, or give a `regex` whose first group is the value."
        )
    if len(spots) > 1:
        lines = "".join(f"\n  {line_of(text, spot)}" for spot in spots[:5])
        raise InputError(
            f"{file} sets `{name}` more than once:{lines}\n"
            f'Name its section, as in "section.{name}", or give a `regex` that matches only one.'
        )
    return spots[0]


def _current(setting: _Setting, spot: Spot) -> Choice:
    number, choices = spot.number(), setting.axis.declared.choices
    if choices is None:
        if number is None:
            raise InputError(
                f"`{setting.name}` is {spot.text[:40]!r} in {setting.file}, and a range needs a number. "
                "List its `choices` in place of the range."
            )
        return number
    for choice in choices:
        same = spot.flag() if isinstance(choice, bool) else spot.text if isinstance(choice, str) else number
        if same == choice or spot.spell(choice) == spot.text:
            return choice
    return spot.text


def _rewrite(root: Path, setting: _Setting, value: Choice) -> str:
    spot, path = _locate(root, setting), root / setting.file
    file = verbatim(path.read_bytes())
    spelled = spot.spell(value)
    path.write_bytes(file.encode(file.text[: spot.start] + spelled + file.text[spot.end :]))
    return f"{setting.name} {spot.text} -> {spelled}"


def _began_with_optuna(state: RunState) -> bool:
    earliest = next((each.data for each in list(state.experiments) if "before" in each.data), None)
    return earliest is not None and earliest.get("search", 1) < _VERSION


def _history(state: RunState, names: list[str]) -> tuple[list[Trial], set[Point], int]:
    """The decided points with their merits, every point that has been tried, and the number of turns taken.

    A merit is the sum of the gains on the way from the first best. Gains come from paired measurements, so a machine
    that drifts, or another proposer's keep, does not mislead the model as the raw scores would.
    """
    trials: list[Trial] = []
    tried: set[Point] = set()
    merits: dict[str | None, float] = {}
    turns, keys = 0, set(names)
    for experiment in list(state.experiments):
        merit, values = merits.get(experiment.parent, 0.0), experiment.data.get("values")
        if isinstance(values, dict) and values.keys() == keys:
            before, point = (tuple(map(side.__getitem__, names)) for side in (experiment.data["before"], values))
            if before not in tried:
                trials.append((before, merit))
            tried.update((before, point))
            turns += 1
            merit += _gain(state, experiment)
            if experiment.decision:
                trials.append((point, merit))
        merits[experiment.commit] = merit
    return trials, tried, turns


def _gain(state: RunState, experiment: Experiment) -> float:
    decision = experiment.decision
    if decision is None or decision.gain is None:
        return 0.0 if experiment.verdict == "keep" else FAILED
    if decision.verdict in ("crash", "invalid") or (decision.verdict == "discard" and decision.gain > 0):
        return FAILED
    if not state.terms.relative:
        return decision.gain
    sign = -1 if state.terms.direction == "lower" else 1
    ratio = 1 + sign * decision.gain
    return sign * math.log(ratio) if ratio > 0 else decision.gain
