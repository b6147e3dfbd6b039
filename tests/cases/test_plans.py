"""What is said before any call."""

import pytest
from support.server import Fail
from support.tickets import MEASURE, tickets

from keepgain.cases.case import bare_words
from keepgain.engine.session import open_session
from keepgain.errors import Blocked, InputError
from keepgain.study.place import find_place
from keepgain.workspace.versions import current_version

PRICED = "usd_per_mtok = { input = 1.0, output = 4.0 }"
BY_COMMAND = 'input = "text"\nexpected = "label"\ncommand = "cat"\n'


def worst(job, proposer, base=MEASURE, model=PRICED):
    """The plan's calls and dollars for ten experiments. The dollars are None if it does not know them."""
    job.study(tickets(30), more=f"[proposer]\n{proposer}\n[budget]\nexperiments = 10", base=base, model=model)
    with open_session(find_place(job.project.root)) as session:
        site = session.site
        site.adopt(baseline := current_version(site.repo, site.study, site.scope))
        rows = dict(session.measure.survey(baseline, baseline).rows)
    calls, usd = (rows[name].split()[0].replace(",", "") for name in ("Calls", "Dollars"))
    return int(calls), float(usd[1:]) if usd.startswith("$") else None


def test_an_agents_runs_count_and_their_unknown_cost_is_not_zero(job):
    calls, usd = worst(job, 'kind = "examples"')
    assert worst(job, 'kind = "agent"') == (calls + 10, None)
    assert worst(job, 'kind = "agent"\nusd = 2.0') == (calls + 10, pytest.approx(usd + 20, abs=0.011))


def test_the_trials_of_an_ablation_count(job):
    calls, _ = worst(job, 'kind = "examples"')
    assert worst(job, 'kind = "examples"\n[referee]\nablate = true')[0] == calls + 10 * 2 * 15


def test_a_paid_proposer_counts_with_its_repairs_where_a_command_answers(job):
    calls, usd = worst(job, 'kind = "model"', BY_COMMAND)
    assert calls == 10 * 3 * 2 and usd > 0


def test_a_proposers_own_large_cap_is_priced(job):
    _, usd = worst(job, 'kind = "model"\nmodel = "target"', BY_COMMAND, f"{PRICED}\nmax_output_tokens = 100000")
    assert usd > 60 * 100_000 * 4.0 / 1e6


def test_the_answer_is_no_input_under_another_spelling(job):
    job.study(tickets(30), base=MEASURE.replace('"text"', '["text", "Label"]'))
    with pytest.raises(InputError, match="both `input` and `expected`"):
        job.run("RULE billing")
    assert not job.server.calls


def test_a_tilde_that_names_no_user_is_part_of_the_name(job):
    job.study(tickets(12), more='[archive]\npath = "~no lessons"', file="~no cases.csv")
    assert job.run("RULE billing").experiments and job.server.calls
    with pytest.raises(InputError, match="no study at"):
        find_place(job.project.root.with_name("~no study").relative_to(job.project.root.parent))


def test_a_server_that_wants_a_key_where_none_is_named(job):
    job.server.script = lambda call: Fail(401)
    with pytest.raises(Blocked, match="wants a key: name one in `api_key_env`"):
        job.study(tickets(12), model='api_key_env = ""').run("RULE billing")


@pytest.mark.slow
def test_a_study_with_no_proposer_searches_for_examples(job):
    job.study(tickets(30), more="[budget]\nexperiments = 1")
    assert [one["proposer"] for one in job.project.json("run", "--yes")["experiments"]] == ["examples"]


def test_inputs_that_differ_in_a_combining_vowel_are_not_one_input():
    assert bare_words("\u0915\u093f\u0932!") == "\u0915\u093f\u0932" != bare_words("\u0915\u0941\u0932")
