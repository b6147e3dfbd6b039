"""Whole runs against a scripted server."""

import json
from collections import Counter

import pytest
from support.server import Drop, Say
from support.tickets import PROMPT, as_csv, classify, ticket, tickets, truth

import keepgain
from keepgain.errors import Blocked, InputError

RULES = ("RULE billing", "RULE delivery")
RECORD = "keepgain-exposure.json"
SMALL = "development = 12\nvalidation = 24\nheldout = 21\n"


def numbered(number, first=0):
    return [ticket(n, id=n) for n in range(first, first + number)]


def texts(job, *splits):
    return [ticket(int(case))["text"] for split in splits for case in job.ids(split)]


def verdicts(result):
    return [experiment.verdict for experiment in result.experiments]


def sent(job):
    return Counter((call.system, call.user) for call in job.server.calls)


@pytest.mark.slow
def test_from_a_spreadsheet_to_a_promoted_prompt_with_no_unseen_text_in_any_proposal(job):
    def script(call):
        if call.labels:
            return classify(call)
        rule = next((rule for rule in RULES if rule not in call.text), "Be careful.")
        edit = {"diagnosis": "", "old": "", "new": rule, "hypothesis": "add a rule", "ideas": []}
        return {key: edit[key] for key in call.schema["properties"]}

    project, server = job.project.write({"tickets.csv": as_csv(numbered(60))}), job.server
    server.script, env = script, server.env | {"OPENAI_API_KEY": "sk-test"}
    told = project.run("init", "--prompt", "prompt.txt", "--cases", "tickets.csv", env=env).text
    assert "60 cases" in told and "- billing\n- bug\n- delivery" in project.read("prompt.txt")
    study = project.read("keepgain.toml").replace("[measure]\n", f"[measure]\n{SMALL}")
    project.write({"keepgain.toml": study.replace("experiments = 20", "experiments = 4")})
    plan = project.run("check", env=env).text
    assert not server.calls and not (project.root / RECORD).exists()
    assert "the smallest gain is 28.6 points" in plan
    worst_calls, worst_usd = (float(plan.split(row)[1].split()[0].lstrip("$")) for row in ("  Calls", "  Dollars"))

    summary = project.run("run", "--yes", env=env).text
    status = project.status()
    assert status["outcome"]["verdict"] == "confirmed" and status["outcome"]["gain"] == pytest.approx(2 / 3, abs=0.05)
    assert status["spend"]["calls"] == len(server.calls) <= worst_calls and status["spend"]["usd"] <= worst_usd
    assert all(part in summary for part in ("95% interval", "By label", "Confusion matrix", "bug -> billing"))

    proposals = [json.dumps(call.body) for call in server.calls if not call.labels]
    assert len(proposals) == 2 and any(text in proposals[1] for text in texts(job, "development"))
    assert not [text for text in texts(job, "validation", "heldout") if any(text in body for body in proposals)]
    held_out = [call for call in server.calls if call.user in texts(job, "heldout")]
    assert held_out == server.calls[-42:]
    assert "Ticket" not in project.read(RECORD)

    project.run("promote", "--yes")
    assert all(rule in project.read("prompt.txt") for rule in RULES)
    plan = " ".join(project.run("check", env=env).text.split())
    assert "claim nothing" in plan and "leaves 3 fresh" in plan and "at least 18 more" in plan


@pytest.mark.slow
def test_a_later_run_holds_out_only_new_cases(job):
    job.study(numbered(30), 'id = "id"').run(RULES[0])
    first = job.ids("heldout")
    renamed = [row | {"id": f"old-{row['id']}", "text": row["text"].upper()} for row in numbered(30)[::-1]]
    assert job.study(renamed, 'id = "id"', file="renamed.csv").run(RULES[0]).outcome.verdict == "unconfirmed"
    assert not job.ids("heldout")
    job.study(renamed + numbered(12, 30), 'id = "id"', file="renamed.csv").run(RULES[0])
    assert job.ids("heldout") == {str(n) for n in range(30, 42)}
    assert not {f"old-{case}" for case in first} & job.ids("development")


@pytest.mark.slow
def test_held_out_cases_stay_fresh_when_nothing_was_kept_and_a_lost_history_blocks(job):
    assert job.study(tickets(20)).run("Be careful.").outcome.verdict == "unchanged"
    first, record = job.ids("heldout"), job.project.root / RECORD
    older = record.read_bytes()
    job.run(RULES[0])
    assert job.ids("heldout") == first
    calls = len(job.server.calls)
    record.write_bytes(older)
    with pytest.raises(Blocked, match="does not cover run"):
        job.run(RULES[0])
    record.unlink()
    with pytest.raises(Blocked, match="is missing beside run"):
        job.run(RULES[0])
    assert len(job.server.calls) == calls


@pytest.mark.slow
def test_too_few_cases_are_said_before_anything_is_spent(job):
    job.study(tickets(6), "repeats = 20", '[proposer]\nkind = "examples"')
    assert "3 held-out units cannot confirm any gain" in job.project.run("run", stdin="no\n", status=2).text
    with pytest.raises(InputError, match="1 independent unit"):
        job.study([ticket(n, who="ann") for n in range(20)], 'group = "who"').run(RULES[0])
    assert not job.server.calls


@pytest.mark.slow
def test_a_rising_mean_does_not_excuse_a_must_have(job):
    def script(call):
        return {"label": "billing"} if call.user == ticket(1)["text"] and RULES[0] in call.system else classify(call)

    job.server.script = script
    job.study([ticket(n, vital=n == 1) for n in range(30)], 'must_have = "vital"')
    broken, sound = job.run(*RULES).experiments
    assert (broken.verdict, sound.verdict) == ("discard", "keep") and broken.decision.gain > 0
    assert "breaks 1 must-have case" in broken.decision.reason and ticket(1)["text"] in broken.decision.reason


def test_pasted_cases_repeats_and_growth_are_refused_unpaid(job):
    def pasting(split):
        return lambda task: f"{(text := texts(job, split)[0])} -> {truth(text)}"

    job.study(numbered(60), f'id = "id"\n{SMALL}')
    result = job.run(
        pasting("validation"), pasting("heldout"), "word " * 1300, pasting("development"), pasting("development")
    )
    assert verdicts(result) == ["invalid", "invalid", "invalid", "noise", "invalid"]
    reasons = [experiment.decision.reason for experiment in result.experiments]
    assert "quotes a validation or held-out case" in reasons[0] and "Ticket" not in reasons[0]
    assert "over the size cap" in reasons[2]
    assert len({call.system for call in job.server.calls}) == 2


def test_a_prompt_that_grows_each_step_meets_the_cap_and_one_that_shrinks_is_flagged(job):
    result = job.study(tickets(20), "max_chars = 3000").run(*(f"{rule} {'.' * 2000}" for rule in RULES))
    assert verdicts(result) == ["keep", "invalid"]

    job.project.write({"prompt.txt": PROMPT * 10})
    job.study(tickets(40), more="[budget]\nexperiments = 1")
    result = keepgain.run(job.project.root, proposer=lambda task: (task.workdir / "prompt.txt").write_text(RULES[0]))
    assert "flagged: it lost 94% of its text" in result.experiments[0].decision.reason
    assert any("lost 94%" in note for note in result.outcome.notes)


def test_memorising_development_cases_wins_nothing(job):
    job.server.script = lambda call: {"label": truth(call.user) if call.user in call.system else "bug"}
    job.study(numbered(30), 'id = "id"')
    assert verdicts(job.run(lambda task: "\n".join(texts(job, "development")[:10]))) == ["noise"]


def test_the_best_is_answered_once_and_afresh_after_a_keep(job):
    result = job.study(numbered(60), f'id = "id"\n{SMALL}').run("Be brief.", "Be kind.", *RULES, "Never tried.")
    assert verdicts(result) == ["noise", "noise", "keep", "keep"] and result.stop == "perfect"
    assert {times for (system, _), times in sent(job).items() if system == PROMPT} == {1}
    winner = result.experiments[2]
    raced = {sample.detail["receipt"] for sample in winner.samples}
    assert len(fresh := job.state.of_best[winner.commit]) == 36 and not raced & {s.detail["receipt"] for s in fresh}


@pytest.mark.slow
def test_a_change_that_no_longer_earns_its_place_is_taken_back(job):
    job.project.write({"prompt.txt": "one\n" * 9})
    job.server.script = lambda call: {"label": truth(call.user)} if "ALL" in call.system else classify(call)

    def propose(task):
        prompt = task.workdir / "prompt.txt"
        prompt.write_text(f"{RULES[0]}\n{prompt.read_text()}" if task.n == 1 else f"{prompt.read_text()}ALL\n")

    result = keepgain.run(job.study(tickets(20), more="[referee]\nablate = true").project.root, proposer=propose)
    assert verdicts(result) == ["keep", "keep", "discard", "keep"] and result.experiments[3].decision.simpler


def test_only_the_prompt_may_change(job):
    job.project.write({"old/prompt.txt": RULES[1]})
    result = job.study(tickets(10)).run(lambda task: str((task.workdir / "old" / "prompt.txt").write_text(RULES[0])))
    assert verdicts(result) == ["invalid"] and {call.system for call in job.server.calls} == {PROMPT}


def test_a_perfect_baseline_stops_the_run(job):
    job.project.write({"prompt.txt": "\n".join(RULES)})
    result = job.study(tickets(20)).run("Be brief.")
    assert (result.stop, result.experiments, result.outcome.baseline) == ("perfect", [], 1.0)


@pytest.mark.slow
def test_answers_cut_short_by_the_ceiling_are_used_once_it_is_raised(job):
    ceiling = 36 + 12 + 5 + 42  # the baseline, the development cases, part of a round, and the confirmation
    result = job.study(tickets(60), SMALL, f"[budget]\ncalls = {ceiling}\nexperiments = 1").run(RULES[0])
    assert (result.stop, verdicts(result), len(job.server.calls)) == ("calls", [None], 53)
    result = job.study(None, SMALL, "[budget]\ncalls = 500\nexperiments = 1").resume(RULES[0])
    assert (verdicts(result), result.outcome.verdict) == (["keep"], "confirmed")
    assert set(sent(job).values()) == {1}


@pytest.mark.parametrize("same_model", [True, False])
@pytest.mark.slow
def test_a_later_run_uses_them_too_if_the_same_model_answers(job, same_model):
    job.study(tickets(60), SMALL, "[budget]\ncalls = 95\nexperiments = 1").run(RULES[0])
    if not same_model:
        job.server.script = lambda call: Say(classify(call), model="newer")
    before = len(job.server.calls)
    result = job.study(None, SMALL, "[budget]\nexperiments = 1").run(RULES[0])
    assert result.outcome.verdict == "confirmed"
    whole = 36 + result.experiments[0].measurements + 42
    assert whole - (len(job.server.calls) - before) in ((0,) if not same_model else range(36 + 4, before))


def test_a_missing_answer_is_not_a_wrong_one(job):
    def script(call):
        if call.user in texts(job, "development")[:1] + texts(job, "heldout")[:1]:
            return Drop() if call.system == PROMPT else Say('{"label": "bu', ending="cut")
        return classify(call)

    job.server.script = script
    job.study(numbered(24), 'id = "id"', "[budget]\nuncertain = 2\nexperiments = 1")
    result = job.run("\n".join(RULES))
    assert (result.outcome.verdict, result.outcome.best, result.outcome.detail["missing"]) == ("confirmed", 1.0, 1)
    assert set(sent(job).values()) == {1}


def test_a_baseline_that_is_cut_off_blocks_until_it_has_room(job):
    def script(call):
        cap = call.body.get("max_completion_tokens") or call.body["max_tokens"]
        return classify(call) if cap > 8 else Say("", ending="cut")

    job.server.script = script
    with pytest.raises(Blocked, match="raise the model's `max_output_tokens`"):
        job.study(tickets(20), model="max_output_tokens = 8").run(RULES[0])
    with pytest.raises(InputError, match="were edited or removed"):
        job.study(tickets(19), model="max_output_tokens = 64").resume(RULES[0])
    assert verdicts(job.study(tickets(21)[::-1], model="max_output_tokens = 64").resume(RULES[0])) == ["keep"]


SUMS = [{"id": n, "text": f"{n} {n % 2}", "label": f"sum {n + n % 2}"} for n in range(16)]
GRADE = """
    import json, sys

    def score(case, answer):
        return (1, "") if answer == case.expected else (0.5, "half right")

    if __name__ == "__main__":
        given = json.load(sys.stdin)
        print("1" if given["answer"] == given["expected"] else "0.5 half right")
"""


@pytest.mark.parametrize(
    "grader", ['grade_function = "grade.py:score"', 'grade_command = ["python", "-I", "-S", "grade.py"]', ""]
)
def test_the_owners_grader_gives_scores_and_feedback(job, grader):
    def script(call):
        a, b = map(int, call.user.split())
        return f"sum {a + b * ('Add.' in call.system)}"

    briefs, job.server.script = [], script
    job.project.write({"grade.py": GRADE})
    function = None if grader else lambda case, answer: (1, "") if answer == case.expected else (0.5, "half right")
    job.study(SUMS, f"{grader}\nconcurrency = 2", "[budget]\nexperiments = 1")
    result = job.run(lambda task: briefs.append(task.brief) or "Add.", grader=function)
    assert verdicts(result) == ["keep"] and 0.5 < result.outcome.baseline < result.outcome.best == 1
    assert "half right" in briefs[0] and job.server.calls[0].schema is None


def test_a_failing_grader_is_no_score(job):
    job.server.script = lambda call: "sum"
    with pytest.raises(Blocked, match="the grader gave 7, where a score from 0 to 1"):
        job.study(SUMS).run("Add.", grader=lambda case, answer: 7)
    assert not job.state.of_best


def test_a_command_answers_and_its_crash_shows_no_unseen_case(job):
    script = """
        #!/bin/sh
        read -r a b
        if grep -qx "crash $a" prompt.txt; then echo "choked on <$a $b>" >&2; exit 1; fi
        grep -q Add prompt.txt || b=0
        echo "The sum is $((a + b))."
    """
    rows = [{"id": n, "text": f"{n} 1", "label": n + 1} for n in range(16)]
    base = 'input = "text"\nexpected = "label"\nid = "id"\ncommand = "./answer.sh"\ngrader = "number"\n'
    more = '[[checks]]\ncommand = "! grep -q rude prompt.txt"\n[budget]\nexperiments = 3'
    job.project.write({"answer.sh": script})
    job.study(rows, 'development = 4\nvalidation = 6\nheldout = 6\ntimeout = "30s"\ntolerance = 0.5', more, base)
    crashes = []

    def crash(task):
        crashes.append(task.crash or "")
        return "\n".join(f"crash {case}" for case in job.ids("validation"))

    job.project.commit()
    result = job.run(crash, "Add, and be rude.", "Add.")
    assert (verdicts(result), result.outcome.verdict) == (["crash", "invalid", "keep"], "confirmed")
    assert "withheld" in crashes[1] and "choked" not in "".join(crashes)
    assert not job.server.calls


@pytest.mark.slow
def test_kills_in_every_stage_repeat_no_call_and_keep_the_held_out_cases(job):
    project, kills, running = job.project, [10, 44, 60, 110], []

    def script(call):
        if kills and call.n >= kills[0]:
            kills.pop(0)
            running[-1].kill()
        return classify(call)

    job.server.script = script
    proposer = f'[proposer]\nkind = "command"\ncommand = "echo {RULES[0]} {RULES[1]} >> prompt.txt; echo both"'
    job.study(
        numbered(60),
        f'id = "id"\n{SMALL}',
        f"{proposer}\n[budget]\nexperiments = 1\nuncertain = 9",
        model="concurrency = 1",
    )
    running.append(project.spawn("run", "--yes"))
    while running[-1].wait(timeout=240) == -9:
        running.append(project.spawn("resume"))
    assert not kills and project.status()["outcome"]["verdict"] == "confirmed"
    assert set(sent(job).values()) == {1}
    assert {call.user for call in job.server.calls[-42:]} == set(texts(job, "heldout"))
    project.run("verify")


@pytest.mark.slow
def test_parallel_experiments_share_the_bests_answers(job):
    job.study(numbered(60), f'id = "id"\n{SMALL}', "[parallel]\nworkers = 3\n[budget]\nexperiments = 3")
    job.project.write({"prompt.txt": "one\n" * 9})

    def propose(task):
        lines = (prompt := task.workdir / "prompt.txt").read_text().split("\n")
        lines[4 * task.n - 4] = (*RULES, "Be brief.")[task.n - 1]
        prompt.write_text("\n".join(lines))

    result = keepgain.run(job.project.root, proposer=propose)
    assert (verdicts(result), result.outcome.best) == (["keep", "keep", "noise"], 1.0)
    assert max(sent(job).values()) <= 2  # once in a race, and once afresh
    job.project.run("verify")
