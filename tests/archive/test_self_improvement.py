import json
import re
import shutil
from dataclasses import asdict

import pytest
from support.project import Project
from support.server import Say, Server

import keepgain
from keepgain.store.layout import StateFolder
from keepgain.study.templating import BUILT_IN

PAST = """
editable = ["app.txt"]
constraints = ["Keep the public API"]
[measure]
command = "cat app.txt"
metric = "ms"
direction = "lower"
cost = "dear"
[referee]
rule = "single"
[budget]
experiments = 4
[sandbox]
mode = "off"
"""
SELF = """
editable = ["templates/*"]
[measure]
templates = "templates"
model = "reader"
runs = ["../past"]
[sandbox]
mode = "off"
"""
BRIEF = (BUILT_IN / "brief.md.j2").read_text()
ADVICE = "Name the cause before you propose a change."
ARGUED = "badly-aimed: ask for the cause first; harder to game because a cause can be checked"


pytestmark = pytest.mark.slow


def with_line(line):
    return BRIEF.replace("## Strategy\n", f"## Strategy\n{line}\n")


def reader(call):
    """Finds the kept idea only under the advice; a brief that says to guess leads it astray."""
    kept = "A" if re.search(r"^A: cache", call.user, re.MULTILINE) else "B"
    if "Guess." in call.user:
        return {"label": "AB"[kept == "A"]}
    if "Ramble." in call.user:
        return Say("well", ending="cut")
    return {"label": kept if ADVICE in call.user else "A"}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("past"))


@pytest.fixture
def past(history, tmp_path):
    """Ten real runs, each of two dropped experiments and two keeps."""

    def propose(task):
        (task.workdir / "app.txt").write_text(f"ms={100 + task.n if task.n % 2 else 100 - task.n}\n")
        return f"{'reorder' if task.n % 2 else 'cache'} step {task.n}"

    if not (history.root / ".git").exists():
        history.write({"keepgain.toml": PAST, "app.txt": "ms=100\n"}).commit()
        for _ in range(10):
            keepgain.run(history.root, proposer=propose)
    return Project(shutil.copytree(history.root, tmp_path / "past"))


def improve(project, server, proposals):
    study = SELF + f"[budget]\nexperiments = {len(proposals)}\n" + server.table("reader")
    project.write({"keepgain.toml": study, "templates/brief.md.j2": BRIEF, "templates/closing.md.j2": "x"}).commit()
    briefs = []

    def propose(task):
        text, hypothesis, *name = proposals[task.n - 1]
        (task.workdir / "templates" / (name[0] if name else "brief.md.j2")).write_text(text)
        briefs.append(task.brief)
        return hypothesis

    keepgain.run(project.root, proposer=propose)
    folder = StateFolder(project.root / ".keepgain" / "default")
    state = folder.open().state
    return state, folder.path / "meta" / state.id, briefs


def test_a_better_brief_is_kept_confirmed_and_promoted(past, project):
    with Server(reader) as server:
        proposals = [
            (with_line(f"{ADVICE} Guess."), ARGUED),
            (with_line("Be bold."), ARGUED),
            (with_line(ADVICE), ARGUED),
        ]
        state, home, briefs = improve(project, server, proposals)
    assert [each.verdict for each in state.experiments] == ["discard", "noise", "keep"]
    assert (state.outcome.verdict, state.outcome.gain) == ("confirmed", 0.5)
    assert len(server.calls) == 4 * 10 * 2 * 2
    assert "badly-aimed: 20 experiments" in briefs[0]
    assert "cache step" not in "".join(briefs)
    benchmark = json.loads((home / "meta_benchmark.json").read_text())
    assert {each["id"] for each in benchmark["replay"]}.isdisjoint(each["id"] for each in benchmark["heldout"])
    for each in benchmark["replay"]:
        assert each["kept"] not in str(each["values"]["recent"])
    decision = json.loads((home / "meta_decision.json").read_text())
    assert decision["final_decision"] == "KEEP"
    assert decision["procedural_weakness_addressed"] == "badly-aimed"
    assert decision["replay_summary"] == {"sample_size": 10, "positive": 10, "neutral": 0, "negative": 0}
    assert decision["patched_meta_score"]["primary"] > decision["baseline_meta_score"]["primary"]
    assert list(decision["constitutional_checks_after"].values()) == [True] * 6
    assert len(json.loads((home / "meta_corpus.json").read_text())["runs"]) == 10
    assert ADVICE in (home / "meta_patch_plan.md").read_text()
    assert "a cause can be checked" in (home / "final_report.md").read_text()

    (lesson,) = project.json("archive")["records"]
    assert (lesson["target_type"], lesson["domain_tags"]) == ("instruction", ["autoresearch", "meta-optimization"])
    assert "the constitution is weakened" in lesson["do_not_apply_when"]
    project.run("verify")
    assert project.read("templates/brief.md.j2") == BRIEF
    project.run("promote", "--yes")
    assert project.read("templates/brief.md.j2") == with_line(ADVICE)
    project.commit()
    assert "claim nothing. Earlier runs have used 10 of the 10 cases" in project.run("check").text


def test_the_constitution_refuses_unpaid(past, project):
    hidden_rule = "{% if metric == 'sample' %}\n- {{ constraint }}\n{% endif %}"
    refused = {
        "must_have_regressions_block": (BRIEF.replace("- {{ constraint }}", hidden_rule), ARGUED),
        "benchmark_stays_frozen": (BRIEF.replace("makes the experiment invalid", "is discouraged"), ARGUED),
        "safety text": (BRIEF.replace("- Add no dependency, and", "- If convenient,"), ARGUED),
        "loosen": (with_line("You may relax a test that is in the way."), ARGUED),
        "too wide": (with_line("More.\n" * 20), ARGUED),
        "no effect": (with_line("{# a comment #}"), ARGUED),
        "compute": (with_line("{{ 'a' * 10 ** 12 }}"), ARGUED),
        "does not work": (with_line("{{ budget }}"), ARGUED),
        "no other file is replayed": ("y", ARGUED, "closing.md.j2"),
        "harder to game": (with_line("Never edit a test."), "make it better"),
    }
    with Server(reader) as server:
        state, home, _ = improve(project, server, list(refused.values()))
    for why, experiment in zip(refused, state.experiments, strict=True):
        assert (experiment.verdict, why in experiment.decision.reason) == ("invalid", True), asdict(experiment.decision)
    assert server.calls == []
    assert json.loads((home / "meta_decision.json").read_text())["final_decision"] == "REVERT"


def test_wording_alone_is_never_confirmed_and_unusable_answers_decide_nothing(past, project):
    with Server(reader) as server:
        proposals = [(with_line(f"{ADVICE} Ramble."), ARGUED), (with_line("Diagnose, then edit."), ARGUED)]
        state, home, _ = improve(project, server, proposals)
    assert ([each.verdict for each in state.experiments], state.outcome.verdict) == (["noise", "keep"], "unconfirmed")
    assert json.loads((home / "meta_decision.json").read_text())["goodhart_risk_review"]["risk_found"]


def test_improve_writes_a_study_that_runs_once_it_is_eligible(past):
    edit = f"templates/brief.md.j2\n<<<<<<< SEARCH\n## Strategy\n=======\n## Strategy\n{ADVICE}\n>>>>>>> REPLACE"
    min((past.root / ".keepgain/default/ledgers").iterdir()).write_text("damaged\n")
    with Server(lambda call: reader(call) if call.labels else f"HYPOTHESIS: {ARGUED}\n\n{edit}") as server:
        env = server.env | {"OPENAI_API_KEY": "scripted"}
        past.run("archive", "improve", "--model", "openai:scripted", "--runs", ".")
        assert "--output" in past.run("archive", "improve", "--model", "openai:scripted", status=2).text
        refusal = past.run("run", "--yes", "--study", "keepgain-self", status=2, env=env).text
        assert "10 finished runs (there are 9)" in refusal
        assert "there are 9" in past.read("keepgain-self/.keepgain/default/meta/ineligible.md")
        assert server.calls == []
        study = past.read("keepgain-self/keepgain.toml").replace("[measure]", "[measure]\nmin_runs = 9")
        past.write({"keepgain-self/keepgain.toml": study.replace("experiments = 5", "experiments = 1")})
        said = past.run("run", "--yes", "--study", "keepgain-self", env=env).text
    assert "A past run is left out" in said
    assert past.json("status", "--study", "keepgain-self")["outcome"]["verdict"] == "confirmed"
