"""Lists of cases for the page. Each case opens to its whole input, and each version's answer with its grading."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from keepgain.measures.cases.layout import TIE, of_side
from keepgain.report.by_case import Answers, CaseGrid, answers_of, held_out, split_name
from keepgain.report.marks import Marked, marked_if_alike
from keepgain.report.sources import Sources
from keepgain.report.text import one_line
from keepgain.store.details import CheckDetail, MovedCase
from keepgain.store.records import Sample
from keepgain.store.state import RunState
from keepgain.wording import abridge, number, plural

_KINDS = ("broken", "worse", "fixed", "better", "fails")
_MOST_CASES, _ROOM = 300, 1_500_000
"""Of one list. Past either, cases are named by their ids alone, so that those which are shown stay whole."""
_LONGEST_TEXT, _LONGEST_BRIEF = 100_000, 60
_END = 70
_AT_FIRST = 8
"""So many cases of a list are in view, and the rest a click away."""
_CUT = " […] "


@dataclass(frozen=True)
class Said:
    """One version's answer to a case."""

    title: str
    score: str
    label: str
    """The answer as the grader read it, if that is short and wholly right or wrong."""
    text: Marked
    feedback: str
    checks: Mapping[str, CheckDetail]
    trace: str


@dataclass(frozen=True)
class ShownCase:
    id: str
    kind: str
    split: str
    must_have: bool
    breaks_must_have: bool
    input: str
    expected: str
    said: list[Said]

    @property
    def excerpt(self) -> str:
        """Both ends, since long inputs often begin alike."""
        if len(self.input) <= 2 * _END + 20:
            return one_line(self.input)
        head, tail = one_line(self.input[:_END]), one_line(self.input[-_END:])
        return f"{head.rpartition(' ')[0] or head} … {tail.partition(' ')[2] or tail}"

    @property
    def brief(self) -> str:
        """The answers in a few words, or else their scores where the kind does not tell them."""
        said = self.said[-1:] if self.kind == "fails" else self.said
        if all(each.label for each in said):
            return " → ".join(each.label for each in said)
        is_partial = any(each.score not in ("0", "1") for each in said)
        return f"score {' → '.join(each.score for each in said)}" if is_partial else ""

    @property
    def size(self) -> int:
        answers = (len(text) for said in self.said for _, text in said.text)
        return len(self.input) + sum(answers) + sum(len(said.feedback) + len(said.trace) for said in self.said)


@dataclass(frozen=True)
class CaseList:
    title: str
    cases: list[ShownCase]
    more: list[ShownCase]
    others: list[str]
    """The ids of those that found no room."""
    withheld: int
    """How many more a sealed page may not show."""


@dataclass(frozen=True)
class _Change:
    """A case's mean score and typical sample under each version. `old` is None where only one was asked."""

    case: str
    old: tuple[float, Sample] | None
    new: tuple[float, Sample]

    @property
    def gain(self) -> float:
        return self.new[0] - self.old[0] if self.old else 0.0

    @property
    def breaks_must_have(self) -> bool:
        """Whether a must-have check passed before and fails now, as it can while the score rises."""
        before = self.old[1].detail.get("checks", {}) if self.old else {}
        lost = (name for name, check in self.new[1].detail.get("checks", {}).items() if not check["result"])
        return any(name in before and before[name]["must_have"] and before[name]["result"] for name in lost)

    @property
    def kind(self) -> str:
        """Only a case that now passes in full is fixed, and only one that passed in full is broken."""
        if self.old is None or abs(self.gain) <= TIE:
            return "fails"
        if self.gain > 0:
            return "fixed" if self.new[0] >= 1 - TIE else "better"
        return "broken" if self.old[0] >= 1 - TIE else "worse"


class CaseLists:
    def __init__(self, state: RunState, sources: Sources, grid: CaseGrid) -> None:
        self._state, self._sources, self._grid = state, sources, grid
        self._detail = state.outcome.detail if state.outcome else {}
        self._recorded = {case["id"]: case for case in self._detail.get("moved") or []}
        samples = held_out(state)
        self._old, self._new = answers_of(of_side(samples, "best")), answers_of(of_side(samples, "candidate"))

    def moved(self) -> CaseList | None:
        """The held-out cases whose score changed."""
        changes = [self._as_recorded(case) for case in self._recorded.values()]
        if "moved" not in self._detail:
            changes = _changes(self._old, self._new)
        title = f"On the {split_name(self._detail)} cases: {_counted(changes)}"
        return self._listed(title, _worst_and_best_first(changes), ("Baseline", "Best"))

    def moved_by(self, n: int, most: int, room: int) -> CaseList | None:
        """The cases whose score an experiment changed."""
        changes = _changes(*self._grid.pair(n))
        title = f"Cases that moved: {_counted(changes)}"
        found = self._listed(title, _worst_and_best_first(changes), ("Best before it", "Candidate"), most, room)
        return found and replace(found, others=found.others[: 10 * most])

    def failing(self) -> list[CaseList]:
        """The cases that the best does not pass in full: the held-out ones, and then those of the search."""
        state = self._state
        who = "baseline" if state.best == state.baseline else "best"
        first = {} if state.best == state.origin else self._grid.answers(state.origin)
        searched = {case: answer for case, answer in self._grid.answers(state.best).items() if case not in self._new}
        lists = []
        for old, new, noun in ((self._old, self._new, "held-out case"), (first, searched, "case")):
            failing = [_Change(case, old.get(case), answer) for case, answer in new.items() if answer[0] < 1 - TIE]
            failing.sort(key=lambda each: (not self._is_must_have(each.case), each.new[0], each.case))
            title = f"The {who} fails {len(failing):,} of {plural(len(new), noun)}"
            title += " that it answered in the search" if new is searched else ""
            lists.append(self._listed(title, failing, ("Baseline", who.capitalize()), kind="fails"))
        return [each for each in lists if each]

    def _as_recorded(self, case: MovedCase) -> _Change:
        """The outcome's own account of a case, which may count an unusable answer that left no sample."""

        def side(answers: Answers, score: float, text: str) -> tuple[float, Sample]:
            stand_in = Sample("", "", score, detail={"answer": text, "expected": case.get("expected", "")})
            return score, answers[case["id"]][1] if case["id"] in answers else stand_in

        old = side(self._old, case["baseline"], case.get("before", ""))
        return _Change(case["id"], old, side(self._new, case["best"], case.get("after", "")))

    def _listed(
        self,
        title: str,
        changes: Sequence[_Change],
        titles: tuple[str, str],
        most: int = _MOST_CASES,
        room: int = _ROOM,
        kind: str = "",
    ) -> CaseList | None:
        if not changes:
            return None
        allowed = [change for change in changes if self._sources.shows(change.case)]
        shown = []
        for change in allowed[:most]:
            shown.append(self._shown(change, titles, kind or change.kind))
            if (room := room - shown[-1].size) <= 0:
                break
        others = [change.case for change in allowed[len(shown) :]]
        first, more = (
            sorted(part, key=lambda case: _KINDS.index(case.kind)) for part in (shown[:_AT_FIRST], shown[_AT_FIRST:])
        )
        return CaseList(title, first, more, others, len(changes) - len(allowed))

    def _shown(self, change: _Change, titles: tuple[str, str], kind: str) -> ShownCase:
        case, entry = change.case, self._sources.layout.cases.get(change.case)
        sides = [(title, *side) for title, side in zip(titles, (change.old, change.new), strict=True) if side]
        texts = [self._whole_answer(sample) for _, _, sample in sides]
        marks = marked_if_alike(*texts) if len(texts) == 2 else [[(False, texts[0])]]
        recorded = self._recorded[case].get("input") if case in self._recorded else entry and entry.input
        return ShownCase(
            id=case,
            kind=kind,
            split=entry.split.replace("heldout", "held-out") if entry else "",
            must_have=self._is_must_have(case),
            breaks_must_have=change.breaks_must_have,
            input=abridge(self._sources.input(case) or recorded or "", _LONGEST_TEXT, head=0.5),
            expected=change.new[1].detail.get("expected", ""),
            said=[_said(*side, text) for side, text in zip(sides, marks, strict=True)],
        )

    def _whole_answer(self, sample: Sample) -> str:
        """The ledger shortens an answer, or holds only the part that the grader read. The receipt has all of it."""
        detail = sample.detail
        if "transcript" in detail:
            return self._transcript(sample)
        whole = self._sources.reply(sample) or detail.get("reply") or detail.get("answer", "")
        return abridge(whole, _LONGEST_TEXT, head=0.5)

    def _transcript(self, sample: Sample) -> str:
        """What a skill's model or agent did, or what its code test printed."""
        detail = sample.detail
        if _CUT in detail["transcript"] and (whole := self._sources.reply(sample)):
            from keepgain.skills.scan import redact_abridged

            return redact_abridged(whole, _LONGEST_TEXT)
        return detail["transcript"] or "\n".join(filter(None, (detail.get("stdout"), detail.get("stderr"))))

    def _is_must_have(self, case: str) -> bool:
        entry = self._sources.layout.cases.get(case)
        return bool(entry and entry.must_have)


def _said(title: str, score: float, sample: Sample, text: Marked) -> Said:
    detail = sample.detail
    checks, answer = detail.get("checks", {}), detail.get("answer", "")
    by_answer = score in (0, 1) and not checks and 0 < len(answer) <= _LONGEST_BRIEF
    label, shown = one_line(answer) if by_answer else "", number(score, 2 if score < 0.99 else 6)
    feedback = detail.get("feedback", "")
    if checks and feedback.startswith("fails "):  # It only lists the checks again.
        feedback = ""
    return Said(title, shown, label, text, feedback, checks, detail.get("trace", ""))


def _changes(old: Answers, new: Answers) -> list[_Change]:
    return [_Change(case, old[case], new[case]) for case in new if case in old and old[case][0] != new[case][0]]


def _worst_and_best_first(changes: Iterable[_Change]) -> list[_Change]:
    """Losses and gains in turn, the largest first, so that a list which is cut short keeps some of each."""
    ranked = sorted(changes, key=lambda change: (not change.breaks_must_have, -abs(change.gain), change.case))
    losses, gains = [each for each in ranked if each.gain < 0], [each for each in ranked if each.gain >= 0]
    return [each for each in chain(*zip_longest(losses, gains)) if each]


def _counted(changes: Iterable[_Change]) -> str:
    """As in "9 fixed, 2 better, 0 broken"."""
    counts = Counter(change.kind for change in changes)
    kinds = [kind for kind in ("fixed", "better", "worse", "broken") if counts[kind] or kind in ("fixed", "broken")]
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds)
