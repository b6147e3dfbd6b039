"""How well the judge agrees with the owner's labels, in figures and in words."""

from keepgain.referee.cases import score_interval
from keepgain.store.details import Agreement
from keepgain.wording import plural

_POOR_KAPPA = 0.6


def kappa(counts: Agreement) -> float | None:
    """Cohen's kappa: agreement beyond what chance gives. None unless the owner both passed and failed answers."""
    passed, failed = counts["both_pass"] + counts["strict"], counts["both_fail"] + counts["lenient"]
    if not passed or not failed:
        return None
    total, judge_passed = passed + failed, counts["both_pass"] + counts["lenient"]
    chance = (passed * judge_passed + failed * (total - judge_passed)) / total**2
    return ((counts["both_pass"] + counts["both_fail"]) / total - chance) / (1 - chance)


def in_words(counts: Agreement) -> str:
    same, other = counts["both_pass"] + counts["both_fail"], counts["lenient"] + counts["strict"]
    if not same + other:
        return "The judge gave no verdict on any answer that you labelled."
    share, beyond = score_interval([1.0] * same + [0.0] * other), kappa(counts)
    text = (
        f"The judge agrees with {same} of your {plural(same + other, 'label')} ({share.mean:.0%}, 95% interval "
        f"{share.low:.0%} to {share.high:.0%}{'' if beyond is None else f'; kappa {beyond:.2f}'}). It passes "
        f"{counts['lenient']} that you fail, and fails {counts['strict']} that you pass."
    )
    if counts["unjudged"]:
        text += f" It gave no verdict on {counts['unjudged']} more."
    if beyond is None:
        return f"{text} All your labels are the same, which tells little. Label both good and bad answers."
    if beyond < _POOR_KAPPA:
        return f"{text} That is poor, so its scores may not be yours. Reword the rubric, or use a stronger judge."
    return text
