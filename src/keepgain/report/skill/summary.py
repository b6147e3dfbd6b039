"""How a skill's run ends: the recommendation, and how far to trust it."""

from keepgain.report.text import one_line
from keepgain.store.files import Json
from keepgain.store.records import Outcome
from keepgain.wording import first_few

_SHOWN = 8


def rows(outcome: Outcome | None) -> list[tuple[str, str]]:
    """Labelled lines; none for any other study."""
    skill = outcome.detail.get("skill") if outcome else None
    if not skill:
        return []
    regressions = [f"{r['check']}{' (Must-Have)' * r['must_have']} on {r['case']}" for r in skill["regressions"]]
    listed = [
        ("Recommendation", [f"{skill['recommendation']}: {skill['why']}"]),
        ("Confidence", [skill["confidence"], *skill["limits"]]),
        ("Warning", [skill["saturation"]] if skill["saturation"] else []),
        ("Target", [f"{skill['mode']}, evaluated by: {skill['evaluator']}"]),
        ("Must-Haves", _change(skill, "must_have_pass_rate")),
        ("All checks", _change(skill, "total_pass_rate")),
        ("Regressions", first_few(regressions, _SHOWN)),
        ("Mended", first_few(skill["mended"], _SHOWN)),
        ("Still there", first_few(skill["findings_after"], _SHOWN)),
        ("Not verified", first_few(skill["unverified"], _SHOWN)),
    ]
    return [(label, one_line(line)) for label, lines in listed for line in lines]


def render(outcome: Outcome | None) -> str:
    """The same as plain text."""
    listed = rows(outcome)
    labels = [label if index == 0 or listed[index - 1][0] != label else "" for index, (label, _) in enumerate(listed)]
    return "\n".join(f"{label:<16}{line}" for label, (_, line) in zip(labels, listed, strict=True))


def _change(skill: Json, key: str) -> list[str]:
    rates = [f"{skill[side][key]:.0%}" for side in ("baseline", "best") if skill[side][key] is not None]
    return [f"{' -> '.join(dict.fromkeys(rates))} pass"] if rates else []
