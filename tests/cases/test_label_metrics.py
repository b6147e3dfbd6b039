"""Skewed labels, unusable answers, and a baseline that scores nothing."""

import random
import re

import pytest
from support.server import Say
from support.tickets import as_csv, classify, ticket, tickets

from keepgain.errors import InputError
from keepgain.measures.cases.layout import CaseEntry, Layout, baseline_score
from keepgain.measures.cases.metric import metric_of
from keepgain.store.records import Sample

SMALL = "development = 20\nvalidation = 0\nheldout = 60\n"


def mood(n):
    return "neutral" if n % 10 < 7 else "happy" if n % 10 < 9 else "angry"


def moods(number):
    return [ticket(n, label=mood(n)) for n in range(number)]


def moody(call):
    """At first it calls most neutral tickets happy. LAZY makes it always say neutral, and CALM never angry."""
    n = int(call.user.split()[1])
    if "LAZY" in call.system or ("CALM" in call.system and mood(n) == "angry"):
        return {"label": "neutral"}
    return {"label": mood(n) if "CALM" in call.system or "WISE" in call.system or n % 10 > 4 else "happy"}


def answers(side, expected, said):
    pairs = enumerate(zip(expected, said, strict=True))
    return [Sample(side, side, float(e == a), case=str(n), detail={"expected": e, "answer": a}) for n, (e, a) in pairs]


def layout_of(cases, scoring):
    return Layout({str(n): CaseEntry("heldout", str(n)) for n in range(cases)}, list("abc"), scoring=scoring)


@pytest.mark.parametrize(
    ("scoring", "value"), [("macro_f1", (6 / 9 + 2 / 4 + 0) / 3), ("balanced_accuracy", (3 / 5 + 1 / 2 + 0) / 3)]
)
def test_the_scores_are_the_textbook_ones(scoring, value):
    assert layout_of(8, scoring).score(answers("best", "aaaaabbc", "aaab?ba?")) == pytest.approx(value)


@pytest.mark.parametrize("scoring", ["macro_f1", "balanced_accuracy"])
def test_the_differences_that_a_race_sums_are_the_change_of_the_score(scoring):
    rng, layout = random.Random(1), layout_of(80, scoring)
    expected = rng.choices("abc", [7, 2, 1], k=80)
    old, new = (
        answers("best", expected, rng.choices("ab", k=80)),
        answers("candidate", expected, rng.choices("abc?", k=80)),
    )
    changes = metric_of(layout).differences(old, new)
    assert sum(changes.values()) / 80 == pytest.approx(layout.score(new) - layout.score(old))


@pytest.mark.slow
def test_accuracy_says_beside_its_headline_that_a_constant_answer_does_as_well(job):
    job.server.script = lambda call: {"label": "happy"} if "LAZY" not in call.system else moody(call)
    result = job.study(moods(80), SMALL).run("LAZY")
    assert result.outcome.verdict == "confirmed"
    headline = next(line for line in job.project.run("status").text.splitlines() if "Confirmed gain" in line)
    assert "no better than a constant answer" in headline and "has given up the labels angry" in headline
    assert 'always answering "neutral"' in result.outcome.notes[0]


def test_macro_f1_drops_the_constant_answer_and_confirms_the_real_gain(job):
    job.server.script = moody
    result = job.study(moods(80), f'{SMALL}metric = "macro_f1"').run("LAZY", "WISE")
    assert [each.verdict == "keep" for each in result.experiments] == [False, True]
    assert (result.outcome.verdict, result.outcome.best, result.outcome.notes[:-1]) == ("confirmed", 1, [])
    assert result.outcome.baseline == pytest.approx((4 / 9 + 4 / 9 + 1) / 3, abs=0.03)
    assert "Macro-F1 went from" in job.project.run("resume").text
    job.project.run("verify")


@pytest.mark.slow
def test_a_label_that_is_given_up_is_named(job):
    job.server.script = moody
    outcome = job.study(moods(80), SMALL).run("CALM").outcome
    assert outcome.detail["caveat"] == "the best has given up the label angry"


@pytest.mark.slow
def test_unusable_answers_cannot_hide_a_loss(job):
    def script(call):
        n, new = int(call.user.split()[1]), "RULE" in call.system
        right, wrong = {"label": ticket(n)["label"]}, {"label": ticket(n + 1)["label"]}
        if n >= 50:
            return right if new or n % 2 else wrong
        cut = Say('{"label": "bu', ending="cut")
        before, after = [(cut, wrong), (right, cut), (wrong, right), (right, right), (right, right)][n // 10]
        return after if new else before

    job.server.script = script
    rows = [ticket(n, split="heldout" if n < 50 else "development") for n in range(66)]
    outcome = job.study(rows, 'split = "split"').run("RULE").outcome
    assert (outcome.verdict, outcome.gain) == ("unconfirmed", 0)
    assert "Unusable answers count as wrong" in outcome.notes[0]


@pytest.mark.slow
def test_a_baseline_near_zero_stops_early_and_searches_when_it_is_run_again(job):
    job.server.script = lambda call: (
        ("" if "BARE" in call.system else "It is ") + ticket(int(call.user.split()[1]))["label"]
    )
    job.study(tickets(80), 'grader = "text"\ndevelopment = 50\nvalidation = 0\nheldout = 10')
    result = job.run("BARE")
    assert (result.stop, result.outcome.failed, len(job.server.calls)) == ("zero", True, 32)
    label = result.outcome.reason.split('expected "')[1].split('"')[0]
    assert f'and the answer was "It is {label}"' in result.outcome.reason
    assert job.run("BARE").outcome.verdict == "confirmed"


def test_a_budget_that_leaves_no_experiment_is_refused_before_any_call(job):
    rows = [ticket(n, split="test" if n < 120 else "train") for n in range(160)]
    with pytest.raises(InputError, match=r"leaves none for an experiment.*confirmation 240.*`heldout` \(now 120\)"):
        job.study(rows, 'split = "split"', "[budget]\ncalls = 200").run("RULE billing")
    assert not job.server.calls


@pytest.mark.slow
def test_the_first_plan_says_how_many_claims_the_cases_can_bear(job):
    job.server.script = classify
    job.study(tickets(300))
    assert "can bear 1 claim; after that" in job.project.run("check").text
    job.project.write({"cases.csv": as_csv(tickets(1200))})
    assert "can bear 1 claim, or up to 8 if confirmations end early" in job.project.run("check").text


def test_a_switch_of_the_favourite_label_is_as_uncertain_in_either_direction():
    expected = "a" * 46 + "b" * 12 + "c" * 12
    old, new = answers("best", expected, "abbb" * 17 + "ab"), answers("candidate", expected, "a" * 70)
    metric = metric_of(layout_of(70, "macro_f1"))
    there, back = metric.differences(old, new), metric.differences(new, old)
    assert there == pytest.approx({unit: -change for unit, change in back.items()})
    # Over fresh samples of such cases, the change of the score has a standard deviation of under 5 points.
    assert sum(change**2 for change in there.values()) ** 0.5 / 70 < 0.08


@pytest.mark.slow
def test_the_brief_gives_the_studys_metric_and_what_a_dropped_edit_answered(job):
    job.server.script, briefs = moody, []
    job.study(moods(80), f'{SMALL}metric = "macro_f1"').run("LAZY", lambda task: briefs.append(task.brief) or "WISE")
    assert f"scores {baseline_score(job.state):.0%} in macro_f1 on 20 development cases" in briefs[0]
    assert re.search(r"the labels that experiment 1 gave: neutral \d+\n", briefs[0])
    assert re.search(r'a case that experiment 1 broke: input .*; expected "(happy|angry)"; got .*neutral', briefs[0])
