import tomllib
from pathlib import Path

from keepgain.store.ledger import Ledger
from keepgain.study.schema import Study

EXAMPLE = Path(__file__).parents[2] / "examples" / "markdown"


def test_the_markdown_example_says_what_its_ledger_holds():
    state = Ledger(EXAMPLE / "ledger.jsonl").state
    outcome, text = state.outcome, " ".join((EXAMPLE / "README.md").read_text().split())
    assert outcome.verdict == "confirmed"
    assert f"{outcome.gain:.1%} less CPU time** (95% interval {outcome.low:.1%} to {outcome.high:.1%})" in text
    assert f"Of the {len(state.experiments)} experiments, {len(state.kept)} were kept" in text
    study = Study.model_validate(tomllib.loads((EXAMPLE / "keepgain.toml").read_text()))
    assert study.measure.confirm_command == state.study["measure"]["confirm_command"]
