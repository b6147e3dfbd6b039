"""The proposer of a study of cost. It tries cheaper models itself, and has the study's proposers tune and shorten."""

from collections.abc import Mapping
from dataclasses import replace

from keepgain.presets.cheaper import turns
from keepgain.presets.cheaper.preset import CheaperPreset
from keepgain.proposers.base import Exhausted, Proposal, Proposer, Task
from keepgain.proposers.cuts import Cuts
from keepgain.workspace.git import ABSENT


class CheaperSearch:
    def __init__(self, measure: CheaperPreset, proposers: Mapping[str, Proposer]) -> None:
        self._measure, self._choices, self._tuners = measure, measure.choices, dict(proposers)
        # Examples only ever add text.
        self._writers = {name: each for name, each in proposers.items() if not name.startswith("examples")}
        self._cuts = Cuts(measure)
        self.repairs = bool(self._writers) and all(each.repairs for each in self._writers.values())

    def describe(self) -> str:
        own = "; ".join(each.describe() for each in self._tuners.values())
        shortens = "shortens it" if self._writers else "cuts passages from it, with no model"
        return f"tries each cheaper model, tunes the prompt for one that falls short, and {shortens}. Edits: {own}"

    def propose(self, task: Task) -> Proposal:
        if task.repair:
            return self._first_of(self._writers, task)
        if proposal := self._switch(task) or self._tune(task, turns.tuning(task.state, self._choices)):
            return proposal
        try:
            return self._first_of(self._writers, task, last=self._cuts)
        except Exhausted:
            if proposal := self._tune(task, turns.next_to_tune(task.state, self._choices)):
                return proposal
            raise

    def _switch(self, task: Task) -> Proposal | None:
        state = task.state
        # Turns that overlap see the same state, so each leaves the first models to those that opened before it.
        ahead = sum(each.n < task.n and not each.commit for each in state.undecided.values())
        for name in turns.untried_models(state, self._choices)[ahead:]:
            (task.workdir / self._choices.path).write_text(self._choices.text(name), encoding="utf-8")
            return Proposal(f"Answer with {self._choices.describe(name)}", {"switch": name})
        return None

    def _tune(self, task: Task, tuning: turns.Tuning | None) -> Proposal | None:
        """Have the study's proposers edit the version to be tuned, as if it were the best."""
        if tuning is None:
            return None
        base = task.state.experiment(task.n).base
        self._move(task, base, tuning.commit)
        try:
            edit = self._first_of(self._tuners, replace(task, state=replace(task.state, best=tuning.commit)))
        except Exhausted:
            self._move(task, tuning.commit, base)
            return None
        hypothesis = f"With {self._choices.describe(tuning.model)}: {edit.hypothesis}"
        return Proposal(hypothesis, edit.data | {"tunes": tuning.model})

    def _first_of(self, proposers: Mapping[str, Proposer], task: Task, last: Proposer | None = None) -> Proposal:
        """The proposal of the first that has one. The one that has waited longest is asked first."""
        for name in _in_line(proposers, task):
            try:
                proposal = proposers[name].propose(task)
            except Exhausted:
                continue
            return replace(proposal, data=proposal.data | {"by": name})
        if last is None:
            raise Exhausted("none of the study's proposers has an edit left")
        return last.propose(task)

    def _move(self, task: Task, old: str, new: str) -> None:
        """Make the working folder, which holds one version, hold another."""
        repo = self._measure.site.repo
        for change in repo.changes(old, new):
            path = task.workdir / change.path
            if change.new_mode == ABSENT:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(repo.read(new, change.path))


def _in_line(proposers: Mapping[str, Proposer], task: Task) -> list[str]:
    last_turn = {each.data.get("by"): each.n for each in task.state.experiments if each.n < task.n}
    return sorted(proposers, key=lambda name: last_turn.get(name, 0))
