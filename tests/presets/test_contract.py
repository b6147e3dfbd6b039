"""What holds for every preset of the case measure.

Each study has the same two edits. The first mends half of the cases. The second mends all, which makes the first idle.
"""

import json
import re
import shutil
from dataclasses import dataclass

import pytest
from support import kit, skills
from support.project import Project
from support.server import Fail, Server
from support.tickets import as_csv, ticket, truth

import keepgain
from keepgain.errors import Blocked, InputError
from keepgain.report.status import status_of
from keepgain.report.verify import verify
from keepgain.store.layout import StateFolder
from keepgain.study.place import find_place
from keepgain.study.templating import BUILT_IN

HALF, FULL = "Weigh each even case.", "Think of the odd ones too."
ARGUED = "badly-aimed: ask for more thought; harder to game because thought shows in the choice"
PADDING = "".join(f"Line {n}.\n" for n in range(8))
PROPOSER = '[proposer]\nkind = "command"\ncommand = "sh propose.sh"\n'


def mended(text, n):
    return FULL in text or (HALF in text and n % 2 == 0)


def edits(path, first, second):
    """A proposer that puts one sentence after each of two lines."""
    arms = f"1) sed -i '/{first}/a {HALF}' {path};; 2) sed -i '/{second}/a {FULL}' {path};;"
    return f'case $KEEPGAIN_EXPERIMENT in {arms} esac\necho "{ARGUED}"\n'


def settings(more):
    return f'budget = {{ experiments = 2, uncertain = 50 }}\nsandbox.mode = "off"\n{more}\n'


def prompt(project, server, more, past):
    def script(call):
        n = int(call.user.split()[1])
        return {"label": truth(call.user if mended(call.system, n) or n < 12 else f"x {n + 1}")}

    server.script = script
    # The first twelve rows are easy, and form two large groups, so a mean of rows is not the mean of groups.
    rows = [ticket(n, who=n // 6 if n < 12 else n, split="development" if n < 24 else "heldout") for n in range(36)]
    measure = (
        'cases = "cases.csv"\ninput = "text"\nexpected = "label"\ngroup = "who"\nsplit = "split"\nmodel = "target"'
    )
    study = f'editable = ["prompt.txt"]\n{settings(more)}[measure]\n{measure}\n{PROPOSER}{server.table()}'
    files = {"prompt.txt": PADDING, "cases.csv": as_csv(rows), "propose.sh": edits("prompt.txt", "Line 0", "Line 7")}
    project.write(files | {"keepgain.toml": study})
    return ["cases.csv"]


def skill(project, server, more, past):
    world = skills.World()

    def script(call):
        if skills.role_of(call) == "judge":
            return world.judge(call)
        n = int(re.search(r"topic(\d+)x", call.user)[1])
        return "Greet. Sign. Date. Thank." if mended(call.system, n) else "Greet."

    server.script = script
    plan = json.loads(skills.plan(16))
    for n, case in enumerate(plan["cases"]):
        case["split"] = "development" if n < 2 else "validation" if n < 10 else "heldout"
    study = f'editable = ["notes/**"]\n{settings(more)}[measure]\nskill = "notes"\nmodel = "target"\n{PROPOSER}'
    files = {"notes/SKILL.md": skills.HEAD + PADDING, "propose.sh": edits("notes/SKILL.md", "Line 0", "Line 7")}
    project.write(files | {"keepgain.toml": study + server.table(), "keepgain.plan.json": json.dumps(plan)})
    return ["keepgain.plan.json", "notes"]


def templates(project, server, more, past):
    def script(call):
        kept, step = re.search(r"(?m)^([AB]): cache step (\d+)", call.user).groups()
        return {"label": kept if mended(call.user, int(step) // 2) else "A"}

    server.script = script
    shutil.copytree(past, project.root.parent / "past")
    measure = 'templates = "templates"\nmodel = "target"\nruns = ["../past"]\nmin_runs = 2'
    study = f'editable = ["templates/*"]\n{settings(more)}[measure]\n{measure}\n{PROPOSER}{server.table()}'
    files = {"templates/brief.md.j2": f"{PADDING}\n{(BUILT_IN / 'brief.md.j2').read_text()}", "keepgain.toml": study}
    project.write(files | {"propose.sh": edits("templates/brief.md.j2", "Line 0", "Line 7")}).commit()
    return ["../past"]


def the_kit(project, server, more, past):
    server.script = kit.answer
    kit.write_kit(project, kit.cases(4), **kit.SMALL)
    return ["truth"]


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """Two finished runs, with sixteen decisions to replay."""

    def propose(task):
        (task.workdir / "app.txt").write_text(f"ms={100 + task.n if task.n % 2 else 100 - task.n}\n")
        return f"{'reorder' if task.n % 2 else 'cache'} step {task.n}"

    measure = 'measure = { command = "cat app.txt", metric = "ms", direction = "lower", cost = "dear" }'
    study = f'editable = ["app.txt"]\n{measure}\nreferee.rule = "single"\nbudget.experiments = 16\nsandbox.mode = "off"'
    project = Project(tmp_path_factory.mktemp("past")).write({"keepgain.toml": study, "app.txt": "ms=100\n"}).commit()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEEPGAIN_SCRATCH", str(tmp_path_factory.mktemp("scratch")))
        for _ in range(2):
            keepgain.run(project.root, proposer=propose)
    return project.root


@dataclass
class Study:
    project: Project
    server: Server
    write: object
    past: object

    def set_up(self, more=""):
        """Write the study, and give its input files."""
        return self.write(self.project, self.server, more, self.past)

    @property
    def state(self):
        return StateFolder(find_place(self.project.root).state_path).open().state

    def answers(self):
        """The calls to the target that the server got, and the answers to cases that the ledger holds."""
        asked = [call for call in self.server.calls if skills.role_of(call) == "target" and not is_generation(call)]
        state = self.state
        rounds = [*state.of_best.values(), *(each.samples for each in state.experiments), *state.confirmation]
        taken = [one for samples in (*rounds, *state.follow_up) for one in samples if one.case and one.repeat >= 0]
        # A winner's answers also serve as the best's.
        answers = {one.detail["receipt"] if "transcript" in one.detail else id(one) for one in taken}
        return len(asked), len(answers) + len(state.unscored)


def is_generation(call):
    return "skill" in (call.schema or {}).get("properties", {})


@pytest.fixture(params=[prompt, skill, templates, the_kit], ids=lambda write: write.__name__)
def study(request, project, monkeypatch):
    with Server() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        past = request.getfixturevalue("past") if request.param is templates else None
        yield Study(project, server, request.param, past)


def test_a_finished_run_holds_its_evidence(study):
    """Every deciding answer is in the ledger, no keep scores under its parent, and `verify` needs no input file."""
    inputs = study.set_up()
    keepgain.run(study.project.root)
    asked, recorded = study.answers()
    assert asked == recorded

    status = status_of(find_place(study.project.root))
    kept = [each for each in status["experiments"] if each["verdict"] == "keep"]
    scores = [status["baseline"]["score"], *(each["score"] for each in kept)]
    assert kept
    for before, each in zip(scores, kept, strict=False):
        assert each["gain"] >= 0
        assert before is None or each["score"] >= before
    if study.write in (prompt, skill, the_kit):
        assert kept[0]["score"] - kept[0]["gain"] == pytest.approx(scores[0])

    for name in inputs:
        path = study.project.root / name
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert "outcome" in dict(verify(find_place(study.project.root), None))


def test_a_changed_model_is_refused(study):
    study.set_up()
    script = study.server.script
    study.server.script = lambda call: Fail(401) if study.state.answered else script(call)
    with pytest.raises(Blocked):
        keepgain.run(study.project.root)
    calls = len(study.server.calls)
    name = "config.json" if study.write is the_kit else "keepgain.toml"
    study.project.write({name: study.project.read(name).replace('"scripted"', '"another"')})
    with pytest.raises(InputError, match="the model of the"):
        keepgain.resume(study.project.root)
    assert len(study.server.calls) == calls


@pytest.mark.slow
def test_an_idle_change_is_dropped(study):
    study.set_up("referee.ablate = true")
    if study.write is the_kit:  # It has one experiment and so no ablation: an idle change must not be kept at all.
        study.server.script = lambda call: kit.answer(call) if call.labels else {"skill": "Route it well.\n"}
        assert [each.verdict for each in keepgain.run(study.project.root).experiments] == ["discard"]
        return
    result = keepgain.run(study.project.root)
    assert [each.verdict for each in result.experiments] == ["keep", "keep", "discard", "keep"]
    assert result.experiments[3].data == {"without": 1}


@pytest.mark.slow
def test_a_kill_repeats_no_call(study):
    study.set_up()
    script, running = study.server.script, []

    def killing(call):
        state = study.state
        last_stage = state.plan or (study.write is the_kit and len(state.experiments and state.experiments[0].rounds))
        if last_stage and running and call.n % 5 == 0:
            running.pop().kill()
        return script(call)

    study.server.script = killing
    running.append(process := study.project.spawn("run", "--yes"))
    assert process.wait(timeout=200) == -9
    study.project.run("reconcile", "--yes")
    assert keepgain.resume(study.project.root).state == "finished"
    asked, recorded = study.answers()
    assert asked <= recorded  # A call may have had its receipt, and not yet have left.


@pytest.mark.slow
def test_two_versions_are_compared_without_a_run(study):
    study.set_up()
    project = study.project
    path = next(project.root.glob("**/SKILL.md"), None) or next(project.root.glob("*/*.j2"), None)
    path = path or next(project.root.glob("*.txt"))
    other = project.root.parent / path.name
    other.write_text(kit.BETTER if study.write is the_kit else f"{path.read_text()}{FULL}\n")

    found = project.json("compare", other, "--yes")

    assert found["gain"] > 0.2
    assert found["spend"]["calls"] == len(study.server.calls)
    assert not StateFolder(find_place(project.root).state_path).runs()
    assert not list(project.root.glob("**/keepgain-exposure.json"))
