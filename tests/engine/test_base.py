import pytest
from support.climb import make

from keepgain.engine import driver, opening
from keepgain.engine.experiment import open_experiment
from keepgain.engine.loop import run_experiment
from keepgain.engine.plan import make_plan
from keepgain.engine.session import open_session
from keepgain.store.records import ExperimentRole
from keepgain.store.state import RunState
from keepgain.study.place import find_place

PARTS = {f"src/part{n}": "100\n" for n in (1, 2, 3)}
SUM = "cat src/part* | awk '{sum += $1} END {print \"ms:\", sum}'\n"


def test_an_experiment_built_on_a_dropped_one_must_beat_the_best(project):
    steps = ["echo 130 > src/part1", "echo 80 > src/part2", "echo 50 > src/part2", "echo 60 > src/part3"]
    make(project, steps, bench=SUM, files=PARTS)
    with open_session(find_place(project.root / "keepgain.toml")) as session:
        opening.start(session, make_plan(session))
        baseline, proposer = session.state.baseline, session.proposers["command"]

        def opened(base=""):
            return open_experiment(session, ExperimentRole.PROPOSER, "command", base=base)

        dropped = opened()
        run_experiment(session, dropped, proposer)
        beats_its_base, winner, overtaken = (opened(dropped.commit) for _ in range(3))
        for experiment in (beats_its_base, winner):
            run_experiment(session, experiment, proposer)
        assert [(each.verdict, each.decision.score) for each in (dropped, beats_its_base, winner)] == [
            ("discard", 330),
            ("discard", 310),
            ("keep", 280),
        ]
        assert (winner.base, winner.parent) == (dropped.commit, baseline)
        assert project.git("diff", "--name-only", f"{winner.commit}^", winner.commit) == "src/part2"

        run_experiment(session, overtaken, proposer)
        assert (overtaken.base, overtaken.parent, overtaken.decision.score) == (winner.commit, winner.commit, 240)
        driver.drive(session, finishing=True)
        assert session.state.outcome.best == 240
    project.run("verify")


@pytest.mark.parametrize(
    ("proposer", "role"),
    [("agent-2", "PROPOSER"), ("python", "FUNCTION"), ("outside", "OUTSIDE"), ("ablation", "ABLATION")],
)
def test_an_old_ledger_has_its_roles_in_proposer_names_and_builds_on_the_parent(proposer, role):
    state = RunState()
    state.apply({"event": "open", "time": "", "n": 1, "parent": "best", "proposer": proposer})
    experiment = state.experiment(1)
    assert (experiment.role.name, experiment.proposer, experiment.base) == (role, proposer, "best")
    assert experiment.wins_ties == (role == "ABLATION")
