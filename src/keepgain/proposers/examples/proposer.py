"""Searches the development cases for worked examples, with no model.

A race can tell only large differences apart, so each candidate is one bold move, aimed by the best's mistakes: first
typical examples of every label, then examples like the cases that still fail, fewer for a label that is given too
often, and the good parts of dropped candidates.
"""

import random
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from keepgain.measures.cases.development import Development
from keepgain.measures.cases.measure import CaseMeasure
from keepgain.proposers.base import Exhausted, Proposal, Task
from keepgain.proposers.examples.block import ExampleBlock
from keepgain.proposers.examples.forms import Examples, examples_of
from keepgain.proposers.examples.pool import Pool, interleaved
from keepgain.proposers.text.draft import Draft
from keepgain.proposers.text.rivals import Rival, rivals, score_of
from keepgain.store.state import RunState
from keepgain.study.proposers import ExamplesProposer
from keepgain.wording import plural, some
from keepgain.workspace.site import Site

_PER_LABEL = 2
_WITHOUT_LABELS = 4
_PASSING = 0.4
"""The weight of a case that the best passes, where one that it fails has 1."""
_POOL = 1000
_RANDOM_MOVES = 60


@dataclass(frozen=True)
class _Move:
    hypothesis: str
    cases: list[str]


class ExampleSearch:
    repairs = False

    def __init__(self, site: Site, table: ExamplesProposer, measure: CaseMeasure) -> None:
        self.table, self._measure = table, measure

    def describe(self) -> str:
        most, name = self.table.max_examples, self._measure.main_file()
        texts = self._measure.texts
        if texts.has_prompts and not texts.built_here:
            name = some(list(texts.prompts.editable))
        return f"searches the development cases for up to {most} worked examples to add to {name}, with no model"

    def propose(self, task: Task) -> Proposal:
        state, measure = task.state, self._measure
        development = measure.development(state)
        draft = Draft(measure.texts, task.workdir, state.best)
        hosts = [each for each in examples_of(measure, development, state, draft) if each.texts]
        if not hosts:
            raise Exhausted("no development case has a right answer that is short enough to show")
        turn = sum("examples" in e.data for e in state.experiments if e.n < task.n) % len(hosts)
        for examples in hosts[turn:] + hosts[:turn]:
            if proposal := self._next_move(task, development, draft, examples):
                return proposal
        raise Exhausted("every set of examples that fits the prompt's caps has been tried")

    def _next_move(self, task: Task, development: Development, draft: Draft, examples: Examples) -> Proposal | None:
        state, name = task.state, examples.prompt
        instructions, closing = draft.split(name, draft.texts[name], holds_case=examples.holds_case)
        block = ExampleBlock(instructions, examples.texts, closing)
        earlier = [e for e in state.experiments if "examples" in e.data and e.data.get("prompt", name) == name]
        most = self.table.max_examples - block.others
        search = _Search(development, state, examples.texts, block.cases, most, {e.n for e in earlier})
        tried = {tuple(e.data["examples"]) for e in earlier if e.n != task.n} | {tuple(block.cases)}
        room = development.max_chars - sum(len(text) for other, text in draft.texts.items() if other != name)
        # Turns that overlap see the same state, so each leaves the first moves to those that opened before it.
        me = state.experiment(task.n).proposer
        ahead = sum(e.n < task.n and e.proposer == me and not e.commit for e in state.undecided.values())
        for move in search.moves(random.Random(f"{state.seed}:{state.best}")):
            cases = _fitted(move.cases, block, search.most, room)
            if tuple(cases) in tried or (not cases and not block.cases):
                continue
            tried.add(tuple(cases))
            if (ahead := ahead - 1) < 0:
                draft.write({name: block.prompt(cases)})
                data = {"examples": cases, "before": block.cases}
                if len(draft.texts) == 1:
                    return Proposal(move.hypothesis, data)
                return Proposal(f"{move.hypothesis}, in {name}", {**data, "prompt": name})
        return None


def _fitted(cases: Sequence[str], block: ExampleBlock, most: int, room: int) -> list[str]:
    """Within the caps. The first examples give way, since a model leans on the last."""
    kept = list(dict.fromkeys(cases))
    # A line may be saved with two characters at its end.
    while kept and (len(kept) > most or len(text := block.prompt(kept)) + text.count("\n") > room):
        kept.pop(0)
    return kept


class _Search:
    """The moves from the best's examples, the most promising first."""

    def __init__(
        self,
        development: Development,
        state: RunState,
        examples: Mapping[str, str],
        now: list[str],
        most: int,
        earlier: Container[int],
    ) -> None:
        """`earlier` are the experiments that changed the examples of this prompt."""
        self.now, self.most, self.cases, self.examples = now, max(most, 0), development.cases, examples
        self.labelled = bool(development.labels)
        answers = development.answers(state.best)
        self.failing = {case: 1 - score for case in sorted(answers) if (score := score_of(answers[case])) < 1}
        self.weights = {case: _PASSING + (1 - _PASSING) * self.failing.get(case, 0) for case in self.cases}
        self.missed = Counter(self.cases[case].expected for case in self.failing)
        self.surplus = Counter(min(answers[case], key=lambda answer: answer.score).text for case in self.failing)
        self.surplus.subtract(self.missed)
        self.labels = sorted({case.expected for case in self.cases.values()}, key=lambda x: (-self.missed[x], x))
        self.step = max(2, min(len(self.labels), self.most) // 2) if self.labelled else 2
        pooled = sorted(self.cases, key=lambda case: (case not in now, case))[:_POOL]
        self.pool = Pool([self.cases[case] for case in pooled], examples, by_label=self.labelled)
        self.rivals = [rival for rival in rivals(development, state) if rival.experiment.n in earlier]

    def moves(self, rng: random.Random) -> Iterator[_Move]:
        if not self.now:
            yield self._typical(_PER_LABEL)
        yield self._for_failures(self.now)
        yield from self._rebalanced()
        yield from self._combined()
        yield self._typical(2 * _PER_LABEL)
        yield from self._mended()
        if self.labelled and len(self.now) > 2:
            yield _Move("Put the examples of the most missed labels last", self._ordered(self.now))
        yield self._typical(1)
        for n in range(_RANDOM_MOVES):
            yield self._typical(_PER_LABEL + n % 2, rng) if n % 3 == 0 else self._swapped(rng)

    def _typical(self, each: int, rng: random.Random | None = None) -> _Move:
        other = "other " if rng else ""
        if not self.labelled:
            cases = self.pool.choose(min(each * _WITHOUT_LABELS // _PER_LABEL, self.most), self.weights, rng=rng)
            return _Move(f"Show {plural(len(cases), f'{other}typical example')}", cases[::-1])
        chosen = [self.pool.choose(each, self.weights, label=label, rng=rng) for label in self.labels]
        cases = [ranked[rank] for rank in range(each) for ranked in chosen if rank < len(ranked)][: self.most]
        labels = plural(len({self.cases[case].expected for case in cases}), "label")
        return _Move(f"Show {plural(len(cases), f'{other}typical example')} of {labels}", self._ordered(cases))

    def _for_failures(self, beside: list[str], rng: random.Random | None = None) -> _Move:
        added = self.pool.choose(self.step, self.failing, beside, without=self.now, rng=rng)[::-1]
        kind = "like the cases that fail" if added else "unlike those shown"
        added = added or self.pool.choose(self.step, self.weights, beside, without=self.now, rng=rng)[::-1]
        hypothesis = f"Add {plural(len(added), 'example')} {kind}{self._named(added)}"
        return _Move(hypothesis, self._trimmed(beside, self.most - len(added)) + added)

    def _rebalanced(self) -> Iterator[_Move]:
        """Fewer examples of the label that swallows others, and more of those that it swallows."""
        if self.labelled and self.now and (label := max(self.labels, key=self.surplus.__getitem__)):
            own = [case for case in self.now if self.cases[case].expected == label]
            if self.surplus[label] > 1 and own:
                move = self._for_failures([case for case in self.now if case not in own[len(own) // 2 :]])
                yield _Move(f"{move.hypothesis}, and show fewer of {label}", move.cases)

    def _combined(self) -> Iterator[_Move]:
        for one, other in combinations([rival for rival in self.rivals if rival.promising][:3], 2):
            numbers = sorted((one.experiment.n, other.experiment.n))
            cases = self._after(one, self._after(other, self.now))
            yield _Move("Combine the examples of experiments {} and {}".format(*numbers), cases)

    def _mended(self) -> Iterator[_Move]:
        for rival in [rival for rival in self.rivals if rival.experiment.verdict == "noise"][:2]:
            cases = self._after(rival, self.now)
            if added := self.pool.choose(self.step, {case.id: 1.0 for case in rival.broke}, cases):
                hypothesis = f"Take experiment {rival.experiment.n}'s examples, and add some like the cases it broke"
                yield _Move(hypothesis, self._trimmed(cases, self.most - len(added)) + added[::-1])

    def _swapped(self, rng: random.Random) -> _Move:
        gone = rng.sample(self.now, min(self.step, len(self.now)))
        move = self._for_failures([case for case in self.now if case not in gone], rng)
        return _Move(move.hypothesis + (f", in place of {len(gone)}" if gone else ""), move.cases)

    def _after(self, rival: Rival, cases: list[str]) -> list[str]:
        """`cases`, with what the rival added and without what it removed."""
        before, after = rival.experiment.data["before"], rival.experiment.data["examples"]
        added = [case for case in after if case not in before and case not in cases and case in self.examples]
        return self._trimmed([case for case in cases if case in after or case not in before] + added, self.most)

    def _trimmed(self, cases: list[str], most: int) -> list[str]:
        """At most so many. Labels with the most examples, and that are given too often, lose theirs first."""
        cases = list(cases)
        while len(cases) > max(most, 0):
            shown = Counter(self.cases[case].expected for case in cases)
            label = max(shown, key=lambda label: (shown[label], self.surplus[label]))
            cases.remove(next(case for case in cases if self.cases[case].expected == label))
        return cases

    def _ordered(self, cases: Sequence[str]) -> list[str]:
        return interleaved([self.cases[case] for case in cases], self.surplus) if self.labelled else list(cases)

    def _named(self, cases: Sequence[str]) -> str:
        return f" ({some(sorted({self.cases[case].expected for case in cases}), 3)})" if self.labelled and cases else ""
