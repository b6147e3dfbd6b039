"""Cheaper and no worse: a shorter prompt, a lower effort, or a cheaper model with its prompt tuned."""

import re
import tomllib
from math import comb

import pytest
from support.server import Say
from support.tickets import as_csv, ticket, tickets, truth

import keepgain
from keepgain.errors import InputError
from keepgain.referee.no_worse import change_interval, fewest_units
from keepgain.study.place import find_place

FILLER = "Be thorough, and think of the customer. " * 12
PROMPT = f"Classify the ticket.\n\n{FILLER}\n\nRULE billing\n\n{FILLER.upper()}\n"
COST = 'objective = "cost"\nmax_loss = 0.15\ndevelopment = 12\nvalidation = 0\nheldout = 24\n'
PRICE = "concurrency = 4\nusd_per_mtok = { input = 10.0, output = 40.0 }"


def answer(call):
    """The big model needs the rule for billing, the small one also a hint for delivery, and the tiny one guesses."""
    label, model = truth(call.user), call.body["model"]
    lacks = {"billing": "RULE billing" not in call.system, "delivery": model == "small" and "HINT" not in call.system}
    reasoning = {"high": 900, "medium": 300, "low": 50}.get(call.body.get("reasoning_effort"), 0)
    said = "bug" if lacks.get(label) or model == "tiny" else label
    return Say({"label": said}, usage=(len(call.text) // 4, 6 + reasoning))


def models(job, **prices):
    tables = [
        job.server.table(name, more=f"usd_per_mtok = {{ input = {usd}, output = {4 * usd} }}")
        for name, usd in prices.items()
    ]
    return "".join(table.replace('"scripted"', f'"{name}"') for name, table in zip(prices, tables, strict=True))


@pytest.fixture
def job(job):
    job.server.script = answer
    job.project.write({"prompt.txt": PROMPT})
    return job


@pytest.mark.slow
def test_with_no_proposer_it_cuts_what_is_not_needed_and_gives_both_prices(job):
    job.study(tickets(36), COST, "[budget]\nexperiments = 4", model=PRICE)
    said = job.project.run("run", "--yes").text
    outcome = job.state.outcome
    assert outcome.verdict == "confirmed" and outcome.detail["cheaper"]["change"]["low"] > -0.15
    assert "dollars per 1,000 cases" in said and "loses at most 15 points" in said
    tokens = [
        len(f"{prompt}\n{ticket(10)['text']}") // 4 for prompt in (PROMPT, "Classify the ticket.\n\nRULE billing\n")
    ]
    assert [outcome.baseline, outcome.best] == pytest.approx([(10 * each + 40 * 6) / 1000 for each in tokens], rel=0.03)
    job.project.run("promote", "--yes")
    assert job.project.read("prompt.txt") == "Classify the ticket.\n\nRULE billing\n"
    job.project.run("verify")


@pytest.mark.slow
def test_it_tunes_the_prompt_for_the_cheapest_model_that_can_do_the_job(job):
    proposer = (
        '[proposer]\nkind = "command"\ncommand = "echo HINT $KEEPGAIN_EXPERIMENT >> prompt.txt; echo add a hint"\n'
    )
    more = f"[budget]\nexperiments = 3\n{proposer}{models(job, tiny=0.1, small=1.0)}"
    job.study(tickets(36), f'{COST}cheaper = ["small", "tiny"]', more, model=PRICE)
    said = job.project.run("run", "--yes").text
    made = [(each.hypothesis, each.verdict) for each in job.state.experiments]
    assert made == [
        ("Answer with tiny", "discard"),
        ("Answer with small", "discard"),
        ("With small: add a hint", "keep"),
    ]
    assert job.state.outcome.gain == pytest.approx(0.9, abs=0.01) and "your program must switch to small" in said
    brief = find_place(job.project.root).state.brief(job.state.id, 3).read_text()
    assert "The cheaper model small now answers" in brief
    assert "cannot change the model that your program calls" in job.project.run("promote", "--yes").text
    assert tomllib.loads(job.project.read("keepgain-model.toml"))["model"] == "small"
    job.project.run("verify")
    job.study(tickets(100), f'{COST}cheaper = ["small", "tiny"]', more, model=PRICE)
    plan = job.project.run("check").text
    assert re.search(r"Measure +small at", plan) and re.search(r"Models to try +tiny\n", plan)


def test_a_hopeless_model_leaves_turns_for_a_shorter_prompt(job):
    more = f"[budget]\nexperiments = 4\n{models(job, tiny=0.1)}"
    job.study(tickets(36), f'{COST}cheaper = ["tiny"]', more, model=PRICE)
    made = [each.hypothesis.split()[0] for each in keepgain.run(job.project.root).experiments]
    assert made == ["Answer", "With", "With", "Cut"]


def test_it_reports_how_well_the_judge_agrees(job):
    labelled = [{"text": ticket(n)["text"], "answer": "bug", "pass": "yes"} for n in range(3)]
    job.project.write({"labelled.csv": as_csv(labelled)})
    job.server.script = lambda call: (
        {"checks": [{"id": "c1", "evidence": "bug", "result": True}]} if "TRANSCRIPT" in call.user else "bug"
    )
    measure = f'{COST}rubric = ["It names a label."]\njudge_labels = "labelled.csv"'
    job.study(tickets(36), measure, "[budget]\nexperiments = 1", model=PRICE)
    assert any("agrees with 3 of your 3" in note for note in keepgain.run(job.project.root).outcome.notes)


def test_it_lowers_the_effort(job):
    job.study(tickets(36), COST, "[budget]\nexperiments = 1", model=f'{PRICE}\neffort = "high"')
    outcome = keepgain.run(job.project.root).outcome
    assert (outcome.verdict, outcome.detail["cheaper"]["models"]) == ("confirmed", ["target", "target#low"])
    assert {call.body["reasoning_effort"] for call in job.server.calls} == {"high", "low"}


def rewriting(text):
    def propose(task):
        (task.workdir / "prompt.txt").write_text(text)
        return "rewrite it"

    return propose


@pytest.mark.parametrize("harm", ["wrong", "cut off"])
def test_a_loss_that_the_search_did_not_see_is_not_confirmed(job, harm):
    def script(call):
        if FILLER not in call.system and int(call.user.split()[1]) in range(12, 16):
            return Say(
                {"label": "none"} if harm == "cut off" else {"label": ticket(int(call.user.split()[1]) + 1)["label"]},
                ending="cut" if harm == "cut off" else "done",
            )
        return answer(call)

    job.server.script = script
    rows = [ticket(n, split="development" if n < 12 else "heldout") for n in range(36)]
    job.study(rows, f'{COST}split = "split"', "[budget]\nexperiments = 1", model=PRICE)
    result = keepgain.run(job.project.root, proposer=rewriting("RULE billing\n"))
    assert (result.experiments[0].verdict, result.outcome.verdict) == ("keep", "unconfirmed")
    assert "a loss of more than 15 points cannot be ruled out" in result.outcome.reason


def test_a_shorter_prompt_that_makes_longer_answers_is_not_cheaper(job):
    job.server.script = lambda call: answer(call) if FILLER in call.system else Say(answer(call).text, usage=(20, 500))
    job.study(tickets(36), COST, "[budget]\nexperiments = 1", model=PRICE)
    decision = keepgain.run(job.project.root, proposer=rewriting("RULE billing\n")).experiments[0].decision
    assert decision.verdict == "discard" and decision.reason.startswith("not cheaper")


def test_models_need_prices_and_too_few_cases_are_named(job):
    job.study(tickets(36), f'{COST}cheaper = ["small"]', job.server.table("small", more=""), model=PRICE)
    with pytest.raises(InputError, match="none is known for small"):
        keepgain.run(job.project.root)
    plan = job.study(None, 'objective = "cost"').project.run("check").text
    assert "tokens a case" in plan and "cannot rule out a loss of 3 points" in plan and "125" in plan


@pytest.mark.parametrize("cases", [130, 200, 300, 600])
def test_a_true_loss_of_the_margin_is_called_no_worse_at_most_3_times_in_100(cases):
    """Exactly, for the hardest kind: a version that breaks cases and fixes none."""
    passing = [k for k in range(30) if change_interval([-1.0] * k + [0.0] * (cases - k)).low > -0.03]
    assert passing and sum(comb(cases, k) * 0.03**k * 0.97 ** (cases - k) for k in passing) <= 0.03


def test_the_fewest_cases_are_just_enough():
    fewest = fewest_units(0.03)
    assert change_interval([0.0] * fewest).low > -0.03 >= change_interval([0.0] * (fewest - 1)).low


@pytest.mark.slow
def test_the_plan_says_when_no_worse_will_often_end_unconfirmed_and_its_advice_holds(job):
    def plan(more=""):
        return " ".join(job.study(tickets(300), f'objective = "cost"\n{more}').project.run("check").text.split())

    said = plan()
    assert "With 180 held-out cases, a cheaper version that loses nothing will often end unconfirmed" in said
    assert "hold out 589 cases, or set `max_loss = 0.06`" in said
    assert "end unconfirmed" not in plan("max_loss = 0.06")
