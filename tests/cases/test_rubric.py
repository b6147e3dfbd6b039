"""Studies that are graded by a rubric."""

import json
import re

import pytest
from support.tickets import as_csv, ticket

import keepgain
from keepgain.cases.checks import parse_check
from keepgain.errors import InputError
from keepgain.graders.agreement import in_words, kappa
from keepgain.graders.assertions import assertion_result

BASE = 'input = "text"\nmodel = "target"\ndevelopment = 6\nvalidation = 0\nheldout = 8\n'
RUBRIC = 'rubric = ["It names the order.", "must-have: It promises no refund.", "max-words: 20"]\njudge = "judge"\n'


def rows(number=14, **more):
    return [{"text": ticket(n)["text"], **{key: make(n) for key, make in more.items()}} for n in range(number)]


def is_judging(call):
    return "checks" in (call.schema or {}).get("properties", {})


def support(call):
    """A model that follows the prompt's rules, and an honest judge."""
    if not is_judging(call):
        order = f" about order {call.user.split()[-2]}" if "NAME IT" in call.system else ""
        return f"Sorry{order}." + " You get a refund." * ("REFUND" in call.system)
    answer = re.search(r"=====TRANSCRIPT \w+\n(.*)\n=====", call.user, re.DOTALL)[1]
    named, refund = re.search(r"order \w+", answer), re.search("a refund", answer)
    return {
        "checks": [
            {"id": "c1", "evidence": named[0] if named else "no order is named", "result": bool(named)},
            {"id": "c2", "evidence": refund[0] if refund else "nothing is promised", "result": not refund},
        ]
    }


def study(job, cases=None, measure=RUBRIC, script=support):
    job.server.script = script
    return job.study(cases or rows(), measure, job.server.table("judge"), base=BASE)


@pytest.mark.slow
def test_a_rubric_run_is_blind_has_receipts_and_reports_the_judges_agreement(job):
    labelled = [
        {"text": ticket(0)["text"], "answer": "About order 12.", "pass": "yes", "check": ""},
        {"text": "A new input", "answer": "Sorry.", "pass": "no", "check": ""},
        {"text": "Another", "answer": "The order is late.", "pass": "no", "check": "It names the order"},
        {"text": "Another", "answer": "The order is late.", "pass": "yes", "check": "2"},
        {"text": "Not yet labelled", "answer": "Hello", "pass": "", "check": ""},
    ]
    job.project.write({"labelled.csv": as_csv(labelled)})
    study(job, measure=RUBRIC + 'judge_labels = "labelled.csv"\n')
    plan = job.project.run("check").text
    assert "3 checks an answer; 1 must-have" in plan and "4 labels of yours" in " ".join(plan.split())
    assert not job.server.calls

    outcome = job.run("NAME IT").outcome
    assert (outcome.verdict, outcome.best) == ("confirmed", 1) and outcome.baseline == pytest.approx(3 / 7)
    assert outcome.detail["agreement"] == {"both_pass": 2, "both_fail": 1, "lenient": 1, "strict": 0, "unjudged": 0}
    assert "The judge agrees with 3 of your 4 labels" in " ".join(outcome.notes)
    judged = [call for call in job.server.calls if is_judging(call)]
    assert len(judged) == len(job.server.calls) - len(judged) + 3  # one for each answer, and each labelled one
    assert not any(word in call.text for call in judged for word in ("NAME IT", "Classify", "baseline", "candidate"))
    assert job.project.status()["spend"]["calls"] == len(job.server.calls)
    first = job.state.of_best[job.state.baseline][0].detail
    assert (first["answer"], first["feedback"]) == ("Sorry.", 'fails "It names the order." (no order is named)')
    job.project.run("verify")


def test_a_gain_that_breaks_a_must_have_check_is_discarded(job):
    tests = 'rubric = ["icontains: order", "regex: about \\\\w+", "must-have: not-icontains: refund"]\n'
    [experiment] = study(job, measure=tests).run("NAME IT, REFUND").experiments
    assert (
        experiment.verdict == "discard"
        and "must-have ('not-icontains: refund') in 6 cases" in experiment.decision.reason
    )
    assert not any(map(is_judging, job.server.calls))


@pytest.mark.slow
def test_a_pass_needs_evidence_that_the_answer_holds(job):
    def flattering(call):
        verdicts = [{"id": name, "evidence": "order 99 is on its way", "result": True} for name in ("c1", "c2")]
        return {"checks": verdicts} if is_judging(call) else "Sorry."

    study(job, script=flattering).run()
    checks = job.state.of_best[job.state.baseline][0].detail["checks"]
    assert [(each["result"], each["basis"]) for each in checks.values()] == [
        (False, "unsupported"),
        (True, "absence"),
        (True, "exact"),
    ]


@pytest.mark.slow
def test_a_cases_own_checks_join_the_grader_and_may_not_change_in_a_run(job):
    cases = rows(label=lambda n: "Sorry", own=lambda n: "- contains: {{text}}\n- max-chars: 9" if n % 2 else "")
    study(job, cases, 'expected = "label"\ngrader = "text"\nrubric_column = "own"\n')

    def interrupted(task):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.run(interrupted)
    assert {round(sample.value, 2) for sample in job.state.of_best[job.state.baseline]} == {1, 0.43}
    job.project.write({"cases.csv": as_csv(cases).replace(b"max-chars: 9", b"max-chars: 8")})
    with pytest.raises(InputError, match="checksSha256"):
        keepgain.resume(job.project.root, proposer=lambda task: "")


@pytest.mark.parametrize(
    ("line", "answer", "passes"),
    [
        ("contains: Paris", "paris", False),
        ("icontains: Paris", "paris", True),
        ("not-icontains-any: sorry, regret", "We REGRET it", False),
        ('contains-all: ["a, b", "c"]', "a, b and c", True),
        ("equals: Yes", "Yes\n", True),
        ('equals: {"a": 1, "b": 2}', '{"b":2,"a":1}', True),
        ("starts-with: Dear", "Oh Dear", False),
        (r"regex: #\d{4}", "Order #1234", True),
        ("is-json", "```json\n{}\n```", False),
        ("contains-json", "Here: [1]", True),
        ('is-json: {"required": ["a"]}', '{"b": 1}', False),
        ("min-words: 3", "two words", False),
        ("calls: find", json.dumps({"name": "find", "arguments": {}}), True),
    ],
)
def test_checks_that_need_no_judge(line, answer, passes):
    assert assertion_result(parse_check(line), answer).score == passes


@pytest.mark.parametrize(
    ("measure", "cause"),
    [
        ('rubric = ["icontain: x"]', "Did you mean `icontains`"),
        ('rubric = ["javascript: output.length"]', "kind `javascript`, which keepgain lacks"),
        ('rubric = ["regex: ("]', "not a regular expression"),
        ('rubric = ["contains: {{order}}"]', "no column of `input`"),
        ('expected = "own"\ngrader = "contains"', 'write rubric_column = "own"'),
        ('rubric = ["It is kind."]\njudge_labels = "cases.csv"', "needs the columns 'text', 'answer' and 'pass'"),
    ],
)
def test_a_rubric_that_cannot_work_is_refused_before_any_call(job, measure, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        study(job, rows(own=lambda n: f"icontains: {n}"), measure).run()
    assert not job.server.calls


def test_agreement_is_told_against_chance():
    counts = {"both_pass": 20, "both_fail": 15, "lenient": 10, "strict": 5, "unjudged": 0}
    assert kappa(counts) == pytest.approx(0.4) and "That is poor" in in_words(counts)
    assert "tells little" in in_words(counts | {"both_fail": 0, "lenient": 0})


@pytest.mark.slow
def test_a_programs_answers_are_judged_once_across_a_resume(job):
    job.server.script = support
    base = BASE.replace('model = "target"', 'command = "echo Sorry about order $(cut -d\\" \\" -f2)."')
    job.study(rows(), RUBRIC.replace("20", "3"), job.server.table("judge"), base=base)

    def interrupted(task):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.run(interrupted)
    assert job.resume().outcome.baseline == pytest.approx(3 / 7)
    assert len(job.server.calls) == len({call.user for call in job.server.calls}) == 6


@pytest.mark.parametrize(("version", "score"), [(2, 1), (3, 0)])
def test_a_run_keeps_the_graders_of_the_version_that_it_began_with(job, monkeypatch, version, score):
    monkeypatch.setattr("keepgain.measures.cases.measure.RULE_VERSION", version)
    cases = [ticket(n) for n in range(14)]
    study(job, cases, 'expected = "label"\ngrader = "contains"\n', lambda call: "billing, bug, delivery")
    assert job.run().outcome.baseline == score


def test_a_field_that_the_prompt_asks_for_is_not_an_invented_one(job):
    job.project.write({"prompt.txt": 'Give "n" and "summary" as JSON.\n'})
    cases = rows(label=lambda n: '{"n": 1}')
    study(job, cases, 'expected = "label"\ngrader = "json"\n', lambda call: {"n": 1, "summary": "Hi", "age": 3})
    assert job.run().outcome.baseline == 0.5
