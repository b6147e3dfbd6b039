"""All that a proposer may know of the cases. Nothing here can reach a validation or held-out case."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from keepgain.cases.case import Case
from keepgain.measures.cases.layout import TIE, Layout, of_side
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState
from keepgain.wording import clip, plural, some

_FAILURES_SHOWN, _PASSES_SHOWN, _EXPERIMENTS_SHOWN = 16, 4, 5


@dataclass(frozen=True)
class GradedAnswer:
    text: str
    score: float
    feedback: str


@dataclass(frozen=True)
class Moved:
    fixed: list[Case]
    broke: list[Case]
    compared: int


class Development:
    def __init__(self, state: RunState, cases: Mapping[str, Case]) -> None:
        self.cases = {case: cases[case] for case in Layout.of(state).ids("development")}
        self.labels: list[str] = Layout.of(state).labels
        self.max_chars: int = Layout.of(state).max_chars
        self._state = state
        self._reads_hidden_files = bool(state.study.get("hidden") and state.study["measure"].get("command"))

    def answers(self, commit: str) -> dict[str, list[GradedAnswer]]:
        """By case: all of them for a best, and those that its race asked for otherwise."""
        samples = self._state.of_best.get(commit) or [
            sample
            for experiment in self._state.experiments
            if experiment.commit == commit
            for sample in of_side(experiment.samples, "candidate")
        ]
        return self._answers(samples)

    def moved(self, experiment: Experiment) -> Moved:
        """The development cases that an experiment fixed and broke, against its parent."""
        before, after = self.answers(experiment.parent), self.answers(experiment.commit or "")
        changes = {case: _score(after[case]) - _score(before[case]) for case in sorted(after) if case in before}
        return Moved(
            [self.cases[case] for case, change in changes.items() if change > TIE],
            [self.cases[case] for case, change in changes.items() if change < -TIE],
            len(changes),
        )

    def in_words(self) -> str:
        """The most useful part comes first, since a brief may clip it."""
        answers = self.answers(self._state.best)
        if not answers:
            return ""
        failing = [case for case in sorted(answers) if _score(answers[case]) < 1 - TIE]
        passing = sorted(answers.keys() - set(failing))
        # Each experiment is shown other cases, so that proposals do not all aim at the same few.
        rng = random.Random(len(self._state.experiments))
        rng.shuffle(failing)
        rng.shuffle(passing)
        mean = fmean(map(_score, answers.values()))
        summary = [
            f"The best scores {mean:.0%} on {plural(len(answers), 'development case')}, and fails {len(failing)}. "
            f"Keeps are judged on other cases, so a rule that generalises beats one for a single case. "
            f"The editable text may hold {self.max_chars:,} characters."
        ]
        if self.labels:
            summary.append(f"Labels: {some(self.labels, 100)}.")
        sections = [
            summary,
            _titled("Most frequent mistakes:", self._confusions(answers)),
            _titled("What earlier edits moved:", self._history()),
            _titled("Failing cases:", [self._line(case, answers[case]) for case in failing[:_FAILURES_SHOWN]]),
            _titled("Passing cases:", [self._line(case, answers[case]) for case in passing[:_PASSES_SHOWN]]),
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _answers(self, samples: Iterable[Sample]) -> dict[str, list[GradedAnswer]]:
        found: dict[str, list[GradedAnswer]] = {}
        for sample in samples:
            if sample.case in self.cases:
                text = sample.detail.get("transcript", sample.detail.get("answer", ""))
                answer = GradedAnswer(text, sample.value, sample.detail.get("feedback", ""))
                if self._reads_hidden_files:  # so its answer could quote them
                    answer = GradedAnswer(answer.text if answer.text in self.labels else "(withheld)", answer.score, "")
                found.setdefault(sample.case, []).append(answer)
        return found

    def _confusions(self, answers: Mapping[str, list[GradedAnswer]]) -> list[str]:
        worst = {case: min(given, key=lambda answer: answer.score) for case, given in sorted(answers.items())}
        mistakes = Counter(
            (self.cases[case].expected, answer.text)
            for case, answer in worst.items()
            if answer.score < 1 and answer.text in self.labels
        )
        return [f"{expected} taken for {got}: {times}" for (expected, got), times in mistakes.most_common(8)]

    def _history(self) -> list[str]:
        lines = []
        for experiment in [e for e in self._state.experiments if e.decision and e.rounds][-_EXPERIMENTS_SHOWN:]:
            moved = self.moved(experiment)
            parts = [
                f"{word} {len(cases)}" + (f" ({some([_quoted(case.input, 60) for case in cases], 3)})" if cases else "")
                for word, cases in (("fixed", moved.fixed), ("broke", moved.broke))
            ]
            lines.append(f"experiment {experiment.n} ({experiment.verdict}), of {moved.compared}: {', '.join(parts)}")
        return lines

    def _line(self, case_id: str, answers: list[GradedAnswer]) -> str:
        case, worst = self.cases[case_id], min(answers, key=lambda answer: answer.score)
        parts = [f"{'must-have ' if case.must_have else ''}input {_quoted(case.input, 400)}"]
        if case.expected:
            parts.append(f"expected {_quoted(case.expected, 200)}")
        if worst.score < 1:
            parts.append(f"got {_quoted(worst.text, 200)}")
        if worst.feedback:
            parts.append(" ".join(clip(worst.feedback, 300).split()))
        return "; ".join(parts)


def _score(answers: list[GradedAnswer]) -> float:
    return fmean(answer.score for answer in answers)


def _quoted(text: str, limit: int) -> str:
    return json.dumps(clip(text, limit), ensure_ascii=False)


def _titled(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"- {line}" for line in lines)] if lines else []
