"""All that a proposer may know of the cases. Nothing here can reach a validation or held-out case."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from keepgain.cases.case import Case
from keepgain.measures.cases.fitting import FEWEST_FAILURES, Parts, fitted_cases
from keepgain.measures.cases.layout import TIE, Layout, of_cases, of_side
from keepgain.models.base import transcript
from keepgain.store.files import Json
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState
from keepgain.study.brief import Brief
from keepgain.wording import clip, plural, some

_PASSES_SHOWN, _EXPERIMENTS_SHOWN = 4, 5
_BROKEN_CHARS = 1_000
_BRIEFS_SHARE, _PASSES_SHARE = 0.78, 0.2
WITHHELD = "(withheld)"


@dataclass(frozen=True)
class GradedAnswer:
    text: str
    score: float
    feedback: str
    reply: str = ""
    """As the target gave it. `text` is what the grader took for the answer."""
    trace: str = ""
    steps: Sequence[Json] = ()
    """A program's calls to its model, each with the messages that were `sent` and the `reply`."""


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
        return self._answers(self._samples(commit))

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
        summary = [
            f"The best scores {self._total(answers)} on {plural(len(answers), 'development case')}, and fails "
            f"{len(failing)}. Gains are confirmed on other cases, so a rule that generalises beats one for one case. "
            f"The editable text may hold {self.max_chars:,} characters."
        ]
        if self.labels:
            summary.append(f"Labels: {some(self.labels, 100)}.")
        sections = [
            summary,
            _titled("Most frequent mistakes:", self._confusions(answers)),
            _titled("What earlier edits moved:", self._history()),
        ]
        limit = self._state.study.get("brief", {}).get("max_chars") or Brief().max_chars
        room = int(limit * _BRIEFS_SHARE) - sum(len(line) + 1 for lines in sections for line in lines)
        passes = [self._parts(case, answers[case]) for case in passing[: _PASSES_SHOWN if failing else None]]
        passed = fitted_cases(passes, int(room * _PASSES_SHARE) if failing else room, 1, _line)
        failures = [self._parts(case, answers[case]) for case in failing]
        failed = fitted_cases(failures, room - sum(map(len, passed)), FEWEST_FAILURES, _line)
        sections += [_titled("Failing cases:", failed), _titled("Passing cases:", passed)]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _total(self, answers: Mapping[str, list[GradedAnswer]]) -> str:
        layout = Layout.of(self._state)
        if not layout.scoring:
            return f"{fmean(map(_score, answers.values())):.0%}"
        return f"{layout.score(of_cases(self._samples(self._state.best), answers)):.0%} in {layout.scoring}"

    def _samples(self, commit: str) -> list[Sample]:
        return self._state.of_best.get(commit) or [
            sample
            for experiment in self._state.experiments
            if experiment.commit == commit
            for sample in of_side(experiment.samples, "candidate")
        ]

    def _answers(self, samples: Iterable[Sample]) -> dict[str, list[GradedAnswer]]:
        found: dict[str, list[GradedAnswer]] = {}
        for sample in samples:
            if sample.case in self.cases:
                text = sample.detail.get("transcript", sample.detail.get("answer", ""))
                detail: Mapping[str, Any] = sample.detail
                more = detail.get("reply", text), detail.get("trace", ""), detail.get("steps", ())
                answer = GradedAnswer(text, sample.value, detail.get("feedback", ""), *more)
                if self._reads_hidden_files:  # so its answer could quote them
                    text = text if text in self.labels else WITHHELD
                    answer = GradedAnswer(text, answer.score, "", text)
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
        lines, measured = [], [e for e in self._state.experiments if e.decision and e.rounds]
        for experiment in measured[-_EXPERIMENTS_SHOWN:]:
            moved = self.moved(experiment)
            parts = [
                f"{word} {len(cases)}"
                + (f" ({some([_quoted(clip(case.wording, 60)) for case in cases], 3)})" if cases else "")
                for word, cases in (("fixed", moved.fixed), ("broke", moved.broke))
            ]
            lines.append(f"experiment {experiment.n} ({experiment.verdict}), of {moved.compared}: {', '.join(parts)}")
            if experiment is measured[-1] and experiment.verdict != "keep":
                lines += self._what_went_wrong(experiment, moved.broke)
        return lines

    def _what_went_wrong(self, experiment: Experiment, broke: Sequence[Case]) -> list[str]:
        """A dropped edit's own answers, which its score does not tell: it may give one label to every case."""
        answers, lines = self.answers(experiment.commit or ""), []
        if given := Counter(each.text for own in answers.values() for each in own if each.text in self.labels):
            counts = [f"{label} {times}" for label, times in given.most_common()]
            lines.append(f"the labels that experiment {experiment.n} gave: {some(counts, 8)}")
        shown = fitted_cases([self._parts(case.id, answers[case.id]) for case in broke[:1]], _BROKEN_CHARS, 1, _line)
        return lines + [f"a case that experiment {experiment.n} broke: {line}" for line in shown]

    def _parts(self, case_id: str, answers: list[GradedAnswer]) -> dict[str, str]:
        """What is shown of a case, by the word that introduces it."""
        case, worst = self.cases[case_id], min(answers, key=lambda answer: answer.score)
        parts = {f"{'must-have ' if case.must_have else ''}input": input_text(case), "expected": case.expected}
        if worst.score < 1 or not (self.labels or worst.reply.strip() == case.expected):
            parts["got"] = worst.reply or "(nothing)"
        if worst.score < 1:
            parts["read as"] = worst.text if worst.text != worst.reply else ""
            parts["trace"] = worst.trace
        parts[""] = " ".join(worst.feedback.split())
        return {word: text for word, text in parts.items() if text}


def input_text(case: Case) -> str:
    """A case's input for a reader: a conversation as its transcript."""
    if not case.turns:
        return case.input
    columns = [f"{name}: {value}" for name, value in case.columns.items() if value]
    return "\n\n".join([*columns, transcript(case.turns)])


def _line(parts: Parts) -> str:
    return "; ".join(f"{word} {_quoted(text)}" if word else text for word, text in parts.items())


def _score(answers: list[GradedAnswer]) -> float:
    return fmean(answer.score for answer in answers)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _titled(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"- {line}" for line in lines)] if lines else []
