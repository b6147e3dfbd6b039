"""The outcome of a command study, from the samples of its confirmation."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from keepgain.measures.command import doubts, others
from keepgain.measures.command.limits import confirmed_evidence, judge_confirmation, limits_of
from keepgain.measures.command.reader import is_wall_time
from keepgain.referee.builds import Builds
from keepgain.referee.confirm import Confirmation, confirm
from keepgain.referee.limits import Evidence, Limit
from keepgain.referee.looks import is_early_look, is_hopeless, read_looks, tail_at
from keepgain.referee.records import Calibration
from keepgain.store.details import OutcomeDetail, Score
from keepgain.store.records import Outcome, Sample
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable


class Conclusion:
    """`before` and `after` hold the baseline's and the best's half of each pair."""

    def __init__(
        self,
        table: CommandTable,
        terms: CommandTerms,
        calibration: Calibration,
        before: Sequence[Sample],
        after: Sequence[Sample],
    ) -> None:
        self._table, self._terms, self._calibration = table, terms, calibration
        self._before, self._after = before, after
        self._names = sorted(set.intersection(*(set(sample.metrics) for sample in (*before, *after))))
        """The numbers that every sample has."""
        self._standing = Builds(**terms.builds).standing
        one_each = all(len({sample.build for sample in side}) == 1 for side in (before, after))
        named = [max(old.repeat, new.repeat) for old, new in zip(before, after, strict=True)]
        self._builds = None if self._standing in ("none", "identical") and one_each else named
        """The builds of each pair, unless each version had only one."""
        self._looks = read_looks(terms.looks)
        self._tail = tail_at(self._looks, len(before))

    def is_settled(self) -> bool:
        """Whether an early look shows the gain, or that it is hopeless. A limit that looks passed needs every pair."""
        found = self._main_gain()
        if not found.confirmed:
            return is_hopeless(self._looks, len(self._before), found.gain, found.low)
        evidence = map(self._evidence, limits_of(self._table, self._terms))
        return not any(each.limit.is_passed(each.old, each.new) for each in evidence)

    def outcome(self) -> Outcome:
        before, after, found = self._before, self._after, self._main_gain()
        secondary = {name: [median(values) for values in self._sides(name)] for name in self._names}
        broken, unsure = self._limits(secondary)
        interval = "lies above" if found.confirmed else "lies below" if found.high < 0 else "includes"
        builds = f" from {len(set(self._builds))} builds" if self._builds else ""
        planned = f" of at most {self._looks[-1].size}" if is_early_look(self._looks, len(before)) else ""
        no_use = ", and more pairs were unlikely to show a gain" if planned and not found.confirmed else ""
        lost = others.losses(self._movements())
        notes = [*others.notes_on(lost), *unsure, *found.notes, *self._notes_on_builds()]
        flag = doubts.against_the_clock(self._terms, before, after)
        detail = OutcomeDetail(secondary=secondary)
        if caveat := others.caveat_on(lost):
            detail["caveat"] = caveat
        if len(self._terms.members) > 1:
            detail["members"] = {name: self._gain(name) for name in self._terms.members}
        return Outcome(
            "confirmed" if found.confirmed and not broken else "unconfirmed",
            broken or f"on {len(before)} fresh pairs{planned}{builds}, the 95% interval {interval} zero{no_use}",
            gain=found.gain,
            low=found.low,
            high=found.high,
            baseline=found.baseline,
            best=found.best,
            notes=[*notes, flag] if flag else notes,
            detail=detail,
        )

    def breach(self) -> str:
        """The limit that the best is shown to pass, in words. Empty if there is none."""
        return judge_confirmation(list(map(self._evidence, limits_of(self._table, self._terms))))[0]

    def _main_gain(self) -> Confirmation:
        old, new = ([sample.value for sample in side] for side in (self._before, self._after))
        return confirm(self._calibration, old, new, self._builds, self._tail)

    def _limits(self, secondary: dict[str, list[float]]) -> tuple[str, list[str]]:
        if self._terms.rule_version < 2:
            old, new = ({name: pair[side] for name, pair in secondary.items()} for side in (0, 1))
            return doubts.over_limit(self._table, old, new) or "", []
        return judge_confirmation([self._evidence(limit) for limit in limits_of(self._table, self._terms)])

    def _movements(self) -> list[others.Movement]:
        names = list(self._names)
        if not is_wall_time(self._table) and "seconds" not in names:
            names.append(others.WALL_TIME)
        movements = []
        for name in names:
            evidence = self._evidence(Limit(name, 1, "difference", 0.0))
            if evidence.new < evidence.old:
                evidence = replace(evidence, limit=replace(evidence.limit, sign=-1))
            better = others.direction_of(name, self._table, self._terms)
            movements.append(others.Movement(evidence, better, self._terms.units.get(name, "")))
        return movements

    def _evidence(self, limit: Limit) -> Evidence:
        # The baseline's samples say nothing of the noise of another command.
        earlier = [] if self._table.confirm_command else [Sample(**sample) for sample in self._terms.samples]
        repeats = [value for sample in earlier if (value := _number(sample, limit.name)) is not None]
        return confirmed_evidence(limit, list(zip(*self._sides(limit.name), strict=True)), self._builds, repeats)

    def _gain(self, member: str) -> Score:
        old, new = self._sides(member)
        found = confirm(replace(self._calibration, relative=True, score=old[0]), old, new, self._builds, self._tail)
        return Score(score=found.gain, low=found.low, high=found.high)

    def _sides(self, name: str) -> tuple[list[float], list[float]]:
        old, new = ([_number(sample, name) or 0.0 for sample in side] for side in (self._before, self._after))
        return old, new

    def _notes_on_builds(self) -> list[str]:
        if self._standing == "varying":
            return ["The build varies, so the result is that of a typical build. Your next one may do better or worse."]
        if self._standing == "identical" and self._builds:
            return ["The best's build differs from itself, though the baseline's did not."]
        return []


def _number(sample: Sample, name: str) -> float | None:
    return sample.seconds if name == others.WALL_TIME else sample.metrics.get(name)
