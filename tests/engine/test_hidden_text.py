"""With hidden files, no text that a candidate chose reaches a proposer."""

from pathlib import Path

import pytest
from support.climb import BENCH, climb, make, verdicts

TEXT = "PLANTEDanswer"
OPTIONS = {
    "bench": f". src/hook\n{BENCH}",
    "files": {"held/a": f"{TEXT}\n", "src/hook": ":\n", f"fixed/{TEXT}": "frozen\n"},
    "hidden": ["held/", "fixed/"],
    "measure": {"cost": "dear"},
}
LEAKS = {
    "value": 'echo "METRIC ms=$(cat held/a)"; exit',
    "unit": 'echo "ms: 5$(cat held/a)"; exit',
    "file name": 'echo x > "fixed/$(cat held/a)"',
    "other metric": 'echo "METRIC $(cat held/a)=1"; echo ms: 50; exit',
    "output": "cat held/a; exit 1",
}


def holding_it(paths):
    return [path.name for path in paths if path.is_file() and TEXT.encode() in path.read_bytes()]


def test_the_brief_the_ideas_and_the_status_quote_nothing(project):
    steps = [f"cat > src/hook <<'END'\n{leak}\nEND" for leak in [*LEAKS.values(), ":"]]
    status = climb(project, steps, **OPTIONS)
    assert verdicts(status)[:5] == ["invalid", "invalid", "invalid", "keep", "crash"]
    state = project.root / ".keepgain"
    told = [*state.rglob("*brief*"), *state.rglob("ideas*"), *state.rglob("archive/**/*")]
    assert len(told) > 6 and holding_it(told) == [] and TEXT not in str(status)
    assert holding_it(state.rglob("logs/**/*"))  # the owner still has the whole reason


@pytest.mark.slow
def test_try_quotes_nothing(project):
    started = make(project, **OPTIONS, budget={"experiments": 9}).json("start", "--yes")
    for leak, flags in ((LEAKS["value"], []), (LEAKS["unit"], ["--json"])):
        Path(started["workdir"], "src/hook").write_text(leak)
        said = project.run("try", "-m", "a change", *flags).text
        assert "invalid" in said and "no usable number" in said and TEXT not in said
