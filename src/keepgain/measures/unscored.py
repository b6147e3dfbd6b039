"""Answers that got no score, counted aloud with their remedies."""

from collections import Counter
from collections.abc import Sequence

from keepgain.store.records import Unscored
from keepgain.wording import plural

_CAUSES = {
    "cut_off": "cut off at the output cap (raise the model's `max_output_tokens`, or lower its `effort`)",
    "written_off": "lost on the way, and counted against no version",
    "failed": "left out, as the best's own command fails on that case",
    "refused": "refused by the model or its provider",
    "off_schema": 'not in the form that was asked for (if the server ignores schemas, set grader = "text")',
    "empty": "empty, or nothing but reasoning (lower the model's `effort`)",
    "too_long": "too long for the model's context (give the server a larger one)",
    "truncated_prompt": "given to a prompt that the server had cut short (give it a larger context)",
    "no_verdict": "given no readable verdict by the judge",
    "not_applicable": "left with no check that applies (to test actions, name an agent as the model)",
}


def unscored_text(unscored: Sequence[Unscored], asked: int) -> str:
    """As in `3 of 180 answers were not scored: 2 cut off at the output cap; 1 empty.`"""
    causes = Counter(_CAUSES.get(each.cause, "unusable") for each in unscored)
    parts = "; ".join(f"{count} {cause}" for cause, count in causes.most_common())
    verb = "was" if len(unscored) == 1 else "were"
    return f"{len(unscored)} of {plural(asked, 'answer')} {verb} not scored: {parts}."
