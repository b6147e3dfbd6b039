"""Cases, graded one by one and compared in pairs.

What this measure leaves in the ledger is enough to draw every view, without the case file.

`RunState.setup`
    `labels`: the label set, or []. `cases`: by id, `{split, unit}`, with `must_have: true` where so, and the start of
    its `input` for development cases only. Cases with the same `unit` are one unit of evidence.

`Sample`
    `case` is the id, and `value` the score from 0 to 1. `detail` has `answer` and `expected` (clipped), `feedback`
    where the grader gave any, `quoted: true` where the version holds the case as an example, and optionally
    `must_have`, a pass or fail by check. `RunState.of_best[commit]` has a best's answers to every development and
    validation case. An experiment has only those that its race needed.

`Outcome.detail`
    `on`: `heldout`; or, when nothing was kept, the split that the baseline's score comes from, with no `best` anywhere.
    `cases`, `units`, `missing`: counts; the last is of cases without an answer from both versions.
    `baseline`, `best`: `{score, low, high}`.
    `labels`: `[{label, cases, baseline, best}]`. `confusion`: `{baseline: {expected: {answer: count}}, best: …}`.
    `moved`: `[{id, input, expected, before, after, baseline, best, must_have}]`, the most harmed first, where `before`
    and `after` are answers and `baseline` and `best` are scores.
"""

from keepgain.measures.cases.measure import CasesMeasure

__all__ = ["CasesMeasure"]
