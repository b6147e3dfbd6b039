"""A target that has each version answered by that version's own model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from keepgain.cases.case import Case
from keepgain.measures.base import Survey
from keepgain.measures.cases.parts import Attempt, Context, Question, Target
from keepgain.measures.cost import Cost
from keepgain.presets.cheaper.choice import Choices


class ChosenTarget(Target):
    def __init__(self, context: Context, choices: Choices, target_with: Callable[[str], Target]) -> None:
        super().__init__(context)
        self._choices, self._target_with = choices, cache(target_with)
        self.concurrency = self.of_baseline.concurrency

    @property
    def of_baseline(self) -> Target:
        return self._target_with(self._choices.of(self.context.state.baseline))

    def describe(self) -> str:
        return self.of_baseline.describe()

    def overrun(self) -> float:
        return self.of_baseline.overrun()

    def survey(self, shown: Case, room: int) -> Survey:
        return self.of_baseline.survey(shown, room)

    def cost(self, case: Case, room: int) -> Cost:
        """As for the baseline, and at worst as for whichever model could cost the most."""
        worst = [self._target_with(name).cost(case, room).worst for name in self._choices.all]
        most = None if None in worst else max(each or 0.0 for each in worst)
        return replace(self.of_baseline.cost(case, room), worst=most)

    def answer(self, questions: Sequence[Question]) -> list[Attempt]:
        by_model: dict[str, list[Question]] = {}
        for question in questions:
            by_model.setdefault(self._choices.of(question.draw.commit), []).append(question)
        attempts = {}
        for name, own in by_model.items():
            for attempt in self._target_with(name).answer(own):
                attempts[attempt.question.draw] = replace(attempt, detail=attempt.detail | {"model": name})
        return [attempts[question.draw] for question in questions]
