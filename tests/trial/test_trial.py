import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.recorder import UNUSED, VALID, line

from keepgain.errors import KeepgainError
from keepgain.study.place import Place
from keepgain.trial import block, host
from keepgain.trial.subject import TrialSubject

FORMATS = Path(__file__).parents[1] / "fixtures" / "formats"


@pytest.fixture(autouse=True)
def agents(state, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(state.root))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    return tmp_path / "codex" / "AGENTS.md"


def follow(instructions, *, used=False):
    """Run the block's command as an agent would: in a shell, from anywhere, with none of our variables."""
    command = instructions.split("```sh\n")[1].split("\n")[0]
    command = command.replace('"used":false', '"used":true') if used else command
    return json.loads(subprocess.run(["/bin/sh", "-c", command], env={}, cwd="/", capture_output=True).stdout)


def test_a_trial_from_start_to_report(project, state, agents):
    agents.parent.mkdir()
    agents.write_text("# Mine\nBe brief.")
    started = project.run("trial", "start", "--install").stdout
    assert f"  {state.home}\n" in started
    assert not state.journal.exists()
    assert sorted(path.name for path in state.home.iterdir()) == ["trial.json", "trial.json.lock", "v1"]
    assert {path.stat().st_mode & 0o777 for path in state.root.rglob("*")} == {0o700, 0o600}
    assert follow(agents.read_text())["slot"] == 1
    assert "has been active since" in project.run("trial", "start", status=2).stderr

    agents.write_text(agents.read_text() + "Added later.\n")
    project.run("trial", "finish")
    assert agents.read_text() == "# Mine\nBe brief.\nAdded later.\n"
    report = project.json("trial", "report", "--eligible", 20)
    assert report["activated"] in started
    assert [report[key] for key in ("state", "rows", "missing_attempts", "enough_rows")] == ["finished", 1, 19, False]

    printed = project.run("trial", "start").stdout
    assert agents.read_text() == "# Mine\nBe brief.\nAdded later.\n"
    assert follow(printed)["slot"] == 1
    assert len(list(state.home.glob("past/*/v1/journal.jsonl"))) == 1


def test_abort_quarantines_even_a_damaged_journal(project, state, tmp_path):
    file = tmp_path / "CLAUDE.md"
    project.run("trial", "start", "--agents-file", file)
    state.hold(b"damaged\n")
    assert "invalid-state-data" in project.run("trial", "report", status=2).stderr
    project.run("trial", "abort", "--reason", "lifecycle")
    assert not file.exists()
    assert not state.folder.exists()
    assert [path.read_bytes() for path in state.home.glob("past/*/v1/journal.jsonl")] == [b"damaged\n"]
    assert project.json("trial", "report")["aborted"] == {"provisioning": 0, "lifecycle": 1, "other": 0}


def test_start_refuses_stray_rows_and_unsafe_state(project, state):
    state.observe()
    assert "keepgain trial abort" in project.run("trial", "start", status=2).stderr
    state.home.chmod(0o755)
    refusal = project.run("trial", "start", "--state-root", state.root, status=2).stderr
    assert f"{state.home} has mode 755, and must have 700" in refusal


def test_a_failed_preflight_is_a_provisioning_failure(state, agents, monkeypatch):
    subject = TrialSubject(str(state.root))
    monkeypatch.setattr(TrialSubject, "recorder", lambda *_: ["echo", '{"status":"recorded","slot":1}'])
    with pytest.raises(KeepgainError, match="preflight did not leave one row"):
        host.start(subject, agents)
    assert not agents.exists()
    assert (host.current(subject), host.aborted(subject)) == (None, {"provisioning": 1})


def test_the_report_keeps_unknown_apart_from_zero(project, state):
    exact = {"used": True, "version": "1.2", "interaction_seconds": 0}
    wards = [exact] * 3 + [VALID["ward"]] * 2 + [UNUSED] * 5
    seals = [VALID["ward"]] * 4 + [UNUSED] * 6
    state.hold(b"".join(line(n + 1, ward=wards[n], seal=seals[n]) for n in range(10)))
    shutil.copy(FORMATS / "trial-v1.json", state.home / "trial.json")
    report = project.json("trial", "report")
    assert (report["state"], report["missing_attempts"], report["enough_rows"]) == ("active", None, True)
    ward, seal = report["modules"].values()
    assert (ward["comparable"], seal["comparable"]) == (True, False)
    assert (ward["versions"], ward["unknown_version"]) == ({"1.2": 3}, 2)
    assert ward["effects"]["interaction_seconds"] == {"total": 0, "known": 3, "unknown": 2}
    assert ward["effects"]["added_user_interventions"] == {"total": None, "known": 0, "unknown": 5}

    text = " ".join(project.run("trial", "report", "--eligible", 23).stdout.split())
    assert "Missing attempts 13" in text
    assert "some rows may be from outside it" in text
    assert "seal used 4, unused 6: a cohort is under 5, so they are not compared" in text
    assert "added_user_interventions unknown" in text
    assert "has 10 rows" in project.run("trial", "report", "--eligible", 9, status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", ["finish", "abort", "report"])
def test_without_a_trial_nothing_is_made(command, project, state):
    assert "keepgain trial start" in project.run("trial", command, status=2).stderr
    assert not state.root.exists()


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.text("a\r\n é", max_size=6), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_the_block_leaves_any_file_as_it_was(state, tmp_path, text, encoding):
    subject, target, link = TrialSubject(str(state.root)), tmp_path / "shared.md", tmp_path / "AGENTS.md"
    target.write_bytes(text.encode(encoding))
    target.chmod(0o644)
    if not link.exists():
        link.symlink_to(target)
    placement = block.install(subject, link, block.text(subject, "now"))
    assert "Terminal outcomes" in target.read_text(encoding)
    assert block.remove(subject, placement)
    assert (target.read_bytes(), target.stat().st_mode & 0o777, link.is_symlink()) == (
        text.encode(encoding),
        0o644,
        True,
    )


@pytest.mark.slow
def test_half_a_block_is_left_for_a_person(project, agents):
    project.run("trial", "start", "--install")
    agents.write_text(mangled := agents.read_text().replace(": end -->", "") + "Mine.\n")
    assert "by hand" in project.run("trial", "finish", status=2).stderr
    assert agents.read_text() == mangled


@pytest.mark.slow
def test_a_promoted_prompt_has_a_journal_of_its_own(project, state, agents):
    def observe(**module):
        task = json.dumps({"outcome": "failed", "promoted": module})
        return json.loads(project.run("trial", "observe", stdin=task).stdout).get("reason")

    def promote(run, version):
        receipt, summary = {"newBaselineSha256": version}, {"latestPromotionRunId": run}
        project.write({f".keepgain/default/promotions/{run}.json": json.dumps(receipt)})
        project.write({".keepgain/default/state.json": json.dumps(summary)})

    project.write({"keepgain.toml": 'editable = ["prompt.txt"]'})
    assert observe(used=True) == "invalid-state-data"
    assert "keepgain promote" in project.run("trial", "start", "--study", ".", status=2).stderr
    promote("1", "a" * 64)
    project.run("trial", "start", "--study", ".", "--install")
    assert follow(agents.read_text(), used=True)["slot"] == 1
    promote("2", "b" * 64)
    assert [observe(used=True), observe(used=False)] == [None, None]
    assert observe(used=True, version="mine") == "invalid-observation"
    counted = project.json("trial", "report", "--study", ".")["modules"]["promoted"]
    assert (counted["versions"], counted["unused"]["rows"]) == ({"a" * 64: 1, "b" * 64: 1}, 1)
    assert not state.home.exists()
    (journal,) = state.root.rglob("journal.jsonl")
    journal.write_bytes((FORMATS / "trial-journal-v1.jsonl").read_bytes())
    assert project.json("trial", "report", "--study", ".")["rows"] == 1


def test_the_commands_that_a_trial_names_act_on_that_trial(project, state, tmp_path):
    other = tmp_path / "other root"
    started = project.run("trial", "start", "--state-root", other).stdout
    assert f"`keepgain trial finish --state-root '{other}'`" in started
    promoted = TrialSubject(str(state.root), Place(tmp_path / "keepgain.toml"))
    assert promoted.command("abort") == f"`keepgain trial abort --study {tmp_path}/keepgain.toml`"
