import json
import re
from pathlib import Path

import pytest
from support.climb import BENCH, NOISY, climb, copies, edit_study, make, reasons, to, verdicts

import keepgain


def test_a_noisy_gain_is_kept_on_a_branch_and_confirmed(project):
    status = climb(project, to(70, 140, "70 again"), bench=NOISY, measure={"min_gain": "10%"})
    assert (status["state"], status["stop"], status["rule"]) == ("finished", "experiments", "bayes")
    assert verdicts(status)[:2] == ["keep", "discard"]
    outcome = status["outcome"]
    assert outcome["verdict"] == "confirmed"
    assert 0.27 < outcome["low"] <= outcome["gain"] <= outcome["high"] < 0.33
    assert status["spend"]["calls"] == 0 and status["spend"]["usd"] is None
    assert re.fullmatch(r"autoresearch/[a-z]{3}\d+", status["branch"])
    assert project.git("log", "--reverse", "--format=%s", f"main..{status['branch']}").startswith("experiment: step 1")
    assert status["experiments"][1]["commit"] in project.git("for-each-ref", "refs/keepgain")
    assert project.git("status", "--porcelain") == "" and project.read("src/value") == "100\n"
    assert copies() == []


def test_a_run_with_nothing_to_find_says_so(project):
    text = make(project, to(120)).run("run", "--yes").stdout
    assert project.status()["outcome"]["verdict"] == "unchanged"
    assert "No gain" in text and "Confirmed" not in text


@pytest.mark.parametrize(
    ("rule", "bench", "measurements"),
    [("single", NOISY, 1), ("margin", NOISY, 5), ("thrifty", NOISY, 1), ("exact", BENCH, 2)],
)
def test_each_rule_takes_its_number_of_measurements(project, rule, bench, measurements):
    status = climb(project, to(50, 90), bench=bench, referee={"rule": rule}, measure={"cost": "dear"})
    assert (status["rule"], verdicts(status)) == (rule, ["keep", "discard"])
    assert status["experiments"][0]["measurements"] == measurements
    assert status["outcome"]["verdict"] == "confirmed"


@pytest.mark.parametrize(("experiments", "rule"), [(20, "bayes"), ("unlimited", "thrifty")])
def test_auto_is_thrifty_where_proposals_are_free_and_only_time_is_limited(project, experiments, rule):
    proposer = {"kind": "search", "command": None, "values": {"SIZE": {"min": 1, "max": 9}}}
    budget = {"experiments": experiments, "minutes": 5}
    make(project, bench=NOISY, files={"src/settings.py": "SIZE = 1\n"}, proposer=proposer, budget=budget)
    assert project.json("check")["rule"] == rule


@pytest.mark.slow
def test_only_an_explicit_yes_starts_a_run_and_check_is_reused(project, tmp_path):
    make(project, to(90), bench=f"echo >> {tmp_path}/count\n{BENCH}")
    plan = project.run("check").stdout
    for row in ("Noise", "Smallest detectable gain", "Rule", "Expected time", "could be gamed", "no sandbox"):
        assert row in plan
    measured = (tmp_path / "count").read_text()
    for answer in ("", "sure\n"):
        assert "not a yes" in project.run("run", stdin=answer, status=2).stderr
    assert (tmp_path / "count").read_text() == measured
    assert project.git("branch", "--list", "autoresearch/*") == ""
    project.run("run", stdin="yes\n")
    assert project.verdicts() == ["keep"]


def test_removing_code_at_no_loss_is_kept_and_marked(project):
    steps = ["rm src/dead", "tr -d '\\n' < src/lines > x; echo ' ' >> x; echo '  ' >> x; mv x src/lines"]
    status = climb(project, steps, files={"src/dead": "unused\n" * 5, "src/lines": "a\nb\nc\n"})
    assert verdicts(status) == ["keep", "noise"]
    assert status["experiments"][0]["simpler"]
    assert status["outcome"]["verdict"] == "unconfirmed"


@pytest.mark.slow
def test_a_crash_goes_back_with_its_last_50_lines_twice_at_most(project, tmp_path):
    bench = f"grep -q boom src/value && {{ seq -f 'line %g.' 80; exit 1; }}\n{BENCH}"
    mends = f'cp "$KEEPGAIN_BRIEF" {tmp_path}/brief; ([ $KEEPGAIN_REPAIR = 1 ] && echo 80 || echo boom) > src/value'
    never = f"echo $KEEPGAIN_REPAIR >> {tmp_path}/turns; echo boom $KEEPGAIN_REPAIR > src/value"
    status = climb(project, [mends, never], bench=bench, checks=[{"command": "! grep boom src/value"}])
    assert verdicts(status) == ["keep", "crash"]
    brief = (tmp_path / "brief").read_text()
    assert "line 31." in brief and "line 80." in brief and "line 30." not in brief
    assert (tmp_path / "turns").read_text().split() == ["0", "1", "2"]
    assert project.git("rev-list", "--count", f"main..{status['branch']}") == "1"


def test_a_plateau_counts_valid_experiments_only(project):
    steps = [*to(101), "echo >> bench.sh", *to(102, 50)]
    status = climb(project, steps, budget={"plateau": 2, "experiments": "unlimited"})
    assert (status["stop"], verdicts(status)) == ("plateau", ["discard", "invalid", "discard"])


@pytest.mark.parametrize(("command", "count", "why"), [("exit 7", 3, "status 7"), ("true", 10, "changes nothing")])
def test_a_proposer_that_gives_only_junk_stops_the_run(project, command, count, why):
    status = make(project, proposer={"command": command}).run("run", "--yes", status=1)
    assert why in " ".join(status.stdout.split("Stopped")[1].split())
    assert (project.status()["stop"], len(project.verdicts())) == ("proposer", count)


def test_minutes_end_an_unlimited_run(project):
    proposer = {"command": "sleep 0.2; echo $((100 + KEEPGAIN_EXPERIMENT)) > src/value"}
    assert climb(project, proposer=proposer, budget={"minutes": 0.02})["stop"] == "minutes"


@pytest.mark.slow
def test_proposers_take_turns_and_one_on_a_plateau_rests(project):
    proposers = [
        {"kind": "command", "command": f"echo $((100 {sign} KEEPGAIN_EXPERIMENT)) > src/value"} for sign in "+-"
    ]
    status = climb(project, proposer=proposers, budget={"experiments": 13})
    turns = [experiment["proposer"] for experiment in status["experiments"]]
    assert turns == ["command", "command-2"] * 5 + ["command-2"] * 3


@pytest.mark.slow
def test_an_outside_agent_drives_start_try_and_finish(project):
    make(project, proposer=None, budget={"experiments": 3})
    assert "keepgain start" in project.run("run", "--yes", status=2).stderr
    started = project.json("start", "--yes")
    value = Path(started["workdir"], "src/value")
    assert "src/**" in Path(started["brief"]).read_text()
    assert "not finished" in project.run("promote", "--yes", status=3).stderr
    status = project.status()
    assert (status["state"], status["outcome"], status["workdir"]) == ("waiting", None, started["workdir"])
    assert "not finished" in project.run("start", "--yes", status=3).stderr
    value.write_text("80\n")
    tried = project.json("try", "-m", "$(touch x) `y`\nsecond line")
    assert (tried["n"], tried["verdict"], tried["hypothesis"]) == (1, "keep", "$(touch x) `y` second line")
    value.write_text("90\n")
    assert "discard" in project.run("try", "-m", "worse").stdout
    assert value.read_text() == "80\n"
    value.unlink()
    tried = project.json("try", "-m", "break it")
    assert (tried["verdict"], tried["stop"]) == ("crash", "experiments") and "src/value" in tried["output"]
    assert "keepgain finish" in project.run("try", "-m", "more", status=2).stderr
    outcome = project.json("finish")["outcome"]
    assert (outcome["verdict"], outcome["gain"]) == ("confirmed", pytest.approx(0.2))
    assert project.json("finish")["outcome"] == outcome
    assert copies() == []


def test_the_python_api(project):
    study = make(project, proposer=None, budget={"experiments": 9}).root

    def propose(task):
        if task.n == 2:
            raise ValueError("oops")
        if task.n == 4:
            raise keepgain.Exhausted
        (task.workdir / "src/value").write_text(f"{100 - 10 * task.n}\n")
        return f"down to {100 - 10 * task.n}"

    result = keepgain.run(study, proposer=propose)
    assert [experiment.verdict for experiment in result.experiments] == ["keep", "crash", "keep"]
    assert (result.outcome.verdict, result.outcome.gain) == ("confirmed", pytest.approx(0.3))
    waiting = keepgain.start(study / "keepgain.toml", from_best=True)
    assert (waiting.workdir / "src/value").read_text() == "70\n" and waiting.branch == f"{result.branch}-2"
    (waiting.workdir / "src/value").write_text("50\n")
    assert keepgain.try_(study, hypothesis="halve").verdict == "keep"
    assert keepgain.resume(study).state == "waiting"
    assert keepgain.finish(study).outcome.gain == pytest.approx(0.5)


def test_the_study_may_not_change_what_a_run_is_judged_by(project):
    make(project, proposer=None).run("start", "--yes")
    edit_study(project, "measure", direction="higher")
    assert "`measure`" in project.run("try", "-m", "x", status=2).stderr
    assert project.json("finish", "--abandon")["outcome"]["verdict"] == "unchanged"


def test_the_confirmation_uses_unseen_seeds_fresh_paths_and_its_own_command(project, tmp_path):
    bench = f'echo "${{1:-search}} $KEEPGAIN_SEED $PWD $(cat src/value)" >> {tmp_path}/log\n'
    bench += '[ "$1" = other ] && echo "ms: 100" && exit\n' + NOISY
    status = climb(project, to(60), bench=bench, measure={"confirm_command": "sh bench.sh other"})
    assert (verdicts(status), status["outcome"]["verdict"]) == (["keep"], "unconfirmed")
    rows = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    search, pairs, stress = [row for row in rows if row[0] == "search"], rows[-80:-20], rows[-20:]
    assert {row[3] for row in stress} == {"60"} and len({row[1] for row in pairs + stress}) == 50
    for column in (1, 2):
        assert not {row[column] for row in search} & {row[column] for row in pairs}
    assert all(one[1] == other[1] and one[3] != other[3] for one, other in zip(pairs[::2], pairs[1::2], strict=True))
    assert len({row[1] for row in pairs}) == 30
    assert {row[3] for row in pairs[::2]} == {"60", "100"}


def test_a_gain_on_a_fixed_seed_is_claimed_for_that_input_only(project):
    assert "on this input only" in climb(project, to(90))["outcome"]["notes"][0]


@pytest.mark.slow
def test_a_candidate_that_is_sometimes_far_slower_shows_a_worse_mean(project, tmp_path):
    bench = f"""echo >> {tmp_path}/$(cat src/value)$1; read v < src/value
    [ "$1$v" = slow95 ] && [ $(($(wc -l < {tmp_path}/95slow) % 7)) = 0 ] && echo "ms: 200" && exit
    echo "ms: $v.$(($$ % 10))"
    """
    measure = {"confirm_command": "sh bench.sh slow", "min_gain": "3%"}
    outcome = climb(project, to(95), bench=bench, measure=measure, referee={"rule": "sequential"})["outcome"]
    assert "mean disagrees" in outcome["notes"][0] and "worse" in outcome["notes"][0]


@pytest.mark.slow
def test_a_study_in_a_subfolder_works_from_there(project):
    make(project, git=False)
    for name in ("src", "bench.sh"):
        (project.root / "app").mkdir(exist_ok=True)
        (project.root / name).rename(project.root / "app" / name)
    study = project.read("keepgain.toml").replace("./propose.sh", "echo 80 > src/value").replace("= 0", "= 1")
    project.write({"app/fast.toml": study}).commit()
    assert verdicts(json.loads(project.run("--study", "app/fast.toml", "run", "--yes", "--json").stdout)) == ["keep"]
    project.run("promote", "--study", "app/fast.toml", "--yes")
    assert project.read("app/src/value") == "80\n"
    assert "no run" in project.run("status", status=2).stderr


@pytest.mark.slow
def test_in_advisory_mode_each_keep_waits_for_a_person(project):
    make(project, to(90, 80), referee={"review": True})
    assert "keepgain review" in project.run("run", "--yes", status=3).stderr
    assert project.status()["state"] == "blocked"
    assert "+90" in project.run("review", "--reject").stdout
    project.run("resume", status=3)
    project.run("review", stdin="yes\n")
    status = project.json("resume")
    assert verdicts(status) == ["discard", "keep"] and "turned it down" in reasons(status)[0]


ABLATION = {
    "steps": ["echo 10 > src/a", "echo 30 > src/b"],
    "files": {"src/a": "0\n", "src/b": "0\n"},
    "bench": 'read a < src/a; read b < src/b; echo "ms: $((100 - (a > b ? a : b)))"\n',
}


@pytest.mark.slow
def test_ablation_after_the_confirmation_only_reports(project):
    status = climb(project, **ABLATION)
    findings = [change["finding"] for change in project.json("ablate")["changes"]]
    assert findings == ["does not earn its place", "earns its place"]
    assert "fixed" in project.run("ablate", "--drop", status=2).stderr
    assert project.git("rev-parse", status["branch"]) == status["experiments"][1]["commit"]


def test_ablation_before_the_confirmation_drops_what_is_idle(project):
    status = climb(project, **ABLATION, referee={"ablate": True, "simplicity": False})
    assert project.git("diff", "--name-only", "main", status["branch"]) == "src/b"
    assert status["outcome"]["gain"] == pytest.approx(0.3)
