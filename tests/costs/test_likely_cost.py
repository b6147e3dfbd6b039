"""The plan gives the likely cost beside the worst, and says who pays."""

import re

import pytest
from support import kit, skills
from support.project import Project
from support.server import Say, Server
from support.tickets import Job, classify, tickets

from keepgain.engine.plan import make_plan
from keepgain.engine.session import open_session
from keepgain.study.place import find_place

PRICED = 'effort = "low"\nusd_per_mtok = { input = 1.0, output = 4.0, cached_input = 0.1 }'
COMMAND = 'editable = ["a.txt"]\n[measure]\ncommand = "echo n: 1"\nmetric = "n"\ndirection = "lower"\n'


@pytest.fixture
def job(project):
    with Server(classify) as server:
        yield Job(project, server)


def plan_of(project):
    with open_session(find_place(project.root)) as session:
        plan = make_plan(session)
    return dict(plan.rows), plan.warnings


def dollars(rows):
    """The figures of the row, in order: the worst, then the likely."""
    return [float(figure.replace(",", "")) for figure in re.findall(r"\$([\d,.]+\d)", rows["Dollars"])]


def test_the_likely_cost_is_near_what_the_run_costs(job):
    job.server.script = lambda call: Say(classify(call), usage=(len(call.text) // 4, 160))
    job.study(tickets(60), more="[budget]\nexperiments = 4", model=PRICED)
    worst, likely = dollars(plan_of(job.project)[0])
    job.run("Be brief.", "Be kind.", "Be exact.", "RULE billing")
    assert 0.5 < likely / job.server.usd() < 2
    assert worst > 5 * likely


def test_a_long_prompt_is_priced_as_cached(job):
    job.project.write({"prompt.txt": "Classify the ticket. " * 2_000})
    rows, _ = plan_of(job.study(tickets(60), model=PRICED).project)
    uncached, _ = plan_of(job.study(model=PRICED.replace("0.1", "1.0")).project)
    assert "most of them cached" in rows["Likely cost assumes"]
    assert dollars(rows)[1] < dollars(uncached)[1] / 4


def test_a_cap_below_the_likely_cost_draws_a_warning(job):
    def warned(cap):
        _, warnings = plan_of(job.study(tickets(60), more=f"[budget]\nusd = {cap}", model=PRICED).project)
        return any("probably stop early" in warning for warning in warnings)

    assert warned(0.5)
    assert not warned(20)


def test_each_role_has_its_payer(job, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "TEAM_KEY"):
        monkeypatch.setenv(name, "made-up-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", job.server.root)
    proposer = '[proposer]\nkind = "model"\nmodel = "anthropic:claude-haiku-5-5"'
    rows, _ = plan_of(job.study(tickets(30), more=proposer, model='api_key_env = "TEAM_KEY"').project)
    assert rows["Paid by"] == (
        "the key in $TEAM_KEY, for the target (scripted); "
        "the key in $ANTHROPIC_API_KEY, for the proposer (claude-haiku-5-5)"
    )
    assert rows["Dollars"] == "unknown: a price is not known"


def test_a_command_study_prices_its_proposer_and_its_paid_measurements(job):
    def planned(more):
        return plan_of(job.project.write({"a.txt": "a", "keepgain.toml": COMMAND + more}))

    assert "Dollars" not in planned("")[0]
    rows, warnings = planned("usd = 2\n[budget]\nusd = 30\nexperiments = 10")
    assert dollars(rows) == [30, 2 * (3 + 12 + 8)]
    assert "the run will likely cost $46.00" in warnings[0]
    rows, _ = planned('[proposer]\nkind = "model"\n[budget]\nexperiments = 0' + job.server.table(more=PRICED))
    assert re.fullmatch(r"no limit; likely about \$0\.0\d+ an experiment", rows["Dollars"])


def test_a_kit_and_a_skill_have_both_figures(job, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", job.server.url)
    worst, likely = dollars(plan_of(kit.write_kit(Project(tmp_path / "kit"), model="gpt-6-luna"))[0])
    assert worst > likely > 145 * 256 * 0.5 / 1e6 / 2

    def skill(proposer):
        files = {"notes/SKILL.md": skills.HEAD + "1. Greet.\n", "keepgain.plan.json": skills.plan()}
        study = skills.study(job.server, proposer=proposer)
        return dollars(plan_of(job.project.write(files | {"keepgain.toml": study}))[0])

    alone, proposed = skill(False), skill(True)
    assert proposed[0] > alone[0] > proposed[1] > alone[1] > 0
