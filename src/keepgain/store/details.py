"""The `detail` of a sample, a decision and an outcome.

Callers of the Python API read them as dictionaries, so they are typed dictionaries. A key is there where it applies.
"""

from typing import NotRequired, TypedDict

from keepgain.store.files import Json


class CheckDetail(TypedDict):
    result: bool
    evidence: str
    basis: str
    must_have: bool
    outcome: NotRequired[bool]
    """It checks the task's result, and not a rule of the skill."""


class StepDetail(TypedDict):
    """One call that a program made to its model."""

    sent: list[str]
    """The text of each message."""
    reply: str


class Agreement(TypedDict):
    """The judge's verdicts on answers that the owner has labelled."""

    both_pass: int
    both_fail: int
    lenient: int
    """The judge passes it, and the owner fails it."""
    strict: int
    unjudged: int


class SampleDetail(TypedDict, total=False):
    """Of an answer to a case, or of a version's audit. A command's sample has its `Sample.metrics` instead."""

    answer: str
    expected: str
    feedback: str
    """These three are clipped. A model's whole answer is in its receipt."""
    reply: str
    """Of a development case: the whole reply, where `answer` is only what was understood of it."""
    agreement: Agreement
    """With the baseline's first sample."""
    receipt: int
    input_tokens: int
    output_tokens: int
    usd: float
    """What the answer's calls took, and what they cost at list prices."""
    model: str
    """In a study of cost: the model that answered."""
    calls: int
    """How many calls a program made for this answer."""
    trace: str
    steps: list[StepDetail]
    """Those calls, in words and one by one. Only a development case has them."""
    provider: Json
    """What the kit's result file says of the call."""
    quoted: bool
    """The version holds this case as an example."""
    checks: dict[str, CheckDetail]
    not_applicable: dict[str, str]
    """By check, why it does not apply to this case."""
    opened: list[str]
    """The references of a skill that its model opened."""
    transcript: str
    orders: bool
    """The transcript spoke to the judge."""
    held_when_repeated: list[str]
    """In runs of rule version 1: the Must-Haves that passed in repeats which are not in the ledger."""
    exit_code: int
    stdout: str
    stderr: str
    unstable: bool
    """A code test failed, and passed when it was repeated."""
    findings: list[Json]
    compositions: list[Json]
    unverified: list[str]
    digests: dict[str, str]
    behaviour: str
    chars: int
    """The length of a skill's prose."""


class Regression(TypedDict, total=False):
    case: str
    check: str
    must_have: bool


class DecisionDetail(TypedDict, total=False):
    levels: dict[str, float]
    """A command's secondary metrics, and the members of its suite, at this keep."""
    probability: float
    """That the candidate is better than its parent, under the `bayes` rule."""
    held: float
    """In a second look: the probability that the keep is a gain, over both of its trials."""
    limit: str
    """Which limit a discarded candidate was shown to pass, in words."""
    flag: str
    """Why a keep deserves a second look."""
    cheats: list[str]
    """Signs that a keep's gain holds only in the benchmark."""
    quality: float
    """In a study of cost: its score less the baseline's."""
    model: str
    """And the model that answered for it."""
    units: int
    of: int
    """How many units of evidence a race asked, and of how many."""
    outrun_by: int
    """The experiment that led its batch when it left."""
    runner_up: bool
    """It would probably have been kept by itself, and its change did not fit on the new best."""
    must_have: list[str]
    """The must-have cases that it broke."""
    weakness: str | None
    decision_class: str
    must_have_regressions: list[Regression]
    mended: list[str]
    contested: list[str]
    excused: list[str]
    """Cases on which a Must-Have failed, and that did not recur."""
    tags: list[str]
    must_have_pass_rate_before: float | None
    must_have_pass_rate_after: float | None
    failing_test_ids_before: list[str]
    failing_test_ids_after: list[str]
    trusted_test_source_used: bool


class Score(TypedDict):
    score: float
    low: float
    high: float


class LabelScores(TypedDict, total=False):
    label: str
    cases: int
    baseline: float
    best: float


class MovedCase(TypedDict):
    id: str
    input: str
    expected: str
    before: str
    after: str
    """The two versions' answers; `baseline` and `best` are their scores."""
    baseline: float
    best: float
    must_have: bool


class PassRates(TypedDict):
    must_have_pass_rate: float | None
    total_pass_rate: float | None


class WorthComparison(TypedDict):
    """One version of a skill against no skill, on the `outcome` or the `rule` checks."""

    version: str
    checks: str
    cases: int
    better: int
    worse: int
    """Those on which the skill passes more of the checks, and fewer."""
    with_skill: float
    without: float
    gain: float
    low: float
    high: float


class Worth(TypedDict):
    verdict: str
    version: str
    """What the verdict is on: the `best` if it is confirmed, else the `baseline`, or an earlier best as the `start`."""
    on: str
    missing: int
    comparisons: list[WorthComparison]


class Shorter(TypedDict):
    """What a skill's run claims in place of a gain. The lengths are in characters."""

    before: int
    after: int
    max_loss: float
    change: Score


class SkillSummary(TypedDict):
    mode: str
    evaluator: str
    baseline: PassRates
    best: PassRates
    findings_before: list[str]
    findings_after: list[str]
    mended: list[str]
    unverified: list[str]
    regressions: list[Regression]
    confidence: str
    limits: list[str]
    recommendation: str
    why: str
    benchmark_invalid: str | None
    saturation: str | None
    worth: NotRequired[Worth]
    unchecked_cuts: NotRequired[list[str]]


class Cheaper(TypedDict):
    """What a study of cost claims besides its saving."""

    max_loss: float
    change: Score
    """Of the score, from the baseline to the best."""
    models: list[str]
    """The baseline's and the best's."""


class OutcomeDetail(TypedDict, total=False):
    failed: bool
    awaits_cases: bool
    """No fresh case was left, so the best can be confirmed only once some are added."""
    secondary: dict[str, list[float]]
    """By metric, its typical value for the baseline and for the best."""
    members: dict[str, Score]
    """By member of a suite, its gain as `score`, with a 95% interval."""
    on: str
    """The split that the scores are from: `heldout`, or if nothing was kept, the one that decides keeps."""
    cases: int
    units: int
    missing: int
    """Cases without an answer from both versions."""
    baseline: Score
    best: Score
    labels: list[LabelScores]
    confusion: dict[str, dict[str, dict[str, int]]]
    """By version, expected label and answer."""
    moved: list[MovedCase]
    """The most harmed first."""
    agreement: Agreement
    skill: SkillSummary
    scoring: str
    """`macro_f1` or `balanced_accuracy`, where the scores are not plain means."""
    caveat: str
    """What must be said beside the headline, as in "the best has given up the label refund"."""
    cheaper: Cheaper
    shorter: Shorter
    archive: Json
    """Fields of the run's archive record, or `refusal`, a reason to make none."""
