"""Compares versions by a command: in pairs that share a seed and run back to back, in random order."""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from keepgain.compare.aside import SIDES, begin, site_with, take
from keepgain.compare.options import Options
from keepgain.compare.paying import Quote, paying
from keepgain.compare.result import Part, Result, Scored
from keepgain.compare.versions import Version
from keepgain.compare.vetting import vet
from keepgain.engine.experiment import measure_best
from keepgain.engine.retries import Retries
from keepgain.engine.session import Session
from keepgain.errors import InputError
from keepgain.measures.base import Bench
from keepgain.measures.cases.layout import of_side
from keepgain.measures.command.baseline import seed_for
from keepgain.measures.command.conclusion import Conclusion
from keepgain.measures.command.measure import CommandMeasure
from keepgain.measures.cost import Cost
from keepgain.referee.builds import Builds
from keepgain.referee.cases import Interval
from keepgain.referee.confirm import confirm
from keepgain.referee.records import Calibration
from keepgain.store.files import Json
from keepgain.store.records import Draw, Sample
from keepgain.store.terms import CommandTerms
from keepgain.study.place import Place
from keepgain.wording import plural, rough_duration

_SECONDS = 20.0
"""A cheap command is measured for about this long, within the next two bounds."""
_FEWEST, _MOST = 10, 100
_DEAR = 4
_AGREEING = 6
"""After this many rounds in which neither version's number has moved, the metric is exact."""
_SLOWER, _LEAST_TIMEOUT = 20, 60.0
"""Unless the study has a `timeout`, B may take this many times as long as A: slow is a result, and no crash."""


class CommandComparison:
    def __init__(self, session: Session, place: Place, versions: Sequence[Version], options: Options) -> None:
        assert isinstance(session.measure, CommandMeasure)
        self._session, self._place, self._versions, self._options = session, place, versions, options
        self._site, self._table = session.site, session.measure.table

    def result(self) -> Result:
        session, table, sides = self._session, self._table, len(self._versions)
        if self._options.count == 1:
            raise InputError("One measurement shows no noise, and so no interval. Give -n 2 or more.")
        setup = self._survey()
        runs = 1 + sides * (self._options.count or _DEAR)
        cost = Cost(table.usd, table.usd, 1, 1).times(runs) if table.usd else Cost()
        subject = {
            "commits": [version.commit for version in self._versions],
            "runs": runs,
            "study": self._site.study.model_dump(mode="json", include={"measure", "env"}),
        }
        with paying(session, self._place, self._options, Quote("Measuring this", cost, subject)) as purchase:
            begin(session, self._versions, setup, purchase.run, purchase.seed)
            measure_best(session)  # a paid command is first run now
            self._adapt_terms()
            objection, notes = session.on_bench(self._measure)
        result = self._compared() if sides == 2 else self._evaluated()
        return replace(result, objection=objection or result.objection, notes=[*notes, *result.notes])

    def _survey(self) -> Json:
        """Build A and run it, as a run would its baseline. Its checks may fail: B may be what mends them."""
        study, first = self._site.study, self._versions[0].commit
        budget = study.budget.model_copy(update={"usd": study.budget.usd or 0.0})  # `paying` supplies the cap
        site = site_with(self._site, study.model_copy(update={"checks": [], "budget": budget}))
        return CommandMeasure(site).survey(first, first).setup

    @property
    def _terms(self) -> CommandTerms:
        return self._session.state.read(CommandTerms)

    @property
    def _calibration(self) -> Calibration:
        return Calibration(**self._terms.calibration or {})

    def _adapt_terms(self) -> None:
        """The terms are a run's. A comparison looks at its pairs once, and lets B be slow."""
        timeout = self._table.timeout or max(_LEAST_TIMEOUT, _SLOWER * self._terms.seconds)
        self._session.ledger.append("setup", setup=self._session.state.setup | {"timeout": timeout, "looks": []})
        self._session.executor.refresh()
        self._site.receipts.hold_back(0, 0.0)

    def _measure(self, bench: Bench) -> tuple[str, list[str]]:
        session, options = self._session, self._options
        retries = Retries(session, bench, "confirm", session.state.baseline)
        vetted = vet(session, bench, retries, self._versions)
        seconds = len(self._versions) * (self._terms.seconds + Builds(**self._terms.builds).seconds_per_measurement)
        is_cheap = self._calibration.cheap and not self._table.usd
        count = options.count or (min(max(int(_SECONDS / seconds), _FEWEST), _MOST) if is_cheap else _DEAR)
        if count * seconds > 2 * _SECONDS:
            options.tell(f"Measuring {count} times takes about {rough_duration(count * seconds)}. -n changes that.")
        for index in range(count):
            options.progress(index, count)
            take(session, retries, self._draws(index, count))
            if index + 1 == _AGREEING and not options.count and self._is_exact():
                break
        if len(self._versions) == 2:
            retries.require_reliable(self._versions[1].commit)
        return vetted

    def _draws(self, index: int, count: int) -> list[Draw]:
        """One round. Where builds differ from themselves, the rounds are shared among several builds of each."""
        seed, builds = self._session.state.seed, Builds(**self._terms.builds)
        build = 1 + index * builds.to_confirm(count) // count if builds.to_confirm(count) else 0
        draws = []
        for side, version in zip(SIDES, self._versions, strict=False):
            is_settled = side == SIDES[0] and builds.standing == "identical"
            draws.append(Draw(side, version.commit, seed_for(seed, index), repeat=0 if is_settled else build))
        return random.Random(seed_for(seed, index, "order")).sample(draws, len(draws))

    def _samples(self) -> list[list[Sample]]:
        """Each version's, in the order of the rounds."""
        taken = [sample for samples in self._session.state.confirmation for sample in samples]
        return [of_side(taken, side) for side in SIDES[: len(self._versions)]]

    def _is_exact(self) -> bool:
        return all(len({sample.value for sample in samples}) == 1 for samples in self._samples())

    def _scored(self) -> list[Scored]:
        """Each version's own level and its interval, worked out as its gain over zero."""
        absolute, scored = replace(self._calibration, relative=False, direction="higher"), []
        varies = Builds(**self._terms.builds).standing not in ("none", "identical")
        for version, samples in zip(self._versions, self._samples(), strict=True):
            values, builds = [one.value for one in samples], [one.repeat for one in samples]
            found = confirm(absolute, [0.0] * len(values), values, builds if varies else None)
            level = Interval(values[0], values[0], values[0]) if len(set(values)) == 1 else None
            scored.append(Scored(version, level or Interval(found.gain, found.low, found.high), values))
        return scored

    def _parts(self) -> list[Part]:
        members = list(self._terms.members) if len(self._terms.members) > 1 else []
        parts = []
        for name in dict.fromkeys([*members, *self._table.secondary]):
            values = [median(sample.metrics[name] for sample in samples) for samples in self._samples()]
            parts.append(Part(name, self._terms.units.get(name, ""), values))
        return parts

    def _evaluated(self) -> Result:
        return Result(self._session.state, self._scored(), len(self._samples()[0]), "run", parts=self._parts())

    def _compared(self) -> Result:
        before, after = self._samples()
        conclusion = Conclusion(self._table, self._terms, self._calibration, before, after)
        outcome = conclusion.outcome()
        assert outcome.gain is not None and outcome.low is not None and outcome.high is not None
        members = outcome.detail.get("members", {})
        gains = {name: Interval(each["score"], each["low"], each["high"]) for name, each in members.items()}
        notes = [note for note in outcome.notes if "$KEEPGAIN_SEED" not in note]
        if self._is_exact():
            notes.append(f"Each version gave one and the same number in {plural(len(before), 'run')}.")
        return Result(
            self._session.state,
            self._scored(),
            len(before),
            "pair",
            Interval(outcome.gain, outcome.low, outcome.high),
            objection=conclusion.breach(),
            parts=[replace(part, gain=gains.get(part.name)) for part in self._parts()],
            notes=notes,
        )
