"""The confirmation of a dear command, in planned looks."""

import json

import pytest
from support.climb import make, to

from keepgain.measures.command.looks import affordable_looks
from keepgain.referee.looks import DEAR_PLANS, TAIL, Look, best_goes_first, is_hopeless, looks_at_units
from keepgain.report.replay import Mismatch, Recomputation
from keepgain.store.layout import StateFolder
from keepgain.study.place import find_place
from keepgain.study.schema import Budget

SEARCH = 'read value rest < src/value\necho "ms: $value.$(($KEEPGAIN_SEED % 10))"\necho "mb: 10"\n'
# The baseline takes 100 ms and 10 MB. The best prints the next line of `script`, whose lines are counted in `count`.
CONFIRM = """
read value rest < src/value
[ "$value" = 100 ] && echo "ms: 100" && echo "mb: 10" && exit
echo >> {count}
set -- $(sed -n "$(wc -l < {count})p" {script})
echo "ms: ${{1:-90}}"
echo "mb: ${{2:-10}}"
"""


def confirming(project, values, measure=None, **tables):
    """Run a study whose best gives these values in the confirmation, after its first run there."""
    script, count = project.root.parent / "script", project.root.parent / "count"
    script.write_text("".join(f"{value}\n" for value in values))
    measure = {"cost": "dear", "confirm_command": "sh confirm.sh"} | (measure or {})
    files = {"confirm.sh": CONFIRM.format(script=script, count=count)}
    done = make(project, to(50), bench=SEARCH, files=files, measure=measure, **tables).run("run", "--yes")
    return " ".join(done.text.split()), StateFolder(find_place(project.root).state_path).open().state


def test_the_looks_of_every_plan_share_the_whole_error_rate():
    for plan in (*DEAR_PLANS, *(looks_at_units(units, 100) for units in (5, 199, 200, 401, 1500))):
        assert sum(look.tail for look in plan) == pytest.approx(TAIL)
    assert [look.size for look in looks_at_units(1500, 100)] == [187, 375, 750, 1500]
    assert looks_at_units(199, 100) == [Look(199, TAIL)]


def test_each_version_goes_first_in_one_of_two_pairs_and_the_seed_says_which():
    orders = {tuple(best_goes_first(seed, pair) for pair in range(4)) for seed in range(50)}
    assert orders == {(a, not a, b, not b) for a in (True, False) for b in (True, False)}


def test_an_early_look_is_hopeless_only_when_little_has_been_gained():
    looks = looks_at_units(1500, 100)
    assert [is_hopeless(looks, 187, gain, gain - 0.09) for gain in (-0.04, 0.0, 0.03)] == [True, False, False]
    assert [is_hopeless(looks, 750, gain, gain - 0.04) for gain in (0.0, 0.02)] == [True, False]
    assert is_hopeless(looks, 187, 0.0, 0.0)


@pytest.mark.parametrize(
    ("budget", "usd", "pairs"),
    [
        ({}, None, 12),
        ({"minutes": 72}, None, 12),
        ({"minutes": 71}, None, 8),
        ({"minutes": 5}, None, 4),
        ({"usd": 3.6}, 0.1, 6),
        ({"usd": 100, "calls": 50}, 0.1, 8),
        ({"usd": 1, "calls": 10}, None, 12),
    ],
)
def test_further_pairs_get_a_third_of_the_budget(budget, usd, pairs):
    assert affordable_looks(Budget(**budget), usd, 60.0)[-1].size == pairs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "pairs", "verdict", "said"),
    [
        ([90, 91, 89, 90], 4, "confirmed", "on 4 fresh pairs of at most 12, the 95% interval lies above zero"),
        ([90, 95, 85, 93, 90, 90], 6, "confirmed", "on 6 fresh pairs of at most 12"),
        ([101, 99, 103, 100], 4, "unconfirmed", "more pairs were unlikely to show a gain"),
        ([92, 105] * 6, 8, "unconfirmed", "more pairs were unlikely to show a gain"),
        ([88, 102] * 6, 12, "unconfirmed", "on 12 fresh pairs, the 95% interval includes zero"),
    ],
)
def test_it_ends_once_the_answer_is_clear(project, values, pairs, verdict, said):
    text, state = confirming(project, values)
    assert "4, 6, 8 or 12 fresh pairs" in text and said in state.outcome.reason
    assert (len(state.plan), len(state.confirmation), state.outcome.verdict) == (12, pairs, verdict)
    assert sum(pair[0].side == "best" for pair in state.confirmation) == pairs / 2
    project.run("verify")


@pytest.mark.slow
def test_a_limit_that_looks_passed_is_not_let_off_by_an_early_end(project):
    values = [f"{90 + n % 2} {mb}" for n, mb in enumerate([10, 16, 10, 16, *[14] * 8])]
    _, state = confirming(project, values, {"secondary": {"mb": {"max_rise": "10%"}}})
    assert len(state.confirmation) == 12
    assert state.outcome.verdict == "unconfirmed" and "past its limit" in state.outcome.reason


@pytest.mark.slow
def test_a_paid_confirmation_is_sized_to_its_budget_and_held_back(project):
    budget = {"usd": 3.6, "approve_paid": True}
    text, state = confirming(project, [80, 103] * 6, {"usd": 0.1}, budget=budget)
    assert "up to 12 to confirm" in text
    assert (state.terms.confirm_calls, state.terms.confirm_usd) == (12, pytest.approx(1.2))
    assert len(state.confirmation) == len(state.plan) == 6


@pytest.mark.slow
def test_verify_refuses_an_end_that_no_look_allows_and_pairs_after_one(project):
    from keepgain.engine.session import open_session

    _, state = confirming(project, [90, 95, 85, 93, 90, 90])
    with open_session(find_place(project.root)) as session:
        events = list(map(json.loads, session.site.folder.ledger(state.id).read_text().splitlines()))
        last = max(n for n, event in enumerate(events) if event.get("stage") == "confirm")
        Recomputation(session.measure).run(events)
        with pytest.raises(Mismatch, match="not complete"):
            Recomputation(session.measure).run(events[:last] + events[last + 1 :])
        with pytest.raises(Mismatch, match="after a look had settled it"):
            Recomputation(session.measure).run(events[: last + 1] + events[last:])
