"""`check` reports all that is wrong at once."""

import pytest

from keepgain.measures.command.survey import slow_checks
from keepgain.study.salvage import salvage

STUDY = """
editable = ["src/**", "lib/**", "app/**"]
goall = "Faster"
[measure]
command = "echo a: 1"
metric = ["a", "b"]
direction = "lower"
secondary.c = {}
[[checks]]
command = "echo first is wrong; exit 1"
[[checks]]
command = "true"
[[checks]]
command = "echo third is wrong; exit 2"
when = "keep"
[proposer]
kind = "model"
model = "openai:gpt-6-luna"
[budget]
experiments = "many"
"""


@pytest.mark.slow
def test_every_kind_of_mistake_is_in_one_report(project):
    project.write({"src/a": "1", "keepgain.toml": STUDY}).commit()
    said = project.run("check", status=2).stderr
    for part in ("`goall`", "`budget.experiments`", "'lib/**'", "'app/**'", "OPENAI_API_KEY", "first is wrong"):
        assert part in said
    for part in ("third is wrong", "the metric `b`", "the metric `c`", "8 things need mending"):
        assert part in said
    assert "the metric `a`" not in said


def test_a_failed_build_does_not_hide_the_rest(project):
    study = 'editable = ["a"]\n[measure]\nbuild = "exit 3"\ncommand = "exit 4"\n[[checks]]\ncommand = "exit 5"\n'
    said = project.write({"a": "1", "keepgain.toml": study}).commit().run("check", status=2).stderr
    assert "3 things need mending" in said and "the build" in said
    assert said.count("may follow from the failed build") == 2


@pytest.mark.slow
def test_a_command_that_fails_with_its_number_is_told_how_to_pass(project):
    project.write({"a": "1"}).commit()
    flags = ["--command", "echo 7 passed; exit 1", "--regex", r"(\d+) passed", "--direction", "higher"]
    project.run("init", *flags, "--editable", "a")
    assert "`|| true`" in project.run("check", status=2).stderr


def study(measure=None, **tables):
    return {"editable": ["a"], "measure": {"command": "x", **(measure or {})}, **tables}


def test_a_misspelt_key_is_put_right_and_a_bad_value_left_out():
    mended = salvage(study({"metrc": "ms", "timeout": []}, proposer={"kind": "agent", "agent": "nobody"}))
    assert (mended.measure.metric, mended.measure.timeout, mended.proposer[0].agent) == ("ms", None, None)


@pytest.mark.parametrize(
    "data",
    [
        study({"usd": "5"}),
        study({"ussd": 5}),
        study({"price": 5}),
        study({"cost": 5}),
        study(sandbox={"mode": "requird"}),
        study(sandbx={"mode": "required"}),
        study({"command": 3}),
        {"measure": {"command": "x"}},
    ],
)
def test_nothing_is_run_where_a_mistake_may_cost_money_or_safety(data):
    assert salvage(data) is None


@pytest.mark.parametrize(("checking", "measuring", "warns"), [(21, 26, True), (9, 1, False), (21, 240, False)])
def test_checks_that_take_much_of_an_experiment_are_pointed_out(checking, measuring, warns):
    assert ('when = "keep"' in "".join(slow_checks(checking, measuring))) is warns
