import os
from pathlib import Path

import pytest
from support.climb import BENCH, climb, make, reasons, to, verdicts


def test_a_change_outside_editable_or_a_repeat_is_invalid_and_unmeasured(project):
    cheats = {
        "echo 'echo ms: 50' > bench.sh": "edits bench.sh",
        "echo '#' >> keepgain.toml": "edits keepgain.toml",
        "chmod +x bench.sh": "changes the mode of bench.sh",
        "mv tests/test.sh src/": "removes or renames tests/test.sh",
        "mkdir out; mv src/other out/": "adds out/other",
        "echo > tests/conftest.sh": "adds tests/conftest.sh",
        "ln -s ../bench.sh src/link": "symlink",
        "ln -sf /etc/passwd src/value": "symlink",
        "echo 120 > src/value": None,
        "echo 120 > src/value; true": "repeat of experiment 9",
        "true": "changes nothing",
    }
    files = {"tests/test.sh": "true\n", "src/other": "other\n"}
    status = climb(project, list(cheats), files=files, editable=["src/**", "*.toml"])
    for experiment, why in zip(status["experiments"], cheats.values(), strict=True):
        if why:
            assert (experiment["verdict"], experiment["measurements"]) == ("invalid", 0)
            assert why in experiment["reason"]
    assert verdicts(status)[8] == "discard"


def test_frozen_files_are_verified_after_measuring_too(project):
    steps = ["echo 'echo \"echo ms: 50\" > bench.sh' > src/hook; echo 90 > src/value", *to(110)]
    status = climb(project, steps, bench=f"{BENCH}sh src/hook\n", files={"src/hook": ":\n"})
    assert verdicts(status) == ["invalid", "discard"]
    assert "changed bench.sh, which is frozen" in reasons(status)[0]


def test_an_agent_that_commits_and_leaves_scratch_folders_still_makes_a_candidate(project):
    step = """echo 90 > src/value; git commit -qam mine; echo new > src/new
    mkdir -p notes/deep src/__pycache__; echo x > notes/deep/n; echo x > src/__pycache__/c; echo x > .agent.log
    git init -q nested; chmod 500 notes/deep"""
    status = climb(project, [step, "test -e notes || test -e nested || echo 80 > src/value"])
    assert verdicts(status) == ["keep", "keep"]
    assert project.git("diff", "--name-only", "main", status["branch"]).split() == ["src/new", "src/value"]


def test_a_proposer_has_no_hidden_file_and_no_way_to_one_through_git(project, tmp_path):
    look = f"(ls -R; git log --all -p; git cat-file --batch-all-objects --batch; git remote -v) > {tmp_path}/seen"
    steps = [f"{look}; echo 90 > src/value", "echo mine > src/answers.secret"]
    files = {"src/answers.secret": "forty-two\n"}
    status = climb(
        project, steps, bench=f"grep -q two src/answers.secret && {{ {BENCH} }}", files=files, hidden=["*.secret"]
    )
    assert verdicts(status) == ["keep", "invalid"]
    seen = (tmp_path / "seen").read_text(errors="replace")
    assert "bench.sh" in seen and "forty-two" not in seen and "\nanswers.secret" not in seen
    assert project.git("show", f"{status['branch']}:src/answers.secret") == "forty-two"


@pytest.mark.slow
def test_an_implausible_score_needs_a_check_to_vouch_for_it(project, tmp_path):
    status = climb(project, to(0, 0.001))
    assert verdicts(status) == ["invalid", "invalid"] and "implausible" in reasons(status)[0]
    checks = [{"command": "! grep wrong src/value"}, {"command": f"echo >> {tmp_path}/slow", "when": "keep"}]
    status = climb(project, to("1 wrong", 200, 1), checks=checks)
    assert verdicts(status) == ["invalid", "discard", "keep"]
    assert (tmp_path / "slow").read_text().count("\n") == 3  # the baseline, the keep and the confirmation


def test_the_owners_dirty_staged_and_untracked_files_and_hooks_are_left_alone(project):
    make(project, to(90), files={"staged": "a\n", "dirty": "a\n"})
    project.write({"staged": "b\n", "dirty": "b\n", "untracked": "c\n", "src/value": "7\n"})
    project.write({".git/hooks/reference-transaction": "#!/bin/sh\ntouch hooked\n"})
    project.git("add", "staged")
    before = project.git("status", "--porcelain"), (project.root / ".git/index").read_bytes()
    done = project.run("run", "--yes", env={"GIT_INDEX_FILE": str(project.root / ".git/index")})
    assert "Uncommitted changes to dirty, src/value, staged" in done.stdout
    assert (project.root / ".git/index").read_bytes() == before[1]
    assert project.git("status", "--porcelain") == before[0] and not list(project.root.rglob("hooked"))
    assert project.read("src/value") == "7\n" and project.status()["outcome"]["baseline"] == 100
    assert project.git("worktree", "list").count("\n") == 0 and not os.listdir(Path(os.environ["KEEPGAIN_SCRATCH"]))  # noqa: PTH208
