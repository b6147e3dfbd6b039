"""Ordinary repositories, and ordinary things that their owners do in mid-run."""

import subprocess
from pathlib import Path

import pytest
from support.climb import BENCH, climb, edit_study, make, to, verdicts, wait_for
from support.project import KEEPGAIN, Project

import keepgain


@pytest.mark.slow
def test_a_submodule_a_tag_and_unnormalised_line_ends(project, tmp_path):
    library = Project(tmp_path / "library").write({"n": "5\n"}).commit()
    bench = f"git describe --tags | grep -q v1 && test -e vendor/lib/n && touch src/value && {{ {BENCH} }}"
    make(project, to(90, 95, 80), bench=bench, files={"run.bat": b"echo\r\n", "src/x.bat": b"echo\r\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "vendor/lib")
    project.write({".gitattributes": "*.bat text eol=crlf\n"}).git("add", ".gitattributes")
    project.git("commit", "-qm", "more")
    project.git("tag", "v1")
    status = project.json("run", "--yes")
    assert verdicts(status) == ["keep", "discard", "keep"]
    assert project.git("diff", "--name-only", "main", status["branch"]) == "src/value"
    assert project.read("vendor/lib/n") == "5\n"


def test_an_uncommitted_proposer_that_edits_beside_itself_edits_the_copy(project):
    make(project, proposer={"command": "python mine.py"}, budget={"experiments": 1})
    project.write(
        {"mine.py": "import pathlib\n(pathlib.Path(__file__).resolve().parent / 'src/value').write_text('90')"}
    )
    assert verdicts(project.json("run", "--yes")) == ["keep"]
    assert project.read("src/value") == "100\n"


def test_an_editable_link_to_the_owners_file_is_refused(project):
    (make(project, git=False).root / "src/link").symlink_to(project.root / "bench.sh")
    assert "symlink" in project.run("check", status=2).stderr


@pytest.mark.slow
def test_a_plain_folder_may_hold_the_runs_output_and_swap_a_folder_for_a_file(project):
    make(project, ["rm -r src/p; echo file > src/p; echo 90 > src/value"], git=False, files={"src/p/q": "x\n"})
    with (project.root / "out.txt").open("w") as output:
        subprocess.run([*KEEPGAIN, "run", "--yes"], cwd=project.root, stdout=output, check=True)
    project.run("promote", "--yes")
    assert project.read("src/p") == "file\n"


def test_check_is_not_reused_once_linked_data_has_changed(project):
    bench = 'echo "ms: $(($(cat data) + $(head -n 1 src/value)))"'
    make(project, ["echo >> src/value"], bench=bench, link=["data"]).write({"data": "100\n"}).run("check")
    assert verdicts(project.write({"data": "10\n"}).json("run", "--yes")) == ["noise"]


@pytest.mark.slow
def test_a_merge_by_hand_can_still_be_promoted(project):
    project.git("merge", climb(project, to(90))["branch"])
    assert "Promoted" in project.run("promote", "--yes").stdout


@pytest.mark.slow
def test_an_outside_proposer_works_from_its_folder_and_loses_no_edit(project):
    make(project, proposer=None, budget={"experiments": 1}, files={".gitignore": "lib/\nkeepgain.toml\n"})
    started = project.json("start", "--yes")
    inside = Project(started["workdir"]).write({"src/value": "90\n", "src/lib/new": "x\n"})
    project.git("checkout", "-q", "--orphan", "other")
    project.git("rm", "-qrf", "src")
    project.commit()
    tried = inside.json("try", "-m", "one")
    assert (tried["verdict"], tried["scratch"], tried["stop"]) == ("keep", ["src/lib/new"], "experiments")
    edit_study(project, "budget", experiments=5)
    project.git("checkout", "-q", project.status()["branch"])
    assert inside.write({"src/value": "80\n"}).json("try", "-m", "two")["left"] == 3
    said = inside.write({"src/value": "70\n"}).run("finish").stderr
    assert project.git("show", f"{said.split('It is commit ')[1][:12]}:src/value") == "70"
    assert project.git("show", f"{said.split('The best is ')[1][:12]}:src/value") == "80"


@pytest.mark.parametrize("edits_meanwhile", [False, True])
@pytest.mark.slow
def test_a_killed_try_can_be_typed_again(project, tmp_path, edits_meanwhile):
    bench = f"grep -q 90 src/value && mkdir {tmp_path}/once && sleep 300\n{BENCH}"
    make(project, bench=bench, proposer=None, measure={"timeout": 200})
    workdir = Path(project.json("start", "--yes")["workdir"])
    (workdir / "src/value").write_text("90\n")
    process = project.spawn("try", "-m", "one")
    wait_for((tmp_path / "once").exists)
    process.kill()
    process.wait()
    if edits_meanwhile:
        (workdir / "src/new").write_text("x\n")
        project.run("resume")
        assert (workdir / "src/new").exists()
    tried = project.json("try", "-m", "one")
    assert project.verdicts() == ["keep", "noise"][: 1 + edits_meanwhile]
    assert (tried["n"], (workdir / "src/value").read_text()) == (1 + edits_meanwhile, "90\n")


def test_resume_does_not_end_a_run_whose_proposer_was_a_function(project):
    def interrupted(task):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        keepgain.run(make(project, proposer=None).root, proposer=interrupted)
    assert "keepgain.resume" in project.run("resume", status=2).stderr
    assert project.status()["state"] == "interrupted"
