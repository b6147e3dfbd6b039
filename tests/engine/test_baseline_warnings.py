"""What the plan says of a baseline that is not steady."""

import pytest
from support.climb import NOISY, make


@pytest.mark.slow
def test_a_seed_that_always_fails_is_named_and_not_called_flaky(project, tmp_path):
    second_seed = f"echo $KEEPGAIN_SEED >> {tmp_path}/seeds; bad=$(uniq {tmp_path}/seeds | sed -n 2p)"
    said = make(project, bench=f'{second_seed}\n[ "$bad" = $KEEPGAIN_SEED ] && exit 7\n{NOISY}').run("check").text
    seeds = list(dict.fromkeys((tmp_path / "seeds").read_text().split()))
    assert f"failed twice with KEEPGAIN_SEED={seeds[1]}" in said and "status 7" in said and "flaky" not in said


@pytest.mark.slow
@pytest.mark.parametrize(("slow", "is_warned"), [(150, True), (110, False)])
def test_a_time_that_jumps_now_and_then_is_pointed_out(project, tmp_path, slow, is_warned):
    count = f"echo >> {tmp_path}/n; n=$(wc -l < {tmp_path}/n)"
    bench = f"{count}\n[ $((n % 5)) = 0 ] && echo ms: {slow} || echo ms: 100.$((n * 37 % 90 + 10))\n"
    said = " ".join(make(project, bench=bench).run("check").text.split())
    assert ("over 20% from the median" in said) == is_warned


@pytest.mark.slow
def test_the_plan_promises_a_look_at_the_clock_only_for_a_time(project):
    said = make(project, bench="echo cost: 5", measure={"metric": "cost"}).run("check").text
    assert "timed part NOT BLOCKED" in " ".join(said.split())
