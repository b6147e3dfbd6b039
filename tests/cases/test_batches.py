"""Prompts are chosen in batches. The scripted model passes the tickets that a line `fix a-b` of the prompt covers."""

import random
import re
from collections import Counter

import pytest
from support.tickets import LABELS, MEASURE, PROMPT, ticket, truth

import keepgain
from keepgain.errors import InputError
from keepgain.measures.cases.race import standing
from keepgain.referee.halving import Bounds, Strata, survivors
from keepgain.store.records import ExperimentRole

SIZES = 'id = "id"\ndevelopment = 12\nvalidation = 60\nheldout = 18\n'
SEARCHED, CONFIRMATION = 72, 36
ROWS = [ticket(n, id=n) for n in range(90)]


def passes(prompt, n):
    """Each ticket has a digit. The baseline passes 0 to 2, and a later line overrules an earlier one."""
    right = n % 10 < 3
    for word, low, high in re.findall(r"(fix|break) (\d)-(\d)", prompt):
        right = word == "fix" if int(low) <= n % 10 <= int(high) else right
    return right


def answer(call):
    label = truth(call.user)
    return {"label": label if passes(call.system, int(call.user.split()[1])) else LABELS[LABELS.index(label) - 1]}


@pytest.fixture
def job(job):
    job.server.script = answer
    return job


def study(job, batch, budget="", rows=ROWS, measure="", **options):
    return job.study(rows, f"{SIZES}batch = {batch}\n{measure}", budget and f"[budget]\n{budget}", **options)


def from_file(*lines):
    """A `[proposer]` table that adds one line an experiment, and the limit on experiments."""
    listed = " ".join(f"'{line}'" for line in lines)
    command = f"printf '%s\\\\n' {listed} | sed -n ${{KEEPGAIN_EXPERIMENT}}p | tee -a prompt.txt"
    return f'[proposer]\nkind = "command"\ncommand = "{command}"\n[budget]\nexperiments = {len(lines)}\n'


def verdicts(result):
    return [experiment.verdict for experiment in result.experiments]


def best_prompt(job):
    from keepgain.report.view import site_of
    from keepgain.study.place import find_place

    return site_of(find_place(job.project.root), job.state).repo.read(job.state.best, "prompt.txt").decode()


def test_siblings_share_their_cases_and_a_runner_up_is_carried_onto_the_winner(job):
    briefs = []
    lines = ["fix 3-5", "break 0-2", "fix 6-9", lambda task: briefs.append(task.brief) or "Be kind."]
    result = study(job, 4).run(*lines)
    assert verdicts(result) == ["keep", "discard", "keep", "noise"] and result.outcome.verdict == "confirmed"
    assert all(line in best_prompt(job) for line in ("fix 3-5", "fix 6-9"))
    assert all(f"edit {n}" in briefs[0].partition("Being tried right now")[2] for n in (1, 2, 3))

    harmful, idle = result.experiments[1], result.experiments[3]
    assert harmful.parent == idle.parent == job.state.baseline
    assert [sample.case for sample in harmful.rounds[0]] == [sample.case for sample in idle.rounds[0]]
    assert len(harmful.samples) < SEARCHED / 2 and len(idle.samples) < SEARCHED
    first, second = job.state.kept
    assert second.parent == first.commit and second.measurements > len(second.samples)


@pytest.mark.slow
def test_a_runner_up_that_rewrote_the_same_line_is_a_near_miss(job):
    def propose(task):
        (task.workdir / "prompt.txt").write_text(["fix 3-6\n", "fix 3-9\n"][task.n - 1])
        return "rewrite"

    study(job, 2, "experiments = 2")
    second, winner = keepgain.run(job.project.root, proposer=propose).experiments
    assert (second.verdict, winner.verdict) == ("noise", "keep") and second.decision.gain > 0
    assert "; experiment 2 did better" in second.decision.reason and second.decision.detail["outrun_by"] == 2
    job.project.run("verify")


@pytest.mark.slow
def test_batches_start_small_and_grow(job):
    job.study(ROWS, SIZES, "[budget]\nexperiments = 24").run(*(f"Note {n}." for n in range(9)))
    sizes = [len(batch.members) for batch in dict.fromkeys(job.state.batches.values())]
    assert sizes == [1, 1, 1, 1, 2, 3]


@pytest.mark.slow
def test_a_proposer_that_repeats_itself_gets_smaller_batches(job):
    def next_fix(task):
        done = (task.workdir / "prompt.txt").read_text().count("fix")
        return f"fix {3 + 2 * done}-{4 + 2 * done}"

    assert verdicts(study(job, 4, "experiments = 5").run(*[next_fix] * 5)) == [
        "keep",
        "invalid",
        "invalid",
        "keep",
        "keep",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("must_have", [False, True])
def test_a_budget_that_ends_in_mid_batch_crowns_the_leader(job, must_have):
    rows = [{**row, "must": "yes" if must_have and row["id"] in (0, 10, 20) else ""} for row in ROWS]
    # The search ends in the third round. Must-haves take 18 more calls to confirm, and 11 for the winner.
    calls = SEARCHED + CONFIRMATION + 65 + (18 + 11) * must_have
    study(job, 2, f"calls = {calls}", rows, 'must_have = "must"')
    result = job.run("fix 3-8", "fix 3-8 as well")  # two equals, of which neither can outrun the other
    state = job.state
    assert verdicts(result) == ["keep", "noise"] and state.batches[1].cut and result.stop == "calls"
    assert "experiment 1 led when the budget ended" in result.experiments[1].decision.reason
    assert result.outcome.verdict == "confirmed" and len(job.server.calls) <= calls
    assert not must_have or {"0", "10", "20"} <= {sample.case for sample in state.kept[0].samples}
    job.project.run("verify")


@pytest.mark.slow
def test_under_a_ceiling_a_winner_is_not_asked_any_case_twice(job):
    result = study(job, 2, "calls = 600").run("fix 3-8", "Be kind.", "Be brief.")
    assert verdicts(result) == ["keep", "noise", "noise"]
    assert set(Counter((call.system, call.user) for call in job.server.calls).values()) == {1}
    assert len(job.state.of_best[job.state.best]) == SEARCHED


@pytest.mark.slow
def test_when_the_winner_breaks_a_must_have_the_runner_up_is_kept(job):
    rows = [{**row, "must": "yes" if row["id"] == 0 else ""} for row in ROWS]
    job.server.script = lambda call: (
        {"label": "bug"} if "careless" in call.system and call.user.split()[1] == "0" else answer(call)
    )
    result = study(job, 2, rows=rows, measure='must_have = "must"').run("fix 3-9, careless", "fix 3-6")
    assert verdicts(result) == ["discard", "keep"] and result.experiments[0].decision.detail["must_have"] == ["0"]
    job.project.run("verify")


@pytest.mark.slow
def test_a_gain_on_the_development_cases_alone_wins_nothing(job):
    def script(call):
        shown = "tuned" in call.system and call.user.split()[1] in job.ids("development")
        return {"label": truth(call.user)} if shown else answer(call)

    job.server.script = script
    assert verdicts(study(job, 2).run("tuned", "Be kind.")) == ["noise", "noise"]


@pytest.mark.slow
def test_a_plateau_is_not_overshot_and_does_not_count_a_winners_siblings(job):
    result = study(job, 4, "plateau = 3").run("fix 3-8", *(f"Note {n}." for n in range(9)))
    assert verdicts(result) == ["keep"] + ["noise"] * 5 and result.stop == "plateau"


@pytest.mark.slow
def test_the_brief_after_a_batch_does_not_make_too_much_of_the_losers(job):
    briefs = []
    notes = [f"Note {n}." for n in range(3)]
    study(job, 4, "experiments = 5").run("fix 3-8", *notes, lambda task: briefs.append(task.brief) or "Last.")
    assert "Nothing was kept in the last" not in briefs[0] and "gains nothing" not in briefs[0]
    assert briefs[0].count("of 60 cases, and was tested no further") == 3


@pytest.mark.slow
def test_kills_in_mid_batch_repeat_no_call(job):
    project, kills, running = job.project, [SEARCHED + 10, SEARCHED + 40, SEARCHED + 90, SEARCHED + 220], []

    def script(call):
        if kills and call.n >= kills[0]:
            kills.pop(0)
            running[-1].kill()
        return answer(call)

    job.server.script = script
    more = from_file("fix 3-5", "break 0-2", "fix 6-9") + "uncertain = 9"
    job.study(ROWS, f"{SIZES}batch = 3", more, model="concurrency = 1")
    running.append(project.spawn("run", "--yes"))
    while running[-1].wait(timeout=240) == -9:
        running.append(project.spawn("resume"))
    assert not kills and project.verdicts() == ["keep", "discard", "keep"]
    # A winner answers afresh, so its request comes twice: once in its batch, and once as the best.
    winners = {call.system for call in job.server.calls if "fix" in call.system}
    for (system, _), times in Counter((call.system, call.user) for call in job.server.calls).items():
        assert times <= (2 if system in winners else 1)
    assert len(job.server.calls) <= job.state.measurements + len(job.state.unscored)
    project.run("verify")


@pytest.mark.slow
def test_workers_and_macro_f1(job):
    more = from_file("fix 3-5", "break 0-2", "fix 6-9") + "[parallel]\nworkers = 3"
    job.study(ROWS, f'{SIZES}metric = "macro_f1"', more)
    plan = job.project.run("run", "--yes").text
    assert "Up to 3 proposals from one best" in " ".join(plan.split())
    assert job.project.verdicts() == ["keep", "discard", "keep"]
    job.project.run("verify")


@pytest.mark.slow
def test_a_program_that_crashes_in_a_batch_holds_up_no_sibling(job):
    program = """
        read _ n _
        grep -q boom prompt.txt && exit 1
        grep -q all prompt.txt && set -- billing bug delivery && shift $((n % 3)) && echo $1 || echo bug
    """
    job.project.write({"app.sh": program})
    base = MEASURE.replace('model = "target"', 'command = "sh app.sh"')
    job.study(ROWS, f"{SIZES}batch = 3", '[sandbox]\nmode = "off"', base=base)
    result = job.run("boom", "all", "Be kind.")
    assert verdicts(result) == ["crash", "keep", "noise"]
    job.project.run("verify")


@pytest.mark.slow
def test_each_try_gets_its_verdict_at_once(job):
    study(job, 4).project.run("start", "--yes")
    from keepgain.report.view import site_of
    from keepgain.study.place import find_place

    prompt = site_of(find_place(job.project.root), job.state).workdir().path / "prompt.txt"
    for line, verdict in (("break 0-2", "discard"), ("fix 3-8", "keep")):
        prompt.write_text(f"{PROMPT}{line}\n")
        job.project.run("try", "-m", line, status=None)
        assert job.state.experiments[-1].verdict == verdict
    assert {each.role for each in job.state.experiments} == {ExperimentRole.OUTSIDE}
    job.project.run("verify")


def test_a_study_of_cost_has_no_batches(job):
    with pytest.raises(InputError, match="judged one by one"):
        study(job, 2, measure='objective = "cost"').run()


def test_a_forecast_starts_level_and_ends_as_the_sum():
    best = {str(n): float(n % 4 > 0) for n in range(100)}
    rng, strata = random.Random(1), Strata(best)
    differences = {unit: float(rng.random() < 0.8) - score for unit, score in best.items()}
    assert strata.forecast({}).lead == pytest.approx(0)
    whole = strata.forecast(differences)
    assert (whole.lead, whole.variance) == (sum(differences.values()), 0)


def test_the_better_half_goes_on_and_the_hopeless_are_not_called_outrun():
    strata = Strata({str(n): float(n >= 50) for n in range(100)})
    seen = [*range(15), *range(50, 65)]

    def forecast(fixed, broken):
        return strata.forecast({str(n): float(n < fixed) - (50 <= n < 50 + broken) for n in seen})

    forecasts = {1: forecast(7, 2), 2: forecast(0, 12), 3: forecast(9, 2), 4: forecast(8, 2)}
    assert survivors(forecasts, Bounds.of(0), room=2) == ([3, 4], [1])


@pytest.mark.parametrize(
    ("verdict", "low", "high", "words"),
    [
        ("keep", 0.01, 0.2, "better"),
        ("keep", -0.01, 0.2, "probably better"),
        ("noise", 0.0148, 0.0315, "better"),
        ("noise", -0.01, 0.2, "not shown to be better"),
        ("discard", -0.2, 0.01, "probably worse"),
        ("discard", -0.2, -0.01, "worse"),
    ],
)
def test_a_reason_agrees_with_its_interval(verdict, low, high, words):
    assert standing(verdict, low, high) == words
