"""What a classifier's score can hide: that a constant answer does as well, or that it has given up a label."""

from collections.abc import Sequence

from keepgain.measures.cases.layout import TIE, Layout
from keepgain.referee.labels import constant_score
from keepgain.store.details import LabelScores, OutcomeDetail
from keepgain.store.records import Sample
from keepgain.wording import some

_FEWEST_CASES = 3
_HARDLY_EVER = 0.1
_FALL = 0.25


def beaten_by_constant(layout: Layout, best: Sequence[Sample]) -> str | None:
    """Says so, if giving one label as every answer would score as well as these answers."""
    if not layout.labels:
        return None
    label, constant = constant_score(layout.scoring, list(layout.labelled(best).values()))
    score = layout.score(best)
    if score > constant + TIE or score >= 1 - TIE:
        return None
    return (
        f'The best is no better than a constant answer: it scores {score:.1%}, and always answering "{label}" '
        f"scores {constant:.1%}."
    )


def given_up(detail: OutcomeDetail) -> list[LabelScores]:
    """The labels that the best never gives, or hardly ever gets right where the baseline did."""
    answered = {answer for row in detail["confusion"].get("best", {}).values() for answer in row}
    return [
        row
        for row in detail["labels"]
        if row["cases"] >= _FEWEST_CASES
        and (row["label"] not in answered or row["best"] <= min(_HARDLY_EVER, row["baseline"] - _FALL))
    ]


def add_caveats(layout: Layout, best: Sequence[Sample], detail: OutcomeDetail) -> list[str]:
    """Put into `detail` the words that go beside the headline, and give the notes that explain them."""
    caveats, notes = [], []
    if note := beaten_by_constant(layout, best):
        caveats.append("is no better than a constant answer")
        advice = ' Set metric = "macro_f1", which rewards rare labels too.' if not layout.scoring else ""
        notes.append(note + advice)
    if rows := given_up(detail):
        caveats.append(f"has given up the label{'s' if len(rows) > 1 else ''} {some([r['label'] for r in rows], 3)}")
        shares = [
            f"{row['label']} {row['best']:.0%} of {row['cases']} (baseline {row['baseline']:.0%})" for row in rows
        ]
        notes.append(f"The best has given up on some cases. It gets right: {some(shares, 5)}.")
    if caveats:
        detail["caveat"] = f"the best {', and '.join(caveats)}"
    return notes
