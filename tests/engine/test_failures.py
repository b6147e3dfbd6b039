"""Whose fault a failure is: the change's, the machine's, or the input's."""

import errno
import fcntl
import os
import pty
import signal
import subprocess
import termios

import pytest
from support.climb import BENCH, NOISY, make, to, wait_for
from support.project import KEEPGAIN

import keepgain
from keepgain.engine import patience
from keepgain.errors import Blocked
from keepgain.referee.reliability import Reliability
from keepgain.store.ledger import Ledger


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(patience, "SHORTEST", 1.0)
    monkeypatch.setattr(patience, "LONGEST", 1.0)


def counting(tmp_path, name="n"):
    """Shell lines that set $n to the number of this run."""
    (tmp_path / name).write_text("0\n")
    return f"read n < {tmp_path}/{name}; n=$((n + 1)); echo $n > {tmp_path}/{name}\n"


def run(project):
    return keepgain.run(project.root)


def verdicts(result):
    return [experiment.verdict for experiment in result.experiments]


def notes(result):
    return " ".join(result.outcome.notes)


@pytest.mark.parametrize("rule", ["auto", pytest.param("margin", marks=pytest.mark.slow)])
def test_a_benchmark_that_fails_now_and_then_for_any_version_costs_no_gain(project, tmp_path, rule):
    bench = f"{counting(tmp_path)}[ $((n % 5)) = 0 ] && exit 1\n{BENCH}"
    result = run(make(project, to(50), bench=bench, referee={"rule": rule}))
    assert (verdicts(result), result.outcome.verdict, result.outcome.best) == (["keep"], "confirmed", 50)
    assert "The measure was flaky" in notes(result) and "The confirmation lost" in notes(result)
    project.run("verify")


def test_a_crash_on_some_seeds_is_tried_again_with_the_same_seed(project, tmp_path):
    seeds = tmp_path / "seeds"
    # The fifteenth seed that the candidate meets is bad for it: more than the search and the pairs show it.
    bench = f"""
        if grep -q 50 src/value; then
            grep -qsx $KEEPGAIN_SEED {seeds} || echo $KEEPGAIN_SEED >> {seeds}
            [ "$(sed -n 15p {seeds})" = $KEEPGAIN_SEED ] && exit 1
        fi
        read value < src/value; echo "ms: $value"
    """
    result = run(make(project, to(50), bench=bench))
    assert (verdicts(result), result.outcome.verdict) == (["keep"], "unconfirmed")
    assert "the best failed in the confirmation" in result.outcome.reason


def test_a_candidate_that_is_flaky_by_itself_is_a_crash(project, tmp_path):
    bench = f"if grep -q 50 src/value; then {counting(tmp_path)}[ $((n % 3)) = 1 ] && exit 1; fi\n{BENCH}"
    crashed, sound = run(make(project, to(50, 90), bench=bench)).experiments
    assert (crashed.verdict, sound.verdict) == ("crash", "keep")
    assert "fails now and then" in crashed.decision.reason


@pytest.mark.slow
def test_a_seed_that_fails_for_every_version_is_replaced(project, monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 7)  # several bad seeds in a row would look like an outage
    result = run(make(project, to(50), bench=f"[ $((KEEPGAIN_SEED % 5)) = 0 ] && exit 1\n{BENCH}"))
    assert (verdicts(result), result.outcome.verdict) == (["keep"], "confirmed")
    assert "had to be replaced" in notes(result)
    project.run("verify")


@pytest.mark.parametrize("step", ["command", "build", "check"])
def test_what_fails_for_the_best_too_blocks_and_uses_up_no_experiment(project, tmp_path, step):
    up = f"[ ! -e {tmp_path}/down ]"
    options = {
        "command": {"bench": f"{up} || exit 1\n{BENCH}"},
        "build": {"measure": {"build": up}},
        "check": {"checks": [{"command": up}]},
    }
    make(project, [f"touch {tmp_path}/down; echo 50 > src/value"], **options[step])
    with pytest.raises(Blocked, match="no verdict on any change"):
        run(project)
    (tmp_path / "down").unlink()
    result = keepgain.resume(project.root)
    assert (verdicts(result), result.outcome.verdict) == (["keep"], "confirmed")


def test_an_outage_that_passes_is_waited_for(project, tmp_path, capsys):
    bench = f"{counting(tmp_path)}[ $n -gt 7 ] && [ $n -lt 13 ] && exit 1\n{BENCH}"
    result = run(make(project, to(50), bench=bench))
    assert (verdicts(result), result.outcome.verdict) == (["keep"], "confirmed")
    assert "Waiting up to" in capsys.readouterr().err


def test_a_check_that_fails_once_in_the_confirmation_is_repeated(project, tmp_path):
    result = run(make(project, to(50), checks=[{"command": f"{counting(tmp_path)}[ $n != 3 ]"}]))
    assert result.outcome.verdict == "confirmed" and "A check was flaky" in notes(result)


def test_a_change_to_a_frozen_file_gets_no_second_try(project, tmp_path):
    bench = f"grep -q 50 src/value && mkdir {tmp_path}/once && echo >> propose.sh\n{BENCH}"
    assert verdicts(run(make(project, to(50), bench=bench))) == ["invalid"]


def test_a_paid_failure_is_not_replayed_once_its_cause_is_mended(project, tmp_path):
    bench = f'echo >> {tmp_path}/runs; [ "$1" ] && [ -e {tmp_path}/down ] && exit 1\n{BENCH}'
    measure, budget = {"usd": 0.01, "confirm_command": "sh bench.sh 1"}, {"usd": 1, "approve_paid": True}
    (tmp_path / "down").touch()
    with pytest.raises(Blocked):
        run(make(project, to(50), bench=bench, measure=measure, budget=budget))
    (tmp_path / "down").unlink()
    result = keepgain.resume(project.root)
    assert result.outcome.verdict == "confirmed"
    assert result.spend.calls == (tmp_path / "runs").read_text().count("\n")


def test_a_full_disk_uses_up_no_experiment(project, tmp_path, monkeypatch):
    full = f"mkdir {tmp_path}/once && echo 'cp: No space left on device' && exit 1; echo 50 > src/value"
    flush, refused = os.fsync, []

    def fsync(descriptor):  # The line is written, and the disk refuses it afterwards, as a network disk does.
        ledger = next(project.root.glob(".keepgain/*/ledgers/*.jsonl"), None)
        if not refused and ledger and b'"event":"verdict"' in ledger.read_bytes():
            refused.append(descriptor)
            raise OSError(errno.ENOSPC, "No space left on device")
        flush(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    result = run(make(project, [full]))
    assert refused and (verdicts(result), result.outcome.verdict) == (["keep"], "confirmed")
    assert Ledger(next(project.root.glob(".keepgain/*/ledgers/*.jsonl"))).state.outcome == result.outcome


def test_a_run_that_measured_nothing_is_a_failure(project):
    done = make(project, ["echo no such adapter; exit 1"] * 5).run("run", "--yes", status=1)
    assert "Failed: nothing could be measured" in done.stdout and "No gain" not in done.stdout
    assert project.status()["outcome"]["failed"] is True


def test_equally_flaky_versions_are_told_from_a_flakier_candidate():
    def blamed(pairs):
        count = Reliability()
        for best, candidate in pairs:
            if not count.decided:
                count.add(best_failed=best, candidate_failed=candidate)
        return count.candidate_is_worse

    assert blamed([(False, n % 10 == 0) for n in range(200)])
    assert not blamed([(n % 10 == 5, n % 10 == 0) for n in range(200)])
    assert not blamed([(False, n == 0) for n in range(200)])


def gated(project, tmp_path):
    """A study whose second experiment waits for the file `go`."""
    wait = f"touch {tmp_path}/waiting; until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo 50 > src/value"
    return make(project, [*to(90), wait])


@pytest.mark.parametrize("pipe", ["", pytest.param("| tee /dev/null", marks=pytest.mark.slow)])
def test_a_run_goes_on_when_its_terminal_is_closed(project, tmp_path, pipe):
    gated(project, tmp_path)
    window, terminal = pty.openpty()
    shell = subprocess.Popen(
        ["sh", "-c", f'"$@" run --yes {pipe}; true', "sh", *KEEPGAIN],
        cwd=project.root,
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(terminal)
    os.set_blocking(window, False)
    wait_for((tmp_path / "waiting").exists)
    assert b"goes on if you close this terminal" in os.read(window, 1 << 16)
    os.close(window)
    assert shell.wait(30) == -signal.SIGHUP
    (tmp_path / "go").touch()
    wait_for(lambda: list(project.root.glob(".keepgain/*/runs/*.json")))
    assert project.status()["outcome"]["best"] == 50


def test_a_hang_up_without_a_terminal_stops_the_run_as_sigterm_does(project, tmp_path):
    process = gated(project, tmp_path).spawn("run", "--yes")
    wait_for((tmp_path / "waiting").exists)
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 130


@pytest.mark.slow
def test_a_noisy_flaky_benchmark_confirms_under_the_default_rule(project, tmp_path):
    bench = f"{counting(tmp_path)}[ $((n % 11)) = 0 ] && exit 1\n{NOISY}"
    result = run(make(project, to(50), bench=bench))
    assert (result.rule, result.outcome.verdict) == ("bayes", "confirmed")
    project.run("verify")


def test_a_seed_on_which_only_a_kept_version_fails_is_not_excused(project, tmp_path):
    # The keep crashes on the first seed of the second experiment, and so does every version after it.
    bad = tmp_path / "bad"
    bench = f"""
        grep -q 40 src/value && [ ! -e {bad} ] && echo $KEEPGAIN_SEED > {bad}
        ! grep -q 100 src/value && grep -qsx $KEEPGAIN_SEED {bad} && exit 1
        read value < src/value; echo "ms: $value"
    """
    result = run(make(project, to(50, 40), bench=bench))
    assert (verdicts(result), result.outcome.verdict) == (["keep", "keep"], "unconfirmed")


def test_a_failed_check_runs_no_paid_command(project, tmp_path):
    measure, budget = {"usd": 0.01, "cost": "cheap"}, {"usd": 1, "approve_paid": True}
    checks = [{"command": "grep -q 100 src/value"}]
    bench = f"echo >> {tmp_path}/runs\n{BENCH}"
    result = run(make(project, to(50), bench=bench, measure=measure, budget=budget, checks=checks))
    assert (verdicts(result), result.spend.calls) == (["invalid"], (tmp_path / "runs").read_text().count("\n"))
