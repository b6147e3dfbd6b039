"""Keep rules for skills: binary checks, compared one by one, where a Must-Have outranks any number of others."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from keepgain.wording import plural

RulingVerdict = Literal["keep", "noise", "discard"]
BOUNDARY = 0.10
"""A keep that moves the total pass rate by less than this is judged again."""


@dataclass(frozen=True)
class Mark:
    """One check of one case, on both versions."""

    case: str
    check: str
    must_have: bool
    before: bool
    after: bool
    evaluator: Literal["test", "regex", "judge", "trigger"]
    decides: bool = True
    """False for a development case: the proposer saw it, so a gain there proves little."""
    high_impact: bool = False
    """Of a case: common or safety-critical. Of a test: the owner's own, which outranks a model's."""

    @property
    def improved(self) -> bool:
        return self.after and not self.before

    @property
    def regressed(self) -> bool:
        return self.before and not self.after


@dataclass(frozen=True)
class Ruling:
    verdict: RulingVerdict
    reason: str
    """Names no case: the proposer reads it."""


_NO_GAIN = Ruling("noise", "no Must-Have improved, nor two Should-Haves, nor a test or a high-impact case")


def rate(results: Iterable[bool]) -> float | None:
    values = list(results)
    return sum(values) / len(values) if values else None


def veto(marks: Sequence[Mark]) -> Ruling | None:
    """What no gain outweighs, under any rule."""
    if broken := {mark.check for mark in marks if mark.regressed and mark.must_have and mark.evaluator != "test"}:
        # A check of a single unseen case would give that case away.
        uses = Counter(mark.check for mark in marks)
        named = sorted(broken & {mark.check for mark in marks if uses[mark.check] > 1 or not mark.decides})
        return Ruling("discard", "a Must-Have regressed" + (f": {', '.join(named)}" if named else ""))
    if tests := sum(mark.regressed and mark.evaluator == "test" for mark in marks):
        return Ruling("discard", f"it breaks {plural(tests, 'deterministic test')}")
    return None


def rule(marks: Sequence[Mark]) -> Ruling:
    """Each part by its own rule: keep when one part gains and none loses."""
    code = _code([mark for mark in marks if mark.evaluator == "test"])
    instruction = _instruction([mark for mark in marks if mark.evaluator != "test" and mark.decides])
    ruling = veto(marks) or min(code, instruction, key=lambda part: ("discard", "keep", "noise").index(part.verdict))
    if ruling.verdict == "noise" and any(mark.improved and not mark.decides for mark in marks):
        return Ruling("noise", "only development cases gained enough, and a gain there alone is no evidence")
    return ruling


def _code(marks: Sequence[Mark]) -> Ruling:
    if any(mark.improved and mark.decides for mark in marks):
        return Ruling("keep", "more deterministic tests pass, and none regressed")
    uncovered = all(mark.before for mark in marks if mark.decides)
    if any(mark.improved and mark.must_have and (uncovered or mark.high_impact) for mark in marks):
        return Ruling("keep", "it mends a critical failure that no validation test covers, and none regressed")
    return _NO_GAIN


def _instruction(marks: Sequence[Mark]) -> Ruling:
    if any(mark.improved and mark.must_have for mark in marks):
        return Ruling("keep", "the Must-Have pass rate rose, and no Must-Have regressed")
    improved = {mark.check for mark in marks if mark.improved}
    if len(improved) >= 2 and not any(mark.regressed for mark in marks):
        return Ruling("keep", f"{len(improved)} Should-Have checks improved, and none regressed")
    high_impact = {mark.case for mark in marks if mark.high_impact or mark.must_have}
    mended = {mark.case for mark in marks if mark.improved} - {mark.case for mark in marks if not mark.after}
    lead = sum(mark.after - mark.before for mark in marks)
    if mended & high_impact and lead > 0:
        return Ruling("keep", "a high-impact case that failed now passes from end to end")
    if lead < 0:
        return Ruling("discard", "more Should-Have checks regressed than improved")
    return _NO_GAIN


def disputed(marks: Sequence[Mark]) -> list[str]:
    """The cases to judge again: those that moved, when the verdict rests on one judged check or on a small change."""
    judged = [mark for mark in marks if mark.evaluator == "judge" and mark.before != mark.after]
    regressions = [mark for mark in marks if mark.regressed and (mark.must_have or mark.evaluator == "test")]
    if regressions:
        return [regressions[0].case] if len(regressions) == 1 and regressions[0] in judged else []
    deciding = [mark for mark in marks if mark.decides]
    moved = [mark for mark in judged if mark.decides]
    change = sum(mark.after - mark.before for mark in deciding) / max(1, len(deciding))
    return sorted({mark.case for mark in moved}) if len(moved) == 1 or abs(change) < BOUNDARY else []
