"""A grader of the owner's that calls a model: counted where the study names a `judge`, and named where it does not."""

import pytest
from support.programs import APP, Program, ask, forgiving
from support.server import Server
from support.tickets import truth

from keepgain.engine.plan import make_plan
from keepgain.engine.session import open_session
from keepgain.study.place import find_place

BOTH = "RULE billing RULE delivery"
GRADER = """
import os
import openai_like

ADDRESS = os.environ.get("OPENAI_BASE_URL")

def score(case, answer):
    assert ADDRESS == os.environ["OPENAI_BASE_URL"]
    return openai_like.ask("Judge.", f"{case.expected} {answer}") == "yes"
"""
FILES = {"grade.py": GRADER, "openai_like.py": "from support.programs import ask"}
JUDGED = 'grade_function = "grade.py:score"\njudge = "target"'


def script(call):
    if call.system == "Judge.":
        return "yes" if len(set(call.user.split())) == 1 else "no"
    label = truth(call.user) if f"RULE {truth(call.user)}" in call.system else "bug"
    return {"label": label} if call.labels else label


@pytest.fixture
def job(project):
    with Server(script) as server:
        yield Program(project.write(FILES), server)


def plan_of(job):
    with open_session(find_place(job.project.root)) as session:
        plan = make_plan(session, outside=True)
    return dict(plan.rows), " ".join(plan.warnings)


@pytest.mark.slow
def test_a_grader_functions_calls_have_receipts(job):
    result = job.write(measure=JUDGED).run(BOTH)
    assert result.outcome.verdict == "confirmed" and result.spend.calls == len(job.server.calls)
    assert 2 * sum(call.role == "judge" for call in job.receipts) == len(job.receipts)


@pytest.mark.slow
def test_a_graders_fallback_after_a_refusal_is_no_score_and_its_share_is_reserved(job):
    def thrice(case, answer):
        said = {ask("Judge.", f"{case.expected} {answer}") for _ in range(3)}
        # Odd tickets always fail, so that no version is perfect and the search meets its ceiling.
        return said == {"yes"} and int(case.input.split()[1]) % 2 == 0

    job.write(measure=JUDGED, more="[budget]\ncalls = 220")
    result = job.run("RULE billing", BOTH, grader=lambda case, answer: forgiving(thrice)(case, answer) is True)
    assert (result.stop, result.experiments[0].verdict, result.outcome.detail["cases"]) == ("calls", "keep", 12)
    assert result.spend.calls == len(job.server.calls) <= 220


@pytest.mark.slow
def test_a_grade_command_reaches_the_judge_from_the_sandbox(job):
    source = (
        APP + 'given = json.loads(text)\nprint(int(ask("Judge.", given["expected"] + " " + given["answer"]) == "yes"))'
    )
    job.project.write({"grade.py": source, "prompt.txt": BOTH})
    result = job.write(measure='grade_command = "python -S grade.py"\njudge = "target"').run()
    assert (result.stop, result.spend.calls, len(job.server.calls)) == ("perfect", 24, 24)


def test_the_plan_names_a_grader_whose_calls_it_cannot_count(job):
    rows, warnings = plan_of(job.write(measure='grade_function = "grade.py:score"'))
    assert "grade.py:score" in rows["Not counted"] and "name that model as `judge`" in warnings
    rows, warnings = plan_of(job.write(measure=JUDGED))
    assert "Not counted" not in rows and "through keepgain" in rows["Grader's calls"] and "`judge`" not in warnings


def test_the_plan_names_a_program_whose_calls_it_cannot_count(job):
    job.write(APP, more="[sandbox]\nnetwork = true")
    job.project.write({"keepgain.toml": job.project.read("keepgain.toml").replace('model = "target"', "")})
    rows, warnings = plan_of(job)
    assert "`python -S app.py`" in rows["Not counted"] and "name that model as `model`" in warnings
    assert not job.server.calls
