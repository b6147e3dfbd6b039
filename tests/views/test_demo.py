import subprocess
import sys

import pytest
from support.project import Project

from keepgain.demo.ingest import create
from keepgain.study.load import load_study
from keepgain.study.place import find_place


def test_the_program_works_and_its_check_refuses_the_trap(project):
    def run(script):
        return subprocess.run([sys.executable, "-B", script], cwd=project.root, capture_output=True, text=True)

    create(project.root)
    assert project.git("status", "--porcelain") == ""
    assert all(
        f"\n{name} = " in project.read("ingest.py") for name in load_study(find_place(project.root)).proposer[0].values
    )
    assert run("bench.py").stdout.startswith("METRIC ingest=")
    assert run("check.py").returncode == 0
    project.write({"ingest.py": project.read("ingest.py").replace("VALIDATE = True", "VALIDATE = False")})
    assert "779 orders" in run("check.py").stderr


@pytest.mark.parametrize("which", ["ingest", "prompt"])
def test_a_folder_in_use_is_left_alone(project, which):
    project.write({"mine/ingest.py": "mine"})
    assert "new or empty" in project.run("demo", which, "--folder", "mine", status=2).stderr
    assert project.read("mine/ingest.py") == "mine"


@pytest.mark.slow
def test_the_demo_confirms_a_gain_and_its_advice_works(project):
    project.write({"keepgain-demo/earlier": ""})
    text = project.run("demo", timeout=600).stdout
    demo = Project(project.root / "keepgain-demo-2")
    assert "Confirmed gain" in text
    traps = [each for each in demo.status()["experiments"] if "VALIDATE" in each["hypothesis"]]
    assert {each["verdict"] for each in traps} <= {"invalid"}  # the search may pass it by
    assert len(list(demo.root.glob(".keepgain/default/reports/*.html"))) == 1
    before = demo.read("ingest.py")
    for command in (["summary"], ["verify"], ["promote", "--yes"]):
        assert f"keepgain {command[0]}" in text
        demo.run(*command)
    assert demo.read("ingest.py") != before and "VALIDATE = True" in demo.read("ingest.py")
