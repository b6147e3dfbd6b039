"""How a skill's run ends: the recommendation, and how far to trust it."""

from keepgain.report.skill import worth
from keepgain.report.text import labelled, one_line
from keepgain.store.records import Outcome
from keepgain.wording import first_few

_SHOWN = 8


def rows(outcome: Outcome | None) -> list[tuple[str, str]]:
    """The outcome's advice as labelled lines, if it has any."""
    return [(label, one_line(line)) for label, lines in _sections(outcome) for line in lines]


def _sections(outcome: Outcome | None) -> list[tuple[str, list[str]]]:
    skill = outcome.detail.get("skill") if outcome else None
    if not skill:
        return []
    regressions = [
        f"{each['check']}{' (Must-Have)' if each['must_have'] else ''} on {each['case']}"
        for each in skill["regressions"]
    ]
    before, after = skill["baseline"], skill["best"]
    return [
        ("Recommendation", [f"{skill['recommendation']}: {skill['why']}"]),
        ("No skill", worth.lines(outcome)),
        ("Length", _length(outcome)),
        ("Cut, unchecked", first_few(skill.get("unchecked_cuts", []), _SHOWN)),
        ("Confidence", [skill["confidence"], *skill["limits"]]),
        ("Warning", [skill["saturation"]] if skill["saturation"] else []),
        ("Target", [f"{skill['mode']}, evaluated by: {skill['evaluator']}"]),
        ("Must-Haves", _change(before["must_have_pass_rate"], after["must_have_pass_rate"])),
        ("All checks", _change(before["total_pass_rate"], after["total_pass_rate"])),
        ("Regressions", first_few(regressions, _SHOWN)),
        ("Mended", first_few(skill["mended"], _SHOWN)),
        ("Still there", first_few(skill["findings_after"], _SHOWN)),
        ("Not verified", first_few(skill["unverified"], _SHOWN)),
    ]


def render(outcome: Outcome | None) -> str:
    """The same as plain text, with each label once."""
    return labelled(
        [("" if n else label, line) for label, lines in _sections(outcome) for n, line in enumerate(lines)], 16
    )


def _length(outcome: Outcome | None) -> list[str]:
    shorter = outcome.detail.get("shorter") if outcome else None
    return [f"{shorter['before']:,} -> {shorter['after']:,} characters"] if shorter else []


def _change(before: float | None, after: float | None) -> list[str]:
    rates = [f"{rate:.0%}" for rate in (before, after) if rate is not None]
    return [f"{' -> '.join(dict.fromkeys(rates))} pass"] if rates else []
