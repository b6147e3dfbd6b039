"""What one branch of `promote --split` gains without the others, since each may be merged by itself."""

from keepgain.compare import measuring
from keepgain.compare.options import Options
from keepgain.compare.result import Result
from keepgain.engine.family import is_confirmed
from keepgain.engine.session import Session
from keepgain.report import words
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable
from keepgain.wording import plural


def can_measure_alone(session: Session) -> bool:
    """Only a quick and free command is measured again, and only once the branches are confirmed together."""
    table, state = session.site.study.measure, session.state
    if not isinstance(table, CommandTable) or table.usd or state.binding.get("functions"):
        return False
    return is_confirmed(state) and state.read(CommandTerms).cheap


def measure_alone(session: Session, head: str, tip: str) -> Result:
    """Compare a branch with the commit that it starts from. Its checks passed when the keeps were grouped."""
    return measuring.compare([head, tip], Options(session.site.place.file, {"checks": []}))


def in_words(result: Result) -> str:
    state, gain = result.state, result.gain
    assert gain
    interval = words.interval_text(state, gain.low, gain.high)
    size = f"{words.gain_text(state, gain.mean)} (95% interval {interval}) on {plural(result.count, 'fresh pair')}"
    if result.objection:
        return f"This branch alone is worse: {result.objection}. Its gain is {size}."
    finding = "shows no clear gain" if result.verdict == "unclear" else f"is {result.verdict}"
    return f"This branch alone {finding}: {size}."
