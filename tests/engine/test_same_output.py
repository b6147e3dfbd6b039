"""Checks with `same_output`, through the real command."""

import json
from contextlib import closing

import pytest
from support.climb import climb, make, reasons, to, verdicts, wait_for
from support.cluster import Cluster

OUTPUT = {"command": "sh out.sh", "same_output": True}
FILES = {
    "out.sh": '. src/code\necho "first line"\nresult "$KEEPGAIN_SEED"\n',
    "src/code": 'result() { echo "got $1"; }\n',
}


def edit(body, score):
    """An experiment that is faster, and gives `result` this body."""
    return f"echo {score} > src/value; cat > src/code <<'END'\nresult() {{ {body}; }}\nEND"


def refusal(project, script, **check):
    make(project, files={"out.sh": script}, checks=[OUTPUT | check])
    return project.run("check", status=2).stderr


def test_a_change_to_the_output_is_invalid_and_a_harmless_one_is_confirmed(project):
    steps = [edit('echo "got 7"', 50), edit('printf "got %s\\n" "$1"', 60)]
    status = climb(project, steps, files=FILES, checks=[OUTPUT])
    assert verdicts(status) == ["invalid", "keep"]
    seed = reasons(status)[0].partition("KEEPGAIN_SEED=")[2].split()[0]
    assert f"at line 2: expected 'got {seed}\\n', got 'got 7\\n'" in reasons(status)[0]
    assert status["outcome"]["verdict"] == "confirmed"
    project.run("verify")


@pytest.mark.slow
def test_a_mismatch_on_some_seeds_is_not_retried_away(project, tmp_path):
    once = tmp_path / "once"
    wrong_once = f'if [ -e {once} ]; then echo "got $1"; else touch {once}; echo wrong; fi'
    wrong_on_odd = '[ $(($1 % 2)) = 1 ] && echo wrong || echo "got $1"'
    fails_on_odd = '[ $(($1 % 2)) = 1 ] && exit 3 || echo "got $1"'
    steps = [edit(wrong_once, 50), edit(wrong_on_odd, 51), edit(fails_on_odd, 52), *to(90)]
    status = climb(project, steps, files=FILES, checks=[OUTPUT])
    assert verdicts(status) == ["invalid", "invalid", "invalid", "keep"]


@pytest.mark.slow
def test_candidates_are_compared_with_the_baseline_and_not_the_best(project):
    files = FILES | {"src/code": 'result() { echo "$1 1.00"; }\n'}
    steps = [edit('echo "$1 1.04"', 90), edit('echo "$1 1.08"', 80)]
    status = climb(project, steps, files=files, checks=[OUTPUT | {"tolerance": 0.05}])
    assert verdicts(status) == ["keep", "invalid"]
    assert "1.00" in reasons(status)[1]


@pytest.mark.slow
def test_the_confirmation_uses_unseen_seeds(project, tmp_path):
    seen, frozen = tmp_path / "seen", tmp_path / "frozen"
    only_known = f'if [ ! -e {frozen} ]; then echo $1 >> {seen}; fi; grep -qx $1 {seen} && echo "got $1" || echo wrong'
    make(project, files=FILES, checks=[OUTPUT], proposer=None, budget={"experiments": 1})
    workdir = project.json("start", "--yes")["workdir"]
    project.write({f"{workdir}/src/value": "50\n", f"{workdir}/src/code": f"result() {{ {only_known}; }}\n"})
    assert project.json("try", "-m", "right on the seeds that it has seen")["verdict"] == "keep"
    frozen.touch()
    outcome = project.json("finish")["outcome"]
    assert outcome["verdict"] == "unconfirmed"
    assert "got 'wrong\\n'" in outcome["reason"]


@pytest.mark.slow
def test_a_keep_that_proves_wrong_later_is_named_and_never_confirmed(project, tmp_path):
    trap, bad = tmp_path / "trap", tmp_path / "bad"
    latent = f'if [ -e {trap} ]; then rm {trap}; echo $1 > {bad}; fi; grep -qsx $1 {bad} && echo wrong || echo "got $1"'
    steps = [edit(latent, 50), f"touch {trap}; {to(40)[0]}", *to(30)]
    status = climb(project, steps, files=FILES, checks=[OUTPUT])
    assert verdicts(status) == ["keep", "invalid", "invalid"]
    assert all(reason.startswith("an earlier keep is wrong") for reason in reasons(status)[1:])
    assert status["outcome"]["verdict"] == "unconfirmed"


@pytest.mark.slow
def test_hidden_inputs_are_compared_in_the_confirmation_and_never_shown(project):
    files = FILES | {"secret": "swordfish\n", "held.sh": '. src/code\nresult "$(cat secret) $KEEPGAIN_SEED"\n'}
    steps = [edit("cat secret", 50), edit('echo "got ${1#* }"', 40)]
    checks = [OUTPUT | {"confirm_command": "sh held.sh"}]
    status = climb(project, steps, files=files, checks=checks, hidden=["secret"])
    assert verdicts(status) == ["invalid", "keep"]
    assert "at line 2 of `KEEPGAIN_SEED=" in reasons(status)[0]
    assert status["outcome"]["verdict"] == "unconfirmed"
    state = project.root / ".keepgain/default"
    assert "swordfish" not in json.dumps(status)
    assert not [
        path for path in state.glob("l*/**/*") if path.suffix in (".md", ".jsonl") and "swordfish" in path.read_text()
    ]
    assert "swordfish" in next(state.glob("logs/*/1.log")).read_text()
    assert "got swordfish" in next(state.glob("logs/*/confirmation.log")).read_text()


@pytest.mark.slow
def test_large_and_binary_outputs_are_compared_whole(project):
    files = FILES | {"src/code": "result() { echo $1; head -c 3000000 /dev/zero; printf '\\376'; }\n"}
    files["out.sh"] = '. src/code\nresult "$(printf %010d $KEEPGAIN_SEED)"\n'
    steps = [edit("echo $1; head -c 3000000 /dev/zero; printf '\\377'", 50)]
    status = climb(project, steps, files=files, checks=[OUTPUT])
    assert "at byte 3,000,012: expected fe, got ff" in reasons(status)[0]


@pytest.mark.slow
def test_seeds_on_which_the_baseline_fails_are_no_verdict(project, tmp_path):
    begun = tmp_path / "begun"
    files = FILES | {"out.sh": f"[ -e {begun} ] && [ $(($KEEPGAIN_SEED % 4)) = 0 ] && exit 1\n{FILES['out.sh']}"}
    status = climb(project, [f"touch {begun}; {to(50)[0]}"], files=files, checks=[OUTPUT])
    assert (verdicts(status), status["outcome"]["verdict"]) == (["keep"], "confirmed")


@pytest.mark.slow
def test_a_kill_in_a_comparison_resumes_on_the_same_seed(project, tmp_path):
    seeds = tmp_path / "seeds"
    hangs_once = f"echo $1 >> {seeds}; [ $(wc -l < {seeds}) = 1 ] && sleep 100; echo wrong"
    make(project, [edit(hangs_once, 50)], files=FILES, checks=[OUTPUT])
    run = project.spawn("run", "--yes")
    wait_for(lambda: seeds.exists() and seeds.read_text())
    run.kill()
    run.wait()
    assert verdicts(project.json("resume")) == ["invalid"]
    first, second = seeds.read_text().split()
    assert first == second


@pytest.mark.slow
@pytest.mark.ray
def test_a_ray_worker_compares_output(project):
    with closing(Cluster(["only"])) as cluster:
        make(
            project, [edit("echo wrong", 50), *to(60)], files=FILES, checks=[OUTPUT], parallel={"ray": cluster.address}
        )
        status = project.json("run", "--yes", env=cluster.env)
    assert (verdicts(status), status["outcome"]["verdict"]) == (["invalid", "keep"], "confirmed")
    assert "got 'wrong" in reasons(status)[0]


@pytest.mark.slow
def test_a_study_of_cases_compares_output(project):
    rows = "".join(f"{json.dumps({'input': str(n), 'expected': str(n + 1)})}\n" for n in range(24))
    files = FILES | {"cases.jsonl": rows}
    files["answer.sh"] = "read -r n; echo $((n + (n % 4 ? $(cat src/value) : 1)))\n"
    measure = {"cases": "cases.jsonl", "command": "sh answer.sh", "grader": "number", "metric": None, "direction": None}
    measure |= {"input": "input", "expected": "expected", "development": 4, "validation": 10, "heldout": 10}
    options = {"measure": measure, "checks": [OUTPUT], "editable": ["src/value", "src/code"]}
    make(project, files=files | {"out.sh": "od -N8 -x /dev/urandom\n"}, **options)
    assert "differs from itself" in project.run("check", status=2).stderr
    status = climb(project, [edit("echo wrong", 1), *to(1)], files=files, **options)
    assert verdicts(status) == ["invalid", "keep"]
    assert "got 'wrong" in reasons(status)[0]


def test_a_baseline_that_differs_from_itself_is_refused_before_the_run(project):
    said = refusal(project, 'echo "$KEEPGAIN_SEED"; od -N8 -x /dev/urandom\n')
    assert "The baseline differs from itself" in said
    assert "first at line 2" in said


@pytest.mark.slow
def test_an_empty_output_is_refused(project):
    assert "prints nothing" in refusal(project, 'echo "$KEEPGAIN_SEED" >&2\n')


@pytest.mark.slow
def test_an_output_that_ignores_the_seed_gets_a_warning_and_its_path_is_no_difference(project):
    make(project, files={"out.sh": "pwd\n"}, checks=[OUTPUT])
    plan = project.json("check")
    assert any("If it ignores the seed" in warning for warning in plan["warnings"])
    assert ["Check", "sh out.sh (must print what the baseline prints, on fresh seeds)"] in plan["plan"]


@pytest.mark.slow
def test_a_tolerance_needs_same_output(project):
    assert "Add same_output = true" in refusal(project, "echo 1\n", same_output=False, tolerance=0.1)
