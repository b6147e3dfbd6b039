"""Answers that are lost, cut off or flaky, in a study on cases."""

import pytest
from support.server import Drop, Fail, Say
from support.tickets import PROMPT, classify, tickets, truth

from keepgain.errors import Blocked, InputError

RULES = "RULE billing RULE delivery"


@pytest.mark.slow
def test_written_off_calls_count_against_no_candidate(job):
    def script(call):
        raced = sum(RULES in earlier.system for earlier in job.server.calls[: call.n])
        return Drop() if RULES in call.system and raced <= 12 and raced % 2 else classify(call)

    job.server.script = script
    result = job.study(tickets(60), more="[budget]\nuncertain = 9\nexperiments = 1").run(RULES)
    assert (result.experiments[0].verdict, result.outcome.verdict) == ("keep", "confirmed")
    assert any("6 lost on the way" in note for note in result.outcome.notes)
    job.project.run("verify")


@pytest.mark.slow
def test_a_baseline_that_is_right_whenever_it_is_not_cut_off_is_not_perfect(job):
    def script(call):
        return Say("", ending="cut") if truth(call.user) == "bug" else {"label": truth(call.user)}

    job.server.script = script
    done = job.study(tickets(30), more='[proposer]\nkind = "examples"').project.run("run", "--yes", status=1)
    told = " ".join(done.stdout.split())
    assert f"{len(job.state.unscored)} of {len(job.server.calls)} answers were not scored" in told
    assert "`max_output_tokens`" in told and "`effort`" in told and "can show no further gain" not in told


def test_a_mistyped_model_may_be_mended_until_it_has_answered(job):
    def rename(old, new):
        job.project.write({"keepgain.toml": job.project.read("keepgain.toml").replace(f'"{old}"', f'"{new}"')})

    def script(call):
        stopped = RULES in call.system or call.body["model"] == "scripted"
        return Fail(404, "model_not_found") if stopped else classify(call)

    job.server.script = script
    with pytest.raises(Blocked):
        job.study(tickets(20)).run(RULES)
    rename("scripted", "mended")
    with pytest.raises(Blocked):
        job.resume(RULES)
    assert job.state.of_best
    rename("mended", "another")
    with pytest.raises(InputError, match="the model of the target"):
        job.resume(RULES)


def test_after_a_change_of_effort_no_earlier_answer_is_used(job):
    def script(call):
        thinks_too_long = "reasoning_effort" not in call.body and truth(call.user) != "bug"
        return Say("", ending="cut") if thinks_too_long else classify(call)

    job.server.script = script
    with pytest.raises(Blocked, match="lower its `effort`"):
        job.study(tickets(20)).run(RULES)
    earlier = len(job.server.calls)
    assert job.study(model='effort = "low"').resume(RULES).outcome.verdict == "confirmed"
    assert min(sample.detail["receipt"] for sample in job.state.of_best[job.state.baseline]) > earlier


def test_a_flaky_grader_is_asked_again(job):
    asked = []

    def grader(case, answer):
        asked.append(case)
        if len(asked) % 4 == 0:
            raise ConnectionError("reset")
        return float(answer == case.expected)

    job.server.script = lambda call: "bug" if call.system == PROMPT else truth(call.user)
    assert job.study(tickets(30)).run(RULES, grader=grader).outcome.verdict == "confirmed"


def program(job, first_line):
    script = f'#!/bin/sh\nread -r a b\n{first_line}\ngrep -q Add prompt.txt || b=0\necho "$((a + b))"\n'
    rows = [{"id": n, "text": f"{n} 1", "label": n + 1} for n in range(16)]
    base = 'input = "text"\nexpected = "label"\nid = "id"\ncommand = "./answer.sh"\ngrader = "number"\n'
    job.project.write({"answer.sh": script})
    sizes = "development = 2\nvalidation = 6\nheldout = 8\nconcurrency = 1"
    return job.study(rows, sizes, '[budget]\nexperiments = 2\n[sandbox]\nmode = "off"', base)


def test_a_flaky_program_is_run_again_on_that_case_alone(job, tmp_path):
    result = program(job, f"echo >> {tmp_path}/n; [ $(($(wc -l < {tmp_path}/n) % 7)) = 0 ] && exit 1").run("Add.")
    assert (result.outcome.verdict, result.outcome.detail["missing"]) == ("confirmed", 0)
    assert any("was flaky" in note for note in result.outcome.notes)


def test_a_case_on_which_every_version_of_a_program_crashes_is_left_out_aloud(job):
    result = program(job, "[ $a = 5 ] && exit 1").run("Add.")
    assert result.outcome.verdict == "confirmed" and {each.case for each in job.state.unscored} == {"5"}
    assert any("left out" in note for note in result.outcome.notes)


def test_a_programs_reasoning_is_not_graded(job):
    result = program(job, 'echo "<think>It could be $((a + b)).</think> Dunno"; exit').run("Add.")
    assert result.outcome.baseline == 0


def test_a_program_that_crashes_on_many_cases_is_not_perfect(job):
    result = program(job, '[ $((a % 4)) != 3 ] && exit 1; echo "$((a + b))"; exit').run("Add.")
    assert result.outcome.failed and "not scored" in result.outcome.reason


def test_a_keep_that_crashes_on_a_case_outside_its_race_is_not_confirmed(job, tmp_path):
    # It works on each development case once, which the race asks, and never again.
    seen = f"{tmp_path}/seen"

    def edit(task):
        (tmp_path / "case").write_text(f"{min(job.ids('development'))}\n")
        return "Add."

    crash = f"grep -q Add prompt.txt && grep -qsx $a {tmp_path}/case && ! mkdir {seen} 2>/dev/null && exit 1"
    result = program(job, crash).run(edit)
    assert (result.experiments[0].verdict, result.outcome.verdict) == ("keep", "unconfirmed")
