"""What the other commands say after a drop, and after a promotion that confirmed again."""

import pytest
from support.skills import HEAD, World, add_step, plan, study

pytestmark = pytest.mark.slow
THREE = [f"echo 80 > src/{part}; echo shrink the {part} table; exit" for part in "abc"]


def test_the_tables_still_hold_the_search_and_status_says_what_became_of_each_keep(parts):
    project = parts(THREE)
    search = project.json("run", "--yes")["run"]
    project.run("drop", 2, "-m", "a cheat")
    assert "shrink the b table  (dropped by the owner: a cheat)" in project.run("status").stdout
    assert "shrink the b table` (dropped)" in project.run("summary").stdout

    assert "Not promoted: 3." in project.run("promote", "--only", "1", "--yes").stdout

    assert "1 promoted; 2 dropped; 3 not chosen" in project.run("status").stdout
    status = project.status()
    assert status["search"] == search != status["run"]
    assert project.run("export", "results.tsv").stdout == project.run("export", "results.tsv", "--run", search).stdout
    for text in (project.run("summary").stdout, project.run("export", "experiments.md").stdout):
        assert "| shrink the c table |" in text and "Confirmed gain: +4% " in text and "+12%" not in text
    assert f"an earlier run: {search}.1." in project.run("ablate").stdout
    assert "Not promoted" not in project.run("promote", "--yes").stdout

    project.root.joinpath(f".keepgain/default/ledgers/{search}.jsonl").unlink()
    assert "3 promoted" in project.run("status").stdout
    assert "its ledger is gone" in project.run("verify").stdout


def test_a_search_that_is_promoted_after_a_no_to_its_subset_is_the_run_that_commands_mean(parts):
    project = parts(THREE)
    search = project.json("run", "--yes")["run"]
    assert "--only 1,3" in project.run("promote", "--only", "1", "3", status=2).stderr
    project.run("promote", "--only", "1", status=2)
    project.run("promote", "--yes")
    status = project.status()
    assert (status["run"], status["promoted"], status["next"]) == (search, True, "keepgain run")
    assert "and the promotion to it" in project.run("verify").stdout
    assert "promoted already" in project.run("hold", status=2).stderr


def test_a_lifted_drop_and_a_promoted_hold_leave_the_archive_and_a_drop_names_its_branch(parts):
    project = parts(THREE[:2])
    project.run("run", "--yes")
    project.run("promote", "--branch", "fast")
    for _ in range(2):
        assert "`promote --branch` made (fast)" in project.run("drop", 1, "-m", "doubtful").stdout
        assert len(project.json("archive")["objections"]) == 1
        project.run("drop", 1, "--undo")
    project.run("hold", "-m", "after the release")
    assert ["release" in each["text"] for each in project.json("archive")["objections"]] == [True]
    project.run("promote", "--yes")
    assert "withdrawn" not in project.run("archive").stdout


def test_a_best_with_a_dropped_keep_does_not_go_to_the_official_grader(parts, tmp_path):
    sent = tmp_path / "sent"
    project = parts(THREE[:2], official={"command": f"cat src/a >> {sent}; sh bench.sh", "metric": "ms", "quota": 9})
    workdir = project.root / project.json("start", "--yes")["workdir"]
    for part in "ab":
        (workdir / "src" / part).write_text("80\n")
        project.run("try", "-m", part)
    project.run("finish")
    project.run("drop", 1)
    before = sent.read_text()
    assert "a change that you dropped" in project.run("submit", "--yes", status=2).stderr
    assert sent.read_text() == before
    project.run("promote", "--yes")
    assert "480" in project.run("submit", "--yes").stdout


def test_a_skill_is_confirmed_again_on_new_cases_and_its_export_keeps_the_patches(project):
    with World([add_step("2. Sign, Thank."), add_step("3. Date.", after="2. Sign, Thank.")]) as world:
        files = {"keepgain.toml": study(world, experiments=2), "keepgain.plan.json": plan()}
        project.write(files | {"notes/SKILL.md": HEAD + "1. Greet.\n"}).commit().run("run", "--yes")
        assert "cases that no run has used" in project.run("drop", 2).stdout
        assert "skill plan --more" in project.run("promote", "--yes", status=3).stderr
        shown = project.write({"keepgain.plan.json": plan(36)}).run("promote", "--yes").stdout
    assert "on 12 held-out cases that no run had used" in shown
    assert project.read("notes/SKILL.md") == HEAD + "1. Greet.\n2. Sign, Thank.\n"
    project.run("verify")
    project.run("export", "--output", "out")
    assert [len(list(project.root.glob(f"out/runs/notes/*/{name}"))) for name in ("*_1_patch.md", "conf*")] == [1, 2]
