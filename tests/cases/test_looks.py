"""The confirmation on held-out cases in planned looks, and runs on cases that have all been used."""

from dataclasses import asdict

import pytest
from support.server import Drop
from support.tickets import as_csv, classify, ticket, tickets

import keepgain
from keepgain.cases.case import Case
from keepgain.cases.exposure import RECORD, Exposure
from keepgain.errors import Blocked
from keepgain.measures.cases import confirmation, looks
from keepgain.measures.cases.layout import CaseEntry, Layout
from keepgain.measures.cases.metric import metric_of
from keepgain.referee.looks import looks_at_units
from keepgain.store.details import Cheaper, Score
from keepgain.store.records import Outcome, Sample
from keepgain.store.state import RunState
from keepgain.store.terms import Terms

SIZES = "development = 9\nvalidation = 0\n"


def layout_of(units, group=1, scoring="", repeats=1, **flags):
    cases = {str(n): CaseEntry("heldout", str(n // group), **flags) for n in range(units * group)}
    return Layout(cases | {"seen": CaseEntry("development", "seen", must_have=True)}, [], repeats, scoring=scoring)


def planned(layout, version=3):
    stored = list(map(asdict, looks_at_units(len(layout.units("heldout")), 100))) if version == 3 else []
    setup = layout.stored() | Terms(rule_version=version, looks=stored).stored()
    state = RunState(setup=setup, seed=1, baseline="old", best="new")
    state.plan = confirmation.plan(state)
    return state


def to_the_end(state, right):
    """Take the rounds until a look settles it. `right` says whether a version answers a case correctly."""
    for draws in state.plan:
        taken = [Sample(d.side, d.commit, float(right(d.commit, d.case)), 0, d.case, d.repeat) for d in draws]
        state.confirmation.append(taken)
        samples = [sample for samples in state.confirmation for sample in samples]
        if looks.is_at_early_look(state) and confirmation.is_settled(
            state, samples, confirmation.conclude(state, samples, {})
        ):
            break
    return confirmation.conclude(state, samples, {}), samples


def moving(fixed, broken):
    """Of every 100 cases, the best fixes and breaks so many."""

    def right(commit, case):
        place = 99 if case == "seen" else int(case) % 100
        return not (place < fixed if commit == "old" else fixed <= place < fixed + broken)

    return right


@pytest.mark.parametrize(
    ("fixed", "broken", "verdict", "cases"),
    [(30, 2, "confirmed", 100), (2, 20, "unconfirmed", 100), (5, 1, "confirmed", 400)],
)
def test_it_goes_on_only_while_the_answer_is_open(fixed, broken, verdict, cases):
    state = planned(layout_of(400))
    outcome, samples = to_the_end(state, moving(fixed, broken))
    assert (outcome.verdict, outcome.detail["cases"], outcome.detail["missing"]) == (verdict, cases, 0)
    assert len(looks.cases_asked(state)) == cases
    old, new = ([s for s in samples if s.commit == commit and s.case != "seen"] for commit in ("old", "new"))
    assert outcome.low < metric_of(Layout.of(state)).gain_interval(old, new).low


def test_a_look_holds_whole_groups_with_all_their_repeats_in_balanced_order():
    state = planned(layout_of(200, group=2, repeats=3))
    outcome, samples = to_the_end(state, moving(40, 0))
    assert (outcome.detail["units"], outcome.detail["cases"], len(samples)) == (100, 200, 2 * (200 * 3 + 3))
    assert abs(sum(1 if sample.commit == "old" else -1 for sample in samples[::2])) == 1


def test_a_broken_must_have_ends_it_at_the_first_look():
    fixes = moving(3, 0)
    outcome, _ = to_the_end(planned(layout_of(400)), lambda *draw: draw != ("new", "seen") and fixes(*draw))
    assert "breaks 1 must-have" in outcome.reason and outcome.detail["cases"] == 100


def test_a_released_run_keeps_its_single_look():
    assert to_the_end(planned(layout_of(400), version=2), moving(30, 2))[0].detail["cases"] == 400


@pytest.mark.parametrize(("change", "settled"), [(-0.01, False), (-0.12, True)])
def test_a_saving_goes_on_until_its_loss_is_ruled_out_or_hopeless(change, settled):
    state = planned(layout_of(400))
    to_the_end(state, moving(30, 0))
    cheaper = Cheaper(max_loss=0.03, change=Score(score=change, low=change - 0.1, high=change + 0.1), models=[])
    outcome = Outcome("unconfirmed", "", 0.5, 0.45, 0.55, detail={"cheaper": cheaper})
    assert confirmation.is_settled(state, [], outcome) == settled


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [150, 300, 600, 1200]),
        ({"scoring": "macro_f1"}, [600, 1200]),
        ({"guarded": True}, [300, 600, 1200]),
        ({"must_have": True}, [1200]),
    ],
)
def test_the_first_look_waits_for_rare_labels_and_for_must_haves(options, sizes):
    cases = {str(n): Case(str(n), "", "rare" if n < 20 else "usual") for n in range(1200)}
    assert [look.size for look in looks.planned(layout_of(1200, **options), cases)] == sizes


def asked(job):
    return {sample.case for samples in job.state.confirmation for sample in samples}


def used(job):
    return sum(row["split"] == "heldout" for row in Exposure.read(job.project.root / RECORD).provenance)


@pytest.mark.slow
def test_cases_that_an_early_end_spared_bear_the_next_claim(job):
    job.study(tickets(209), SIZES + "heldout = 200\n")
    plan = " ".join(job.project.run("check").text.split())
    assert "ends after 100 or 200 held-out units" in plan and "1 claim, or up to 2" in plan
    outcome = job.run("RULE billing").outcome
    first = asked(job)
    assert (outcome.verdict, len(first), used(job)) == ("confirmed", 100, 100)
    assert "The other 100 held-out cases stay fresh" in " ".join(outcome.notes)
    assert sum(bool(call.labels) for call in job.server.calls) <= 200 + 4 * 9
    job.project.run("verify")
    job.project.run("promote", "--yes")

    assert job.study(None, SIZES + "heldout = 100\n").run("RULE delivery").outcome.verdict == "confirmed"
    assert len(asked(job) | first) == used(job) == 200


@pytest.mark.slow
def test_a_confirmation_that_is_cut_short_resumes_to_the_same_look(job):
    rows = [ticket(n, split="test" if n >= 9 else "dev") for n in range(209)]
    held, seen = {row["text"] for row in rows[9:]}, []

    def script(call):
        seen.append(call.user in held)
        return Drop() if seen[-1] and sum(seen) == 70 else classify(call)

    job.server.script = script
    with pytest.raises(Blocked):
        job.study(rows, 'split = "split"\n', "[budget]\nuncertain = 0").run("RULE billing")
    assert used(job) == 200
    job.study(None, 'split = "split"\n', "[budget]\nuncertain = 1")
    outcome = job.resume().outcome
    assert (outcome.verdict, outcome.detail["missing"], used(job), sum(seen)) == ("confirmed", 1, 100, 200)


@pytest.mark.slow
def test_a_used_file_is_searched_without_a_claim_and_its_best_is_confirmed_on_new_cases(job):
    job.study(tickets(60)).run("RULE billing")
    once_held_out = job.ids("heldout")
    job.project.run("promote", "--yes")
    job.project.write({"cases.csv": as_csv(tickets(63))})
    plan = " ".join(job.project.run("check").text.split())
    assert "can search, but claim nothing" in plan and "leaves 3 fresh" in plan and "at least 2 more" in plan

    outcome = job.run("RULE delivery").outcome
    assert (outcome.verdict, outcome.gain, len(job.state.kept)) == ("unconfirmed", None, 1)
    assert job.ids("validation") == once_held_out and len(job.state.setup["cases"]) == 60
    assert job.state.terms.confirm_calls == 0 and not job.state.confirmation
    job.project.run("verify")
    assert "at least 2 more" in " ".join(job.project.run("promote", "--yes", status=3).text.split())

    job.project.write({"cases.csv": as_csv(tickets(90))})
    calls = len(job.server.calls)
    job.project.run("promote", "--yes")
    assert {call.user for call in job.server.calls[calls:]} == {row["text"] for row in tickets(30, 60)}
    assert job.state.outcome.verdict == "confirmed" and "RULE delivery" in job.project.read("prompt.txt")
    job.project.run("verify")


@pytest.mark.slow
def test_heldout_0_keeps_fresh_cases_for_later(job):
    job.study(tickets(20)).run("RULE billing")
    outcome = job.study(tickets(60), "heldout = 0").run("RULE delivery").outcome
    assert outcome.detail["awaits_cases"] and len(job.state.setup["cases"]) <= 20


@pytest.mark.slow
def test_an_unattended_job_refuses_to_pay_for_a_run_without_a_claim(job):
    job.study(tickets(20), more='[proposer]\nkind = "examples"').project.commit()
    job.run("RULE billing")
    assert "Add at least 5 more" in " ".join(job.project.run("prepare", "--yes", status=3).text.split())


@pytest.mark.slow
def test_a_study_of_cost_ends_early_and_searches_on_used_cases(job):
    def cut(task):
        (task.workdir / "prompt.txt").write_text("Sort it.\n")
        return "cut"

    job.project.write({"prompt.txt": "Classify the ticket. " * 40})
    job.study(tickets(209), f'{SIZES}heldout = 200\nobjective = "cost"\nmax_loss = 0.1', "[budget]\nexperiments = 1")
    outcome = keepgain.run(job.project.root, proposer=cut).outcome
    assert (outcome.verdict, outcome.detail["cases"]) == ("confirmed", 100)
    assert outcome.detail["cheaper"]["change"]["low"] == pytest.approx(-0.0702, abs=0.0005)  # at 95% it is -0.037
    assert keepgain.run(job.project.root, proposer=cut).outcome.detail["awaits_cases"]
