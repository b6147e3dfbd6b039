"""Suites, limits, and the numbers that got worse, through the real command."""

import re

import pytest
from support.climb import climb, make, reasons, to, verdicts

from keepgain.measures.command import others
from keepgain.store.terms import CommandTerms

TWO = 'read get put < src/value\necho "METRIC get_ms=$get"\necho "METRIC put_ms=$put"\n'
SUITE = {"metric": ["get_ms", "put_ms"]}
CAT = "cat src/value\n"


def noisy(**deviations):
    """A benchmark that prints the words of src/value under these names, each with its own noise."""
    lines = (
        f'printf "METRIC {name}=%.4f\\n", ${place} * exp({deviation} * sqrt(12) * (rand() - 0.5));'
        for place, (name, deviation) in enumerate(deviations.items(), 1)
    )
    return f"awk -v n=$(od -An -N3 -tu4 /dev/urandom | tr -d ' ') '{{srand(n); {' '.join(lines)}}}' src/value\n"


@pytest.mark.parametrize(("direction", "expected"), [("lower", (18.1, 13.0)), ("higher", (19.0, 12.1))])
def test_a_verdicts_members_add_up_to_its_gain(direction, expected):
    """The pairs of a real trial showed 11% and 5.6%, where all of its measurements showed 15.5%."""
    before, after = {"a": 484.5, "b": 244.0}, {"a": 430.5, "b": 230.4}
    line = others.extremes(CommandTerms(direction=direction, members=before), before, after, 0.155)
    assert tuple(map(float, re.findall(r"([\d.]+)% better", line))) == pytest.approx(expected, abs=0.15)


def test_no_member_may_lose_much_at_once_or_bit_by_bit(project, tmp_path):
    steps = to("10 52", "50 36", "50 18.72", "25 19.4688")
    steps[3] += f'; cp "$KEEPGAIN_BRIEF" {tmp_path}/brief'
    printed = make(project, steps, bench=TWO, files={"src/value": "100 18\n"}, measure=SUITE).run("run", "-y").stdout
    assert "step 1  (put_ms is 189% worse" in printed and ", but put_ms got worse." in printed
    assert "The geometric mean of get_ms and put_ms went from" in printed
    status = project.status()
    assert verdicts(status) == ["discard", "discard", "keep", "discard"]
    assert "put_ms is 189% worse (18 to 52), past its limit of 5%" in reasons(status)[0]
    assert "put_ms is 100% worse" in reasons(status)[1], "the mean did not move, so the rule alone would say noise"
    assert "get_ms 50% better, put_ms 4% worse" in reasons(status)[2]
    assert "put_ms is 8.16% worse than the baseline's" in reasons(status)[3]
    outcome = status["outcome"]
    assert (outcome["verdict"], outcome["gain"]) == ("confirmed", pytest.approx(1 - (0.5 * 1.04) ** 0.5))
    assert outcome["members"]["put_ms"]["gain"] == pytest.approx(-0.04)
    assert "Got worse: put_ms went from 18 to 18.72 (4% higher)." in outcome["notes"]
    assert "- get_ms: 50 (baseline 100, 50% better)" in (tmp_path / "brief").read_text()
    project.run("verify")


@pytest.mark.slow
def test_what_got_worse_is_in_the_outcome_the_pull_request_the_report_and_the_promotion(project):
    def lines(get, insert, rate, rows, hits):
        named = {"get_ms": get, "insert": insert, "ops_per_sec": rate, "rows": rows, "recall": hits}
        return "".join(f"METRIC {name}={value}\n" for name, value in named.items())

    files = {"src/value": lines(100, "900 ms", 50, 7, 0.5)}
    make(project, to(lines(10, "1.2 s", 40, 9, 0.9)), bench=CAT, files=files, measure={"metric": "get_ms"})
    outputs = [project.run("run", "--yes").stdout, project.run("report", "--markdown").stdout]
    project.run("report", "--output", "../report.html")
    outputs += [project.read("../report.html"), project.run("promote", "--yes").stdout]
    for output in outputs:
        text = " ".join(output.split())
        assert "Got worse: insert went from 900 to 1,200 ms (33.3% higher); ops_per_sec went from 50 to 40" in text
        assert "only you know whether for the worse: rows went from 7 to 9" in text
        assert "recall went" not in text


@pytest.mark.slow
def test_all_that_a_tool_prints_is_fixed_by_the_baseline(project):
    def go(**times):
        return "".join(f"Benchmark{name}-8 \t 1000\t {time} ns/op\n" for name, time in times.items())

    steps = to(go(Get=100), go(Get=100, Put=900, New=1), go(Get=0, Put=900), go(Get=25, Put=900))
    make(project, steps, bench=CAT, files={"src/value": go(Get=100, Put=900)}, measure={"metric": "*"})
    assert dict(project.json("check")["plan"])["Suite"] == "BenchmarkGet 100 ns/op, BenchmarkPut 900 ns/op"
    status = project.json("run", "--yes")
    assert verdicts(status) == ["crash", "noise", "invalid", "keep"] and "BenchmarkPut" in reasons(status)[0]
    assert (status["outcome"]["baseline"], status["outcome"]["best"]) == pytest.approx((300, 150))
    assert "BenchmarkGet" in project.run("promote", "--yes").stdout.partition("95% interval")[2]


@pytest.mark.slow
def test_a_paid_suite_keeps_the_members_and_units_of_its_first_measurement(project):
    def lines(a, b):
        return f"METRIC a={a}\nMETRIC b={b}\nMETRIC errors=0\nMETRIC size=5\n"

    measure = {"metric": "*", "usd": 1.0, "secondary": {"size": {"max": 9}}}
    steps = to(lines("1.2 s", "400 ms"), lines("0.225 s", "400 ms"))
    options = {"files": {"src/value": lines("900 ms", "400 ms")}, "budget": {"usd": 40, "approve_paid": True}}
    status = climb(project, steps, bench=CAT, measure=measure, **options)
    assert verdicts(status) == ["discard", "keep"]
    assert (status["outcome"]["gain"], list(status["outcome"]["members"])) == (pytest.approx(0.5), ["a", "b"])


@pytest.mark.slow
def test_higher_is_better_and_a_member_may_have_a_limit_of_its_own(project):
    measure = SUITE | {"direction": "higher", "max_regression": "10%", "secondary": {"put_ms": {"max_fall": "50%"}}}
    steps = to("85 400", "400 40", "400 60")
    status = climb(project, steps, bench=TWO, files={"src/value": "100 100\n"}, measure=measure)
    assert verdicts(status) == ["discard", "discard", "keep"]
    assert "max_regression" in reasons(status)[0] and "put_ms.max_fall" in reasons(status)[1]


@pytest.mark.slow
def test_noisy_losses_that_add_up_are_settled_against_the_baseline(project):
    bench, measure = noisy(get_ms=0.003, put_ms=0.003), SUITE | {"max_regression": "20%"}
    status = climb(project, to("50 115", "25 132"), bench=bench, files={"src/value": "100 100\n"}, measure=measure)
    assert verdicts(status) == ["keep", "discard"] and "than the baseline's" in reasons(status)[1]
    assert '"side":"baseline"' in next(project.root.glob(".keepgain/*/ledgers/*.jsonl")).read_text()
    project.run("verify")
    project.run("report", "--output", "../report.html")


@pytest.mark.slow
def test_a_limit_allows_for_the_noise_of_a_secondary_metric(project):
    measure = {"secondary": {"size": {"max_rise": "20%"}}}
    steps = to("50 10", "25 10", "12 10", "6 30")
    status = climb(project, steps, bench=noisy(ms=0.01, size=0.2), files={"src/value": "100 10\n"}, measure=measure)
    assert verdicts(status) == ["keep", "keep", "keep", "discard"] and "size.max_rise" in reasons(status)[3]
    assert status["outcome"]["verdict"] == "confirmed"


@pytest.mark.slow
def test_a_loss_that_only_the_confirmation_sees_stops_it(project):
    hidden = 'read get put hidden < src/value; echo "METRIC get_ms=$get"; echo "METRIC put_ms=$hidden"'
    bench, measure = TWO.replace("put <", "put rest <"), SUITE | {"confirm_command": hidden}
    outcome = climb(project, to("20 10 15"), bench=bench, files={"src/value": "100 10 10\n"}, measure=measure)[
        "outcome"
    ]
    assert outcome["verdict"] == "unconfirmed" and outcome["low"] > 0 and "put_ms is 50% worse" in outcome["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("printed", "measure", "error"),
    [
        ("METRIC a=5 ms\nMETRIC b=9 ops/s", {"metric": "*"}, "higher seems better for b"),
        ("METRIC a=5\nMETRIC b=0", {"metric": ["a", "b"]}, "`b` is 0"),
        ("METRIC a=5", {"metric": ["a", "b"]}, "metric `b`"),
        ("hello", {"metric": "*"}, "Found no benchmark"),
        ("", {"metric": ["a", "a"]}, "names `a` twice"),
        ("", {"metric": ["a", "b"], "max_regression": 0.05}, "must be a percentage"),
    ],
)
def test_a_suite_that_cannot_work_says_why(project, printed, measure, error):
    make(project, bench=CAT, files={"src/value": printed + "\n"}, measure=measure)
    assert error in project.run("check", status=2).stderr
