"""Fits cases into the room that a proposer's brief has for them."""

from collections.abc import Callable, Mapping, Sequence

from keepgain.wording import abridge

Parts = Mapping[str, str]
"""What is shown of a case, by the words that introduce it."""

FEWEST_FAILURES = 3
"""So many are shown even if they must be shortened: one failure shows no pattern."""
_SHORTEST_PART = 60
_BETWEEN = 3
"""The characters that part one case from the next."""


def fitted_cases(cases: Sequence[Parts], room: int, fewest: int, show: Callable[[Parts], str]) -> list[str]:
    """Show each case that fits whole. If too few do, show the first `fewest` with their longest parts shortened."""
    whole: list[str] = []
    left = room
    for text in map(show, cases):
        if len(text) + _BETWEEN <= left:
            whole.append(text)
            left -= len(text) + _BETWEEN
    if len(whole) >= min(fewest, len(cases)):
        return whole

    def shortened(longest: int) -> list[str]:
        return [
            show({word: abridge(text, longest, head=0.5) for word, text in parts.items()}) for parts in cases[:fewest]
        ]

    longest = max(len(text) for parts in cases[:fewest] for text in parts.values())
    while longest > _SHORTEST_PART and sum(len(text) + _BETWEEN for text in shortened(longest)) > room:
        longest = longest * 19 // 20
    return shortened(longest)
