"""Near misses are tried together, an idea may take two steps, and each experiment leaves a lesson."""

import json
import signal
import sys
from pathlib import Path

import pytest
from support import climb
from support.server import Server

import keepgain
from keepgain.errors import InputError
from keepgain.referee.combination import Lead, is_full, worth_trying
from keepgain.workspace.merge import carry_over

SUM = "cat src/* | awk '{total += $2} END {print \"ms:\", total}'\n"
PARTS = {"src/value": "a 40\nb 30\nc 30\n"}
slow = pytest.mark.slow


def study(project, steps=(), experiments=9, **options):
    """The score is the sum of three parts on adjacent lines. A gain must reach 5% to be kept."""
    options = {"bench": SUM, "files": PARTS, "measure": {"min_gain": "5%"}} | options
    return climb.make(project, steps, budget={"experiments": experiments, **options.pop("budget", {})}, **options)


def part(name, value):
    return f"sed -i 's/^{name} .*/{name} {value}/' src/value"


def set_part(folder, name, value):
    file = Path(folder, "src/value")
    lines = [f"{name} {value}" if line.split()[0] == name else line for line in file.read_text().splitlines()]
    file.write_text("\n".join(lines) + "\n")


def setting(*steps, briefs=None):
    """A function that proposes each step in turn: a part and its value, and what to say."""
    waiting = list(steps)

    def propose(task):
        if briefs is not None:
            briefs.append(task.brief)
        if not waiting:
            raise keepgain.Exhausted
        name, value, *said = waiting.pop(0)
        if name:
            set_part(task.workdir, name, value)
        return "\n".join([f"{name} to {value}", *said])

    return propose


def outline(result):
    return [(each.verdict, each.data.get("combines") or each.data.get("builds_on")) for each in result.experiments]


def best_of(project, result):
    return project.git("show", f"{result.best}:src/value").split()[1::2]


def test_near_misses_are_tried_together_with_no_proposer_call(project):
    briefs = []
    steps = [("a", 37), ("a", 38), ("b", 27, "LESSON: c is the floor")]
    result = keepgain.run(study(project).root, proposer=setting(*steps, briefs=briefs))
    # The second conflicts with the first, and is left out.
    assert outline(result) == [("noise", None)] * 3 + [("keep", [1, 3])]
    assert (best_of(project, result), result.outcome.verdict) == (["37", "27", "30"], "confirmed")
    assert result.experiments[3].hypothesis == "Combine experiments 1, 3: a to 37 + b to 27"
    assert [brief.split()[2] for brief in briefs] == ["1", "2", "3", "5"]
    assert "- #1 a to 37: noise, +3.0%" in briefs[1].partition("## Near misses\nThese are not failures")[2]
    assert "Lesson: A near miss, not a failure: this change in src/value" in briefs[1]
    assert "Its proposer noted: c is the floor" in briefs[3]
    assert "#1 " not in briefs[3].partition("## Near misses")[2]
    assert briefs[3].count("The best now holds this change, as a part of #4") == 2


def test_a_try_builds_on_an_experiment_that_was_not_kept(project):
    folder = keepgain.start(study(project, proposer=None).root).workdir
    set_part(folder, "a", 45)
    assert keepgain.try_(project.root, hypothesis="prepare").verdict == "discard"
    set_part(folder, "b", 10)
    with pytest.raises(InputError, match="No experiment 7"):
        keepgain.try_(project.root, hypothesis="use it", builds_on=7)
    second = keepgain.try_(project.root, hypothesis="use it", builds_on=1)
    assert (second.verdict, second.decision.gain) == ("keep", pytest.approx(0.15))
    assert second.hypothesis == "use it (on top of experiment 1: prepare)"
    assert project.git("rev-parse", f"{second.commit}^") == project.git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    ("first", "edit", "both"),
    [
        ("a\nB\nc\n", "a\nX\nc\n", "a\nX\nc\n"),
        ("A\nb\nC\n", "a\nb\nX\n", "A\nb\nX\n"),
        ("a\nb\nc\nd\n", "a\nb\nc\nd\ne\n", "a\nb\nc\nd\ne\n"),
        ("a\nb\nc\nd\n", "a\nb\nc\ne\n", "a\nb\nc\nd\ne\n"),
    ],
)
def test_the_second_step_wins_its_lines_and_repeats_none(first, edit, both):
    assert carry_over("a\nb\nc\n", edit, first, overrule=True) == both


def test_leads_must_add_up_to_what_the_rule_can_see_and_will_keep():
    leads = [Lead(0.007, 0.01), Lead(0.007, 0.01)]
    assert not worth_trying(leads, 0.0, ending=False)
    assert worth_trying(leads, 0.0, ending=True)
    assert not worth_trying(leads, 0.03, ending=True)
    assert is_full(leads * 2, 0.0)
    assert not is_full(leads * 2, 0.03)
    assert not worth_trying([Lead(0.5, 0.0)], 0.0, ending=True)


@slow
def test_a_combination_stays_within_the_budget(project):
    result = keepgain.run(study(project, experiments=2).root, proposer=setting(("a", 37), ("b", 27)))
    assert (outline(result), result.stop) == ([("noise", None)] * 2, "experiments")


@slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_combination_is_measured_afresh_and_only_once(project, workers):
    clash = "grep -q 'a 37' src/value && grep -q 'b 27' src/value && echo 'ms: 120' && exit\n" + SUM
    study(project, bench=clash, parallel={"workers": workers})
    result = keepgain.run(project.root, proposer=setting(("a", 37), ("b", 27)))
    assert [each for each in outline(result) if each[1]] == [("discard", [1, 2])]
    assert result.outcome.verdict == "unchanged"
    project.run("verify")


@slow
def test_a_combination_comes_before_a_plateau_ends_the_search_and_survives_a_kill(project, tmp_path):
    mark = tmp_path / "measuring"
    hang = f"grep -q 'a 37' src/value && grep -q 'b 27' src/value && mkdir {mark} && sleep 60\n" + SUM
    study(project, [part("a", 37), part("b", 27), part("c", 35)], 4, bench=hang, budget={"plateau": 2})
    process = project.spawn("run", "--yes")
    climb.wait_for(mark.exists)
    process.send_signal(signal.SIGKILL)
    process.wait()
    status = project.json("resume")
    assert climb.verdicts(status) == ["noise", "noise", "keep", "invalid"]
    assert status["experiments"][2]["proposer"] == "combination"
    project.run("verify")


@slow
def test_what_the_owner_dropped_does_not_come_back(project):
    folder = Path(study(project, proposer=None).json("start", "--yes")["workdir"])
    for name, value in ("a", 37), ("b", 27):
        set_part(folder, name, value)
        said = project.run("try", "-m", f"{name} to {value}").stdout
    assert "It is a near miss, not a failure." in said
    assert "Then the near misses 1, 2 were tried together. Experiment 3: keep, +6%" in said
    assert folder.joinpath("src/value").read_text() == "a 37\nb 27\nc 30\n"
    assert "only as a part of experiment 3" in project.run("drop", "1", status=2).text
    assert "closest miss" not in project.run("summary").stdout
    project.run("drop", "3", "-m", "it skips work")
    set_part(folder, "c", 26)
    tried = project.json("try", "-m", "c to 26")
    assert (tried["near_miss"], tried["combinations"]) == (True, [])
    for n in 1, 3:
        assert "The owner refused" in project.run("try", "--from", n, status=2).text
    brief = Path(tried["brief"]).read_text()
    assert "it skips work" in brief
    assert "a to 37" not in brief.partition("## Near misses")[2]
    assert "#1 a to 37: noise" in brief
    assert brief.count("Lesson: The owner dropped this change.") == 3


@slow
def test_try_from_puts_only_the_editable_part_into_the_working_folder(project):
    files = PARTS | {"src/old": "d 5\n", "secret/key": "ANSWER"}
    move = study(project, proposer=None, files=files, hidden=["secret/"]).json("start", "--yes")
    folder = Path(move["workdir"])
    (folder / "src/old").rename(folder / "src/new")
    (folder / "bench.sh").write_text("echo ms: 1\n")
    assert project.json("try", "-m", "move d", "--lesson", "d is unused")["verdict"] == "invalid"
    assert "-m" in project.run("try", status=2).text
    assert "it holds the best and experiment 1" in project.run("try", "--from", 1).stdout
    assert sorted(path.name for path in folder.glob("s*/*")) == ["new", "value"]
    assert (folder / "bench.sh").read_text() == SUM
    (folder / "src/new").write_text("d -5\n")
    tried = project.json("try", "-m", "shrink d")
    assert (tried["verdict"], tried["builds_on"]) == ("keep", 1)
    assert project.git("show", f"{tried['best']}:secret/key") == "ANSWER"
    assert "Its proposer noted: d is unused" in Path(tried["brief"]).read_text()
    assert "was kept" in project.run("try", "--from", 2, status=2).text
    project.run("finish")
    project.run("verify")


@slow
def test_try_from_says_what_it_could_not_keep(project):
    folder = study(project, proposer=None).json("start", "--yes")["workdir"]
    set_part(folder, "a", 45)
    assert "To build on it: keepgain try --from 1" in project.run("try", "-m", "prepare").stdout
    assert "and nothing more" in project.run("try", "--from", 1, "-m", "again", status=2).text
    Path(folder, "src/value").write_text(PARTS["src/value"])
    set_part(folder, "b", 40)
    assert project.json("try", "-m", "other")["builds_on"] is None
    set_part(folder, "a", 20)
    assert "your edit replaced experiment 1's" in project.run("try", "--from", 1, "-m", "go on").stdout
    assert "conflicts with a change that was kept" in project.run("try", "--from", 1, status=2).text


@slow
def test_a_function_takes_a_second_step_in_either_way(project):
    briefs = []
    steps = [("a", 45), ("b", 28, "BUILD ON: 1"), ("", 0, "**Build on:** #2"), ("c", 5), ("", 0, "BUILD ON: 99")]
    result = keepgain.run(study(project).root, proposer=setting(*steps, briefs=briefs))
    assert outline(result) == [("discard", None), ("discard", 1), ("keep", 2), ("crash", None)]
    assert best_of(project, result) == ["45", "28", "5"]
    assert "`BUILD ON: N`" in briefs[1]
    assert "now holds the best with the change of experiment 2" in briefs[3]
    assert "No experiment 99" in result.experiments[3].decision.reason


@slow
def test_a_command_takes_a_second_step(project):
    second = f"""[ -z "$KEEPGAIN_BUILDS_ON" ] && echo 'BUILD ON: 1' && exit\ngrep 'a 45' src/value && {part("b", 5)}"""
    status = study(project, [part("a", 45), second], 2, sandbox={"mode": "auto"}).json("run", "--yes")
    assert climb.verdicts(status) == ["discard", "keep"]
    assert status["experiments"][1]["hypothesis"] == "step 2 (on top of experiment 1: step 1)"


@slow
def test_a_model_takes_a_second_step_and_is_shown_the_first(project):
    def edit(old, new):
        return (
            f"HYPOTHESIS: {new}\nLESSON: saw {old}\nsrc/value\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"
        )

    replies = [edit("a 40", "a 45"), "BUILD ON: 1", edit("a 45", "a 15")]
    with Server(lambda call: replies[call.n - 1]) as server:
        study(project, experiments=2, proposer={"kind": "model", "model": "m", "command": None})
        project.write({"keepgain.toml": project.read("keepgain.toml") + server.table("m")}).commit()
        status = project.json("run", "--yes")
    assert (climb.verdicts(status), status["spend"]["calls"]) == (["discard", "keep"], 3)
    assert "made it worse. Its proposer noted: saw a 40" in server.calls[1].user
    assert "a 45\nb 30" in server.calls[2].user


@slow
def test_an_agent_takes_a_second_step(project, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    agent = tmp_path / "bin/claude"
    agent.write_text(f"""#!{sys.executable}
import json, pathlib, sys
prompt, file = " ".join(sys.argv) + sys.stdin.read(), pathlib.Path("src/value")
if "--version" in sys.argv:
    sys.exit(print("2.1.0 (Claude Code)"))
old, new = ("a 40", "a 45") if "# Experiment 1" in prompt else ("a 45", "a 15")
said = "HYPOTHESIS: " + new if old in file.read_text() else "BUILD ON: 1"
if old in file.read_text():
    file.write_text(file.read_text().replace(old, new))
print(json.dumps({{"type": "result", "subtype": "success", "is_error": False, "result": said, "total_cost_usd": 0.01}}))
""")
    agent.chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{agent.parent}:/usr/bin:/bin")
    study(project, experiments=2, proposer={"kind": "agent", "agent": "claude", "command": None})
    status = project.json("run", "--yes")
    assert (climb.verdicts(status), status["spend"]["calls"]) == (["discard", "keep"], 3)


@slow
def test_lessons_outlast_the_recent_experiments_and_quote_no_hidden_file(project):
    briefs = []
    leaky = "grep -q 'a 41' src/value && cat secret/key && exit 1\n" + SUM
    study(project, experiments=15, bench=leaky, files=PARTS | {"secret/key": "ANSWER"}, hidden=["secret/"])
    steps = [("a", 50, "LESSON: a is in the hot loop"), *[("a", 41)] * 3, *(("b", 31 + n) for n in range(13))]
    keepgain.run(project.root, proposer=setting(*steps, briefs=briefs))
    lessons = briefs[-1].partition("## Lessons of earlier experiments\n")[2].splitlines()
    assert lessons[:2] == [
        "- #1 a to 50: This change in src/value made it worse. Its proposer noted: a is in the hot loop",
        "- #2 a to 41: The idea is untested: this change in src/value could not be scored.",
    ]
    assert "ANSWER" not in json.dumps(briefs)


@slow
def test_a_later_run_is_told_of_a_near_miss(project):
    def saying(*steps):
        propose = setting(*steps, briefs=briefs)
        return lambda task: f"shrink the part {propose(task)}"

    briefs = []
    keepgain.run(study(project).root, proposer=saying(("a", 20), ("b", 29)))
    keepgain.run(project.root, proposer=saying())
    assert "Near misses, not failures: shrink the part b to 29" in briefs[-1]
    assert "- shrink the part b to 29: a near miss, not a failure" in briefs[-1]


@slow
def test_faint_near_misses_are_tried_together_before_the_confirmation(project, tmp_path):
    count = tmp_path / "count"
    bench = f"""echo >> {count}
        grep -q 'a 39' src/value && grep -q 'b 29' src/value && echo 'ms: 80' && exit
        grep -q '[ab] .9' src/value && echo 'ms: 99.2' && exit
        echo "ms: $((99 + $(wc -l < {count}) % 2 * 2))"
    """
    study(project, proposer=None, bench=bench, measure={}, referee={"rule": "thrifty"})
    folder = keepgain.start(project.root).workdir
    for name, value in ("a", 39), ("b", 29):
        set_part(folder, name, value)
        keepgain.try_(project.root, hypothesis=name)
    assert project.verdicts() == ["noise", "noise"]
    result = keepgain.finish(project.root)
    assert (outline(result)[2:], result.outcome.verdict) == ([("keep", [1, 2])], "confirmed")
