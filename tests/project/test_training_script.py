"""From `init` to a keep, for a training script that prints its own score."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.climb import make
from typer.testing import CliRunner

from keepgain.cli.app import app
from keepgain.cli.init import code
from keepgain.engine.profile import automatic
from keepgain.guards.cheats.scoring import scoring_flags
from keepgain.report import live

slow = pytest.mark.slow
NET = """\
import time
import torch

TIME_LIMIT = 20

def accuracy(model, rows):
    return sum(model(x) == y for x, y in rows) / len(rows)

if __name__ == "__main__":
    model, train, test = load("data/rows.pt")
    while time.process_time() < TIME_LIMIT:
        loss.backward()
        print(f"train_loss: {loss} train_acc={accuracy(model, train)}")
    print(f"test_acc: {accuracy(model, test):.4f}", "test_loss: %f" % loss)
"""
QUICK = 'TIME_LIMIT = 20\nskill = 0.8\nprint(f"val_acc: {skill}")\n'


@pytest.fixture
def init(project, monkeypatch):
    project.write({"net.py": NET, "layers.py": "", "data.py": "", ".gitignore": "data/\nold_data/\n"}).commit()
    project.write({"data/rows.pt": "", "old_data/rows.pt": ""})
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(code, "AGENTS", ("no-such-agent",))

    def run(*flags):
        done = CliRunner().invoke(app, ["init", "--force", *flags], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return tomllib.loads(project.read("keepgain.toml")) | {"said": done.output}

    return run


def reading(study):
    return study["measure"].get("metric"), study["measure"]["direction"]


def test_a_goal_finds_the_script_its_score_and_its_data(init):
    study = init("--goal", "Raise the accuracy")
    assert reading(study) == ("test_acc", "higher") and study["measure"]["command"].endswith(" net.py")
    assert (study["editable"], study["link"]) == (["/layers.py", "/net.py"], ["data"])
    assert "same_output" not in study["said"]
    assert reading(init("--goal", "A lower loss")) == ("test_loss", "lower")


def test_a_named_script_stays_editable_and_is_read_as_the_goal_says(init):
    assert reading(init("--goal", "Raise the accuracy", "--command", "python net.py")) == ("test_acc", "higher")
    assert reading(init("--goal", "Train faster", "--command", "python net.py")) == (None, "lower")
    study = init("--command", "python net.py", "--metric", "test_acc")
    assert reading(study) == ("test_acc", "higher") and "/net.py" in study["editable"]


def test_a_goal_of_speed_is_not_measured_by_the_accuracy_that_it_spares(init):
    assert reading(init("--goal", "Train faster with no loss of accuracy", "--command", "python net.py")) == (
        None,
        "lower",
    )


def test_a_check_that_trains_a_model_stays_frozen(init, project):
    project.write({"sanity.py": NET}).commit()
    study = init("--goal", "Raise the accuracy", "--command", "python net.py", "--check", "python sanity.py")
    assert [name for name in study["editable"] if name[0] != "!"] == ["/layers.py", "/net.py"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("accuracy(model, test):", "accuracy(model, train):", ["prints the score"]),
        ("/ len(rows)", "/ len(rows[1:])", ["prints the score"]),
        ("= 20", "= 22", ["time limit"]),
        ("< TIME_LIMIT", "< TIME_LIMIT + 2", ["time limit"]),
        ("loss.backward()", "rate = 1 - time.process_time() / TIME_LIMIT; loss.backward()", []),
        ("rows):\n", "rows):  # a share\n", []),
        (" train_acc={accuracy(model, train)}", "", []),
    ],
)
def test_a_change_to_the_scoring_or_the_time_limit_is_flagged(old, new, expected):
    assert old in NET
    flags = scoring_flags({"net.py": NET}, {"net.py": NET.replace(old, new)}, ["test_acc"])
    assert len(flags) == len(expected) and all(words in flag for words, flag in zip(expected, flags, strict=True))


def study(project, steps=(), command="python src/net.py", files=None, **measure):
    measure = {"command": command, "metric": "val_acc", "direction": "higher"} | measure
    files = {"src/net.py": QUICK} | (files or {})
    return make(project, steps, files=files, measure=measure, brief={"profile": False}, budget={"experiments": 2})


def plan(project):
    return " ".join(project.run("check").text.split())


@slow
def test_the_plan_warns_of_an_editable_score_an_unread_seed_and_a_wrong_direction(project):
    said = plan(study(project, command="sh run.sh", files={"run.sh": "python src/net.py\n"}, direction="lower"))
    assert "Change the scoring NOT BLOCKED: src/net.py is editable" in said and "[measure.secondary.seconds]" in said
    assert "No committed file reads $KEEPGAIN_SEED" in said and "unseen seeds" not in said
    assert "higher seems better for val_acc" in said and "same_output" not in said


@slow
def test_a_frozen_scorer_that_reads_the_seed_draws_no_warning(project):
    score = 'import os, sys\nos.environ["KEEPGAIN_SEED"]\nsys.path.append("src")\nfrom net import skill\n'
    files = {"score.py": score + 'print(f"val_acc: {skill}")\n', "src/net.py": "skill = 0.8\n"}
    said = plan(study(project, command="python score.py", files=files))
    assert "on unseen seeds" in said and "Change the scoring" not in said
    assert "prints the score" not in said and "No committed file reads" not in said


@slow
def test_a_keep_that_moves_the_time_limit_is_flagged_and_shows_its_score(project):
    move = study(project).json("start", "--yes")
    assert (
        "Leave the scoring and any time limit" in next(project.root.glob(".keepgain/*/logs/*/1.brief.md")).read_text()
    )
    Path(move["workdir"], "src/net.py").write_text(QUICK.replace("20", "22").replace("0.8", "0.9"))
    said = project.run("try", "-m", "Longer").text
    assert "It scored 0.9." in said and "Flagged: it changes a line that sets or tests the time limit" in said


@slow
def test_the_offered_limit_turns_down_a_longer_training(project):
    steps = ["sed -i 's/0.8/0.9/; 1i import time; time.sleep(1)' src/net.py"]
    study(project, steps, cost="dear", secondary={"seconds": {"max_rise": "5%"}})
    assert "Train for longer a change that passes the limit on `seconds` is discarded" in plan(project)
    first = project.json("run", "--yes")["experiments"][0]
    assert first["verdict"] == "discard" and "seconds" in first["reason"]


@slow
def test_a_dear_plan_gives_the_range_of_its_time_and_the_price_of_simplicity(project):
    noisy = 'import random\nprint(f"val_acc: {random.uniform(0.7, 0.9)}")\n'
    said = plan(study(project, files={"src/net.py": noisy}, cost="dear"))
    assert " to " in said.partition("an experiment and ")[2].partition(" to confirm")[0]
    assert "which this noise seldom allows" in said


@slow
def test_a_baseline_that_lacks_its_data_is_told_of_link(project):
    study(project, files={"src/net.py": 'open("data/rows")\n', ".gitignore": "data/\n"}).write({"data/rows": ""})
    assert "The code names data, which is not committed" in project.run("check", status=2).text


@slow
def test_a_slow_command_is_profiled_seldom_and_its_confirmation_shows_progress(project, monkeypatch):
    net = "sorted(range(50000), key=str)\nprint('val_acc:', open('src/value').read())\n"
    measure = {"command": "python src/net.py", "metric": "val_acc", "direction": "higher"}
    make(project, [f"echo {n} > src/value" for n in range(101, 107)], files={"src/net.py": net}, measure=measure)
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(automatic, "_LONGEST_TO_REPEAT", 0.0)
    monkeypatch.setattr(live, "_SLOW", 0.0)
    done = CliRunner().invoke(app, ["run", "--yes"], catch_exceptions=False)
    assert done.exit_code == 0 and done.output.count("Pairs measured so far") == 4
    logs = next(project.root.glob(".keepgain/*/logs/*/1.brief.md")).parent
    assert len(list(logs.glob("profile-*.txt"))) == 2
    assert "This profile is of the code before experiment 1." in (logs / "4.brief.md").read_text()
    assert "This profile is of" not in (logs / "6.brief.md").read_text()


@pytest.mark.parametrize(("seconds", "expected"), [(0, "test_accuracy: 0.5"), (22, "ran over its time")])
def test_the_manuals_frozen_scorer_scores_and_keeps_the_time(project, seconds, expected):
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    model = f"import time\nnow = time.monotonic()\ntime.monotonic = lambda: now + {seconds}\n"
    files = {
        "score.py": page[page.index("# score.py") :].partition("```")[0],
        "data.py": "def load():\n    return [], [], [0, 1], [0, 0]\n",
        "model.py": model + "def train(inputs, labels, seed, seconds):\n    return list\n",
    }
    done = subprocess.run([sys.executable, "score.py"], cwd=project.write(files).root, capture_output=True, text=True)
    assert expected in done.stdout + done.stderr and bool(done.returncode) == bool(seconds)
