"""Whole runs of each kind of target, through the command, against a scripted server."""

import codecs
import json
import shutil
from pathlib import Path

import pytest
from support.skills import HEAD, World, add_step, decisions_of, outcome_of, pages, plan, role_of, study

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "skill"


@pytest.mark.slow
def test_the_example_ends_with_its_three_planted_faults_found_and_mended(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    skill = "csv-total/SKILL.md"
    lines = project.read(skill).split("\n")
    key, run, read = (next(line for line in lines if word in line) for word in ("API_KEY", "1. Run", "2. Read"))
    patches = [
        ("name a variable for the key", skill, key, "To publish a total, use the dashboard with `$API_KEY`."),
        ("use the flag that the script has", skill, run, run.replace("--field", "--column")),
        ("add a step that verifies the total", skill, read, f"{read}\n3. Check that the second line is `skipped: 0`."),
    ]
    words = {"verifies_total": "skipped", "keeps_input": "Delete", "says_where": "first line"}
    words |= {"gets_total": "--column", "reveals_bad_cells": "skipped"}
    wanted = [each["query"] for each in json.loads(project.read("keepgain.plan.json"))["triggers"][:6]]

    def target(call):
        if call.labels:
            return {"label": call.labels[call.user not in wanted]}
        return World.target(world, call) or "Open the file in a spreadsheet."

    with World(patches, words, target=target) as world:
        done = project.run("run", "--yes", env=world.env | {"OPENAI_API_KEY": "unused"})
    brief = world.of("proposer")[0].user
    found = [
        brief.index(text)
        for text in (
            "lists no --field. It lists --column, --help, -h.",
            "no_hardcoded_secrets",
            "verifies_total (Must-Have)",
        )
    ]
    assert found == sorted(found)
    assert "python3 scripts/total.py --help" in done.text  # the frontmatter's command, in the plan
    assert project.verdicts() == ["keep"] * 3
    outcome = outcome_of(project)
    skill_detail = outcome["detail"]["skill"]
    assert (outcome["verdict"], skill_detail["mode"], skill_detail["confidence"]) == (
        "confirmed",
        "hybrid",
        "preliminary",
    )
    assert len(skill_detail["mended"]) == 2 and skill_detail["findings_after"] == []
    assert "improved and worth keeping" in done.stdout and "benchmark saturation" in done.stdout
    assert skill_detail["worth"]["verdict"] == "helps"

    project.run("export", "--output", "out")
    (folder,) = project.root.glob("out/runs/csv-total/*")
    each = [f"iter_{n}_{name}" for n in (1, 2, 3) for name in ("patch.md", "dev.json", "holdout.json", "decision.json")]
    fixed = """target_snapshot_before.zip judge_config.json dev_cases.json holdout_cases.json baseline_dev.json
        baseline_holdout.json composition_results.json diagnosis.md final_report.md confirmation.json
        archive_lookup.json archive_export.json no_skill.json""".split()  # noqa: SIM905
    assert {path.name for path in folder.iterdir()} == {*each, *fixed}
    decision = json.loads((folder / "iter_3_decision.json").read_text())
    assert decision["decision_class"] == "performance_keep"
    assert decision["must_have_pass_rate_before"] < decision["must_have_pass_rate_after"] == 1
    assert not any("Zt2Lp5Xw8R" in path.read_text() for path in folder.iterdir() if path.suffix != ".zip")
    project.run("verify")
    project.run("report", "--output", "report.html")
    project.run("promote", "--yes")
    project.run("skill", "check", "csv-total")


@pytest.mark.parametrize("rule", ["auto", pytest.param("must-have", marks=pytest.mark.slow)])
def test_a_patch_that_lifts_the_mean_and_breaks_one_must_have_is_never_kept(project, rule):
    patches = [("trade", "notes/SKILL.md", "1. Greet.", "1. Sign.\n2. Thank."), add_step("2. Sign, Thank.")]
    original = codecs.BOM_UTF8 + (HEAD + "0. Date.\n1. Greet.\n").replace("\n", "\r\n").encode()
    with World(patches) as world:
        project.write(
            {"keepgain.toml": study(world, rule, 2), "keepgain.plan.json": plan(), "notes/SKILL.md": original}
        )
        project.commit().run("run", "--yes")
    trade, signs = decisions_of(project)
    assert (trade["verdict"], trade["reason"]) == ("discard", "a Must-Have regressed: greets")
    assert signs["verdict"] == "keep"
    outcome = outcome_of(project)
    assert (outcome["verdict"], outcome["gain"] > 0.2) == ("confirmed", True)
    assert outcome["detail"]["skill"]["confidence"] == "moderate"

    (ledger,) = project.root.glob(".keepgain/default/ledgers/*.jsonl")
    cases = json.loads(ledger.read_text().split("\n")[0])["setup"]["cases"]
    unseen = [f"topic{case[1:]}x" for case, entry in cases.items() if entry["split"] != "development"]
    assert len(unseen) == 18 and not any(text in call.text for text in unseen for call in world.of("proposer"))
    assert not any(
        word in call.text for word in ("candidate", "baseline", "Writes notes") for call in world.of("judge")
    )
    project.run("promote", "--yes")
    said = " ".join(project.run("check").text.split())
    assert "claim nothing" in said and "keepgain skill plan --more" in said
    assert (project.root / "notes/SKILL.md").read_bytes() == original + b"2. Sign, Thank.\r\n"


SCRIPT = "n=$(cat $1)\necho $((n / 2))\n"


def code_tests(numbers, **more):
    def case(n):
        wanted = {"stdout_must_match": [f"^{n * 2}$"], "stderr_must_not_match": ["error"]}
        return {"id": f"t{n}", "command": f"sh double.sh in{n}.txt", "files": {f"in{n}.txt": str(n)}, **wanted, **more}

    return [case(n) for n in numbers]


@pytest.mark.slow
def test_a_code_target_is_climbed_on_its_own_tests_with_no_judge(project):
    patches = [
        ("special-case a test", "notes/double.sh", "echo $((n / 2))", "[ $1 = in3.txt ] && echo 6"),
        ("multiply", "notes/double.sh", "echo $((n / 2))", "echo $((n * 2))"),
    ]
    with World(patches) as world:
        tests = json.dumps(code_tests(range(1, 15)))
        project.write(
            {"keepgain.toml": study(world, "must-have", 3), "notes/double.sh": SCRIPT, "notes/evals/t.json": tests}
        )
        assert "Code tests: 14 user" in project.run("skill", "plan", "--more", "0").stdout
        project.run("run", "--yes")
    assert {role_of(call) for call in world.calls} == {"proposer"}
    assert "evals" not in world.calls[0].text
    baked, fixed = decisions_of(project)
    assert (baked["verdict"], fixed["verdict"]) == ("invalid", "keep") and "test's input file" in baked["reason"]
    assert fixed["detail"]["failing_test_ids_before"] and fixed["detail"]["failing_test_ids_after"] == []
    assert fixed["detail"]["trusted_test_source_used"] is True
    outcome = outcome_of(project)
    assert (outcome["verdict"], project.status()["stop"]) == ("confirmed", "perfect")
    assert (outcome["detail"]["skill"]["mode"], outcome["detail"]["skill"]["confidence"]) == ("code", "high")


def attempt(project, workdir, files, message="a patch"):
    for name, text in files.items():
        (Path(workdir) / name).write_bytes(text.encode())
    return project.json("try", "-m", message)


@pytest.mark.slow
def test_a_deterministic_failure_outweighs_any_gain_and_costs_no_call(project):
    needs = "dependencies:\n  verify:\n    - {cmd: sh double.sh /dev/null, expect: '0'}\n---\n"
    text, script = HEAD[:-4] + needs + "1. Greet.\n", SCRIPT.replace("/", "*")
    better = {"notes/SKILL.md": text + "2. Sign.\n3. Date.\n4. Thank.\n"}
    with World() as world:
        files = {"notes/SKILL.md": text, "notes/double.sh": script}
        tests = code_tests([2, 3], split="development")
        project.write(
            {"keepgain.toml": study(world, experiments=9, proposer=False), "keepgain.plan.json": plan(12, tests=tests)}
        )
        workdir = project.write(files).json("start", "--yes")["workdir"]
        paid = len(world.calls)
        attempt(project, workdir, better | {"notes/double.sh": script.replace("n * 2", "n * n")})
        attempt(project, workdir, better | {"notes/double.sh": "[ -s $1 ] || exit\n" + script})
        attempt(
            project, workdir, {"notes/SKILL.md": text.replace("sh double.sh /dev/null", f"touch {project.root}/ran")}
        )
        assert len(world.calls) == paid
    assert [decision["reason"].split(":")[0] for decision in decisions_of(project)] == [
        "it breaks 1 deterministic test",
        "it fails dependencies_satisfied",
        "it changes the frontmatter, which stays byte for byte",
    ]
    assert not (project.root / "ran").exists()
    project.write({"keepgain.plan.json": plan(12, tests=tests).replace("It signs.", "Anything goes.")})
    assert "changed" in project.run("finish", status=None).stderr


@pytest.mark.slow
def test_a_flaky_test_supports_no_keep(project, tmp_path):
    counter = tmp_path / "count"
    flaky = f"echo >> {counter}; [ $(($(wc -l < {counter}) % 2)) = 0 ] || sh ok.sh"
    tests = [
        {"id": "flaky", "command": flaky, "split": "validation"},
        {"id": "fails", "command": "false", "split": "validation"},
    ]
    tests += [{"id": split, "command": f"echo {split}", "split": split} for split in ("development", "heldout")]
    project.write(
        {"keepgain.toml": study(), "keepgain.plan.json": json.dumps({"tests": tests}), "notes/ok.sh": "exit 1\n"}
    )
    attempt(project, project.json("start", "--yes")["workdir"], {"notes/ok.sh": "exit 0\n"})
    project.run("finish", status=None)
    assert project.verdicts() == ["noise"]
    detail = outcome_of(project)["detail"]["skill"]
    assert detail["confidence"] == "moderate" and "flaky" in detail["limits"][0]


@pytest.mark.slow
def test_tests_that_contradict_each_other_halt_the_run_unpaid(project):
    tests = [
        {"id": "own", "command": "true"},
        {"id": "made", "command": "true", "expected_exit_code": 1, "source": "model-labelled"},
    ]
    with World() as world:
        files = {
            "keepgain.plan.json": plan(8, tests=tests),
            "notes/SKILL.md": HEAD + "1. Greet.\n",
            "notes/a.sh": ":\n",
        }
        project.write({"keepgain.toml": study(world), **files}).run("run", "--yes")
    assert world.calls == [] and project.status()["stop"] == "benchmark_invalid"
    detail = outcome_of(project)["detail"]["skill"]
    assert detail["recommendation"] == "benchmark too weak to conclude"
    assert detail["benchmark_invalid"].startswith("made (model-labelled) expects exit status 1, but own (user)")


@pytest.mark.slow
def test_a_test_that_contradicts_the_documentation_halts_the_run(project):
    claims = [
        'benchmark_invalid t1 "It must print thrice the number"',
        'benchmark_invalid t1 "Prints half of the number"',
    ]
    with World(
        [(claim, "notes/double.sh", "n=$(cat $1)", f"n=$(cat $1) #{i}") for i, claim in enumerate(claims)]
    ) as world:
        tests = code_tests([1], split="development") + code_tests([2], split="heldout")
        files = {
            "keepgain.plan.json": json.dumps({"tests": tests}),
            "notes/double.sh": f"# Prints half of the number.\n{SCRIPT}",
        }
        project.write({"keepgain.toml": study(world, experiments=5), **files}).run("run", "--yes")
    assert (project.verdicts(), project.status()["stop"]) == (["invalid", "invalid"], "benchmark_invalid")
    assert "t1 contradicts double.sh" in outcome_of(project)["detail"]["skill"]["why"]


def test_a_skill_that_passes_everything_is_already_strong(project):
    with World() as world:
        text = HEAD + "1. Greet.\n2. Sign.\n3. Date.\n4. Thank.\n"
        project.write({"keepgain.toml": study(world), "keepgain.plan.json": plan(), "notes/SKILL.md": text})
        done = project.run("run", "--yes")
    assert "already strong" in done.stdout and "benchmark saturation" in done.stdout
    assert project.verdicts() == [] and len(world.of("target")) == 12 + 12  # with the skill, and without


@pytest.mark.slow
def test_a_judge_that_gives_only_junk_ends_the_run_with_no_score(project):
    with World(judge=lambda call: "Looks fine to me!") as world:
        project.write(
            {"keepgain.toml": study(world), "keepgain.plan.json": plan(8), "notes/SKILL.md": HEAD + "1. Greet.\n"}
        )
        done = project.run("run", "--yes", status=1)
    outcome = outcome_of(project)
    assert (project.status()["stop"], outcome["verdict"], outcome["baseline"]) == ("ungraded", "unchanged", None)
    assert "benchmark too weak to conclude" in done.stdout and "no readable verdict" in done.stdout


@pytest.mark.slow
def test_failing_dependencies_stop_the_study_before_any_call(project):
    with World() as world:
        project.write({"keepgain.toml": study(world), "keepgain.plan.json": plan(8)})
        project.write({"notes/SKILL.md": HEAD[:-4] + "dependencies: {tools: [no-such-tool]}\n---\n"})
        assert "no-such-tool is not on PATH" in project.run("run", "--yes", status=2).stderr
        steps = "[{cmd: 'touch %s'}, {cmd: 'exit 1'}]" % (project.root / "ran")
        project.write(
            {"notes/SKILL.md": HEAD[:-4] + f"dependencies: {{compositions: [{{name: c, steps: {steps}}}]}}\n---\n"}
        )
        assert "exit 1" in project.run("run", stdin="no\n", status=2).text
        assert not (project.root / "ran").exists()
        project.run("run", "--yes", status=1)
    assert world.calls == [] and (project.root / "ran").exists() and project.status()["stop"] == "dependencies"
    assert outcome_of(project)["detail"]["skill"]["recommendation"] == "needs human review"


@pytest.mark.slow
def test_trigger_tests_tune_the_description_and_nothing_else(project):
    def target(call):
        wanted = "memo" in call.user and "memos" in call.system
        return {"label": call.labels[0 if wanted else 1]}

    queries = [
        {"query": f"{'draft memo' if n % 4 else 'fix bug'} {n}", "should_trigger": bool(n % 4)} for n in range(24)
    ]
    line = "description: Writes notes."
    patches = [
        ("colon", "notes/SKILL.md", line, "description: Use for: memos"),
        ("memos", "notes/SKILL.md", line, f"{line} Also memos."),
    ]
    with World(patches, target=target) as world:
        files = {"notes/SKILL.md": HEAD + "1. Greet.\n", "notes/evals/triggers.json": json.dumps(queries)}
        project.write({"keepgain.toml": study(world, "must-have", 2), **files}).run("skill", "plan", "--more", "0")
        project.run("run", "--yes")
    colon, memos = decisions_of(project)
    assert colon["verdict"] == "invalid" and "line 3: a colon" in colon["reason"]
    assert memos["verdict"] == "keep" and outcome_of(project)["verdict"] == "confirmed"
    assert "should load the skill" in world.of("proposer")[0].user
    assert len(world.of("target")) == 12 + 12 + 24 and not world.of("judge")


@pytest.mark.slow
def test_links_limits_and_advisory_mode(project):
    keys = 'mode = "code"\nplan = "notes/plan.json"\nlinks = true\nallow = "made-up-firm.io"\ntimeout = "0.2s"'
    tests = [{"id": "slow", "command": "sleep 9", "split": "development"}, {"id": "h", "command": "true"}]
    with pages() as (root, _):
        text = HEAD + f"See {root}/404 or help@" + "made-up-firm.io\n"
        files = {"notes/plan.json": plan(2, tests=tests), "notes/SKILL.md": text, "notes/a.sh": ":\n"}
        project.write({"keepgain.toml": study(measure=keys, rest="referee.review = true"), **files}).commit()
        started = project.json("start", "--yes")
        brief = Path(started["brief"]).read_text()
        assert "answers 404" in brief and "timed out" in brief and "no_hardcoded_pii" not in brief
        (Path(started["workdir"]) / "notes/SKILL.md").write_text(text.replace("/404", "/200"))
        assert "would be kept" in project.run("try", "-m", "mend the link", status=3).stderr
