"""How many measurements the `bayes` rule may spend: on average, on the next candidate, and on a second look."""

import math

from keepgain.referee.bayes import USUAL_EFFECT

LEAST, MOST = 12.0, 200.0
"""The bounds of an effort that keepgain chooses."""
SEARCH_SHARE = 0.96
"""The rest of the effort is saved for second looks, beyond the least that each needs."""
SPEND_OVER, REPAY_OVER = 10, 5
"""What earlier experiments saved is spent, and what they overspent is made up, over about so many more."""
LEAST_TO_LOOK_AGAIN = 12.0


def chosen_effort(noise: float, proposal: float, time_left: float | None, to_come: int | None) -> float:
    """The effort that makes the most of a run. Times are in measurements, and `to_come` counts experiments.

    At an effort e, about k / e of a mature project's gain is missed, where k grows with the square of the noise. Where
    time is short, the best effort is the one with the most gain per hour. Where it is not, measuring may take as long
    as proposing does, until next to nothing is missed."""
    k = (noise / USUAL_EFFECT) ** 2
    most_per_hour = k + math.sqrt(k * k + k * proposal)
    ample = min(proposal, max(30.0, 60 * k))
    if time_left is not None:
        ample = min(ample, time_left / to_come - proposal) if to_come else 0.0
    effort = min(max(most_per_hour, ample, LEAST), MOST)
    return effort if time_left is None else min(effort, max(time_left / 3, LEAST / 2))


def for_candidate(effort: float, granted: float, spent: float, doubtful: int = 0) -> float:
    """The size of a usual trial now. The experiments so far were `granted` so many measurements, `spent` so many, and
    left so many `doubtful` keeps."""
    saved = SEARCH_SHARE * granted - spent - doubtful * LEAST_TO_LOOK_AGAIN
    usual = SEARCH_SHARE * effort + saved / (SPEND_OVER if saved > 0 else REPAY_OVER)
    return min(max(usual, effort / 3), 3 * effort)


def for_second_look(effort: float, granted: float, spent: float, doubtful: int) -> float:
    """The most measurements for the next of so many `doubtful` keeps: its share of what is left."""
    return min(max((granted - spent) / doubtful, LEAST_TO_LOOK_AGAIN), max(4 * effort, LEAST_TO_LOOK_AGAIN))
