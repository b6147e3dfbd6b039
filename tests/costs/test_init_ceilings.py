"""Every study that `init` writes with a paid role has a dollar cap, or `init` says why not."""

import tomllib

import pytest
from support import skills
from support.tickets import as_csv, tickets
from typer.testing import CliRunner

from keepgain.cli.init.text import DEFAULT_MODELS
from keepgain.cli.setup import app
from keepgain.engine.plan import make_plan
from keepgain.engine.session import open_session
from keepgain.schedule import terms
from keepgain.study.place import find_place
from keepgain.study.schema import Study

PROMPT = "--cases cases.csv"
COMMAND = "--yes --command true --editable a.py"
SKILL = "notes"


@pytest.fixture
def init(project, monkeypatch):
    skill = "---\nname: notes\ndescription: Takes notes.\n---\n1. Greet.\n"
    monkeypatch.chdir(project.write({"cases.csv": as_csv(tickets(700)), "notes/SKILL.md": skill}).root)
    monkeypatch.setattr("keepgain.cli.skill.write_plan", lambda *_: None)

    def run(flags):
        done = CliRunner().invoke(app, ["init", "--force", *flags.split()], catch_exceptions=False)
        return Study.model_validate(tomllib.loads(project.read("keepgain.toml"))), done.output

    return run


@pytest.mark.parametrize("model", DEFAULT_MODELS.values())
@pytest.mark.parametrize("kind", [PROMPT, COMMAND, SKILL])
def test_a_default_model_has_a_price_and_so_a_cap(init, kind, model):
    study, told = init(f"{kind} --model {model}")
    assert study.budget.usd == 20
    assert "at most $20" in told


def test_a_prompt_study_suits_a_reasoning_model_and_a_bad_night(init):
    study, _ = init(PROMPT)
    target = study.models["target"]
    assert (target.name, target.effort, target.max_output_tokens) == ("gpt-6-luna", "low", 4096)
    assert study.budget.uncertain >= 0.002 * study.budget.calls + 2 * target.concurrency
    assert init(f"{PROMPT} --model openai:other")[0].models["target"].effort is None


def test_a_skills_cap_covers_its_confirmation_and_stays_near_the_likely_bill(init, project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")  # a plan makes no call
    project.write({"notes/SKILL.md": f"{skills.HEAD}{'Say what the note is about. ' * 1500}"})
    study, _ = init(f"{SKILL} --model anthropic:claude-sonnet-5-5")
    project.write({"keepgain.plan.json": skills.plan(48)})
    with open_session(find_place(project.root)) as session:
        plan = make_plan(session)
    assert 1.2 * plan.survey.terms.confirm_usd < study.budget.usd < 2.5 * plan.survey.terms.confirm_usd
    assert dict(plan.rows)["Dollars"].startswith(f"${study.budget.usd:,.2f} at worst; likely about $")
    assert not any("budget" in warning for warning in plan.warnings)


def test_the_ceilings_grow_with_the_price_and_the_experiments(init):
    dear = init(f"{PROMPT} --model openai:gpt-6.2-sol")[0].budget
    long = init(f"{PROMPT} --model openai:gpt-6.2-sol --experiments 200")[0].budget
    assert dear.usd > 100
    assert long.calls == 10 * dear.calls
    assert long.usd > 9 * dear.usd


@pytest.mark.parametrize("kind", [PROMPT, COMMAND, f"{SKILL} --model openai:gpt-6-luna"])
def test_claude_can_make_every_experiment_at_its_limit(init, kind):
    study, _ = init(f"{kind} --proposer claude")
    assert study.budget.usd >= study.proposer[0].usd * study.budget.experiments


@pytest.mark.parametrize(
    ("flags", "why", "remedy"),
    [
        (f"{PROMPT} --model openai:unheard-of", "unheard-of has no listed price", "usd_per_mtok"),
        (f"{PROMPT} --proposer anthropic:unheard-of", "unheard-of has no listed price", 'api = "anthropic"'),
        (f"{PROMPT} --proposer codex", "codex cannot stop", "`usd` to [proposer]"),
        (f"{COMMAND} --proposer gemini", "gemini cannot stop", "`usd` to [proposer]"),
        (f"{SKILL} --model agent:claude", "agent:claude cannot be held", "a model with a key"),
    ],
)
def test_without_a_dollar_cap_it_says_why_and_caps_the_calls(init, flags, why, remedy):
    study, told = init(flags)
    assert study.budget.usd is None
    assert f"There is no dollar cap, only one of {study.budget.calls:,} paid calls: {why}" in told
    assert remedy in told


@pytest.mark.parametrize("flags", [COMMAND, f"{COMMAND} --proposer ./edit.sh", f"{PROMPT} --model local:some/model"])
def test_a_study_that_pays_nobody_hears_nothing_of_dollars(init, flags):
    study, told = init(flags)
    assert study.budget.usd is None
    assert "dollar" not in told


@pytest.mark.parametrize("usd", [None, 20.0])
def test_a_schedules_approval_says_when_only_calls_are_capped(init, usd):
    approved = {"editable": [], "data": [], "recipients": [], "secrets": [], "calls": 500, "usd": usd}
    approved |= dict.fromkeys(["public", "minutes", "paid_commands", "submissions", "sandbox"], 0)
    spend = dict(terms.describe(init(COMMAND)[0], approved, "repository", "results"))["Spend"]
    assert ("no dollar cap" in spend) == (usd is None)
