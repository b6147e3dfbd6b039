"""What every measure on cases shares. A subclass says where the cases come from and how one is answered."""

import os
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from keepgain.cases.case import Case, CaseSet, some
from keepgain.cases.exposure import RECORD
from keepgain.cases.splits import divide
from keepgain.errors import InputError
from keepgain.guards.base import Guard
from keepgain.guards.leak import leak_guard
from keepgain.guards.size import editable_texts, shrinkage, size_cap
from keepgain.measures.base import Measure, Survey
from keepgain.measures.cases import outcome, plan, race, sealing
from keepgain.measures.cases.development import Development
from keepgain.measures.cases.layout import TIE, Layout, scores
from keepgain.measures.cases.plan import Terms
from keepgain.measures.unscored import unscored_text
from keepgain.store.files import Json, canonical, sha256
from keepgain.store.records import Decision, Draw, Experiment, Outcome
from keepgain.store.state import RunState
from keepgain.workspace.git import GitError
from keepgain.workspace.site import Site

_FEW = 0.05
"""The share of its cases that a version may leave unanswered, and still be called perfect."""


class PairedMeasure(Measure):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._texts: dict[str, dict[str, str]] = {}

    @abstractmethod
    def source(self) -> Path:
        """The case file. The exposure record lies beside it."""

    @abstractmethod
    def load(self) -> CaseSet: ...

    @abstractmethod
    def terms(self, baseline: str) -> Terms: ...

    @cached_property
    def loaded(self) -> CaseSet:
        return self.load()

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for case in self.loaded.cases}

    @property
    def record(self) -> Path:
        return self.source().resolve().parent / RECORD  # studies that link to one file share its record

    def texts(self, commit: str) -> dict[str, str]:
        """A version's editable files, by path."""
        if commit not in self._texts:
            self._texts[commit] = editable_texts(self.site.repo, self.site.scope, commit)
        return self._texts[commit]

    def chars(self, commit: str) -> int:
        return sum(map(len, self.texts(commit).values()))

    def development(self, state: RunState) -> Development:
        return Development(state, self.cases)

    def private_files(self) -> list[str]:
        sources = dict.fromkeys(self.site.relative(path) for path in (self.source(), self.source().resolve()))
        return [*sources, *self.own_files()]

    def own_files(self) -> list[str]:
        return [self.site.relative(self.record)]

    def survey(self, baseline: str, origin: str) -> Survey:
        cases, terms, budget = self.loaded, self.terms(baseline), self.site.study.budget
        if (size := self.chars(origin)) > terms.max_chars:
            raise InputError(f"The editable text has {size:,} characters, over `max_chars`. Raise that, or remove it.")
        if not os.access(self.record.parent, os.W_OK):
            raise InputError(f"{self.record.parent} is read-only, and must take {RECORD}. Copy the cases elsewhere.")
        seen = "\n".join(text for commit in (baseline, origin) for text in self.texts(commit).values())
        history = sealing.history(self.record, self.site.folder)
        splits = divide(cases.cases, cases.labels, history, plan.wishes(terms, budget, cases), seen)
        plan.require_enough(splits, terms.wishes.heldout)
        return plan.survey(splits, cases, terms, budget)

    def binding(self, state: RunState) -> Json:
        """The run's own cases, so that the file may be saved again, reordered or added to."""
        rows = [(case.id, case.input, case.expected) for case in self._of_run(state)]
        return {"casesSha256": sha256(canonical(rows))}

    def begin(self, state: RunState) -> None:
        sealing.seal(self.record, state, {case.id: case for case in self._of_run(state)})

    def end(self, state: RunState) -> None:
        # A run whose machine was lost may have drawn its held-out cases without its ledger showing it.
        if not state.plan and state.stop != "lost":
            sealing.release(self.record, state)
        else:
            sealing.restore(self.record)

    def guards(self, state: RunState) -> list[Guard]:
        layout = Layout.of(state)
        unseen = [self.cases[case] for case in layout.ids("validation", "heldout")]
        seen = [self.cases[case] for case in layout.ids("development")]
        return [size_cap(self.site.scope, state.setup["max_chars"]), leak_guard(unseen, seen)]

    def of_best(self, state: RunState) -> list[Draw]:
        # All in one job, which is asked for once: an answer that was written off must not be asked for again.
        layout = Layout.of(state)
        return [] if state.best in state.of_best else layout.draws("best", state.best, layout.searched)

    def finished(self, state: RunState) -> tuple[str, str] | None:
        layout = Layout.of(state)
        found = scores(state.of_best.get(state.best, []), layout.deciding)
        if found and min(found.values()) >= 1 - TIE:
            who = "baseline" if state.best == state.baseline else "best"
            unusable = [each for each in state.unscored if each.commit == state.best and not each.blameless]
            if len({each.case for each in unusable} & set(layout.deciding)) > _FEW * len(layout.deciding):
                asked = len(layout.searched) * layout.repeats
                said = unscored_text(unusable, asked).rstrip(".")
                return "ungraded", f"the {who} passes the {len(found)} {layout.gate} cases that it answered, but {said}"
            return "perfect", f"the {who} passes all {len(found)} {layout.gate} cases, so no candidate can do better"
        return None

    def feedback(self, state: RunState) -> str:
        return self.development(state).in_words()

    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        step = race.referee(state, experiment)
        if isinstance(step, Decision) and experiment.commit:
            flag = self._shrinkage(experiment.parent, experiment.commit)
            return replace(step, reason=f"{step.reason}; flagged: it {flag}") if flag else step
        return step

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        return outcome.confirmation(state)

    def conclude(self, state: RunState) -> Outcome:
        try:
            cases = self.cases
        except InputError:  # `verify` needs no case file: it supplies only the text of the cases that moved
            cases = {}
        result = outcome.conclude(state, cases)
        if flag := self._shrinkage(state.baseline, state.best):
            result.notes.append(f"The best {flag}. Check that no rule which the cases miss went with it.")
        return result

    def _shrinkage(self, old: str, new: str) -> str | None:
        try:
            return shrinkage(self.chars(old), self.chars(new))
        except GitError:  # a clone may lack the commits
            return None

    def _of_run(self, state: RunState) -> list[Case]:
        ids = sorted(Layout.of(state).cases)
        if gone := [case for case in ids if case not in self.cases]:
            raise InputError(
                f"{self.source()} has changed since the run began: the cases {some(gone)} were edited or removed. "
                "Put them back to go on."
            )
        return [self.cases[case] for case in ids]
