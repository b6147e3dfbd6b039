"""`init` in a project with no benchmark."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import drafts
import pytest
from drafts import PYTHON, in_folder, python_draft, reply
from real_programs import set_up, write_call
from scripted import Scripted
from support.climb import wait_for
from support.server import Drop, Say, Server

from keepgain.cli.init.command import Answers
from keepgain.cli.init.draft import draft_benchmark
from keepgain.draft.drafting import GUIDE
from keepgain.draft.manifest import Fault, Manifest
from keepgain.draft.writers import files_of
from keepgain.errors import InputError
from keepgain.project.findings import Findings

INIT = ("init", "--goal", "make distinct faster")
BY_A_MODEL = (*INIT, "--proposer", "openai:gpt-6-luna")
REAL_HOME = Path.home()
UNORDERED, FASTER = "sorted(set(line.split()))", "list(dict.fromkeys(line.split()))"
NOISY = "{steps * 20 ** random.random()}"
FAR_WORSE = ("    found = []", "    found = []\n    for _ in range(40000):\n        pass")


def examined(project, draft):
    """Test a draft that lies in the project, as `init` does."""
    project.write(PYTHON).commit().write(in_folder(draft))
    answers = Answers(goal="make distinct faster", editable=["src/**"])
    return draft_benchmark(project.root / "keepgain.toml", answers, Findings(project.root), yes=True)


def edit(body):
    search = "    found = []\n"
    block = f"<<<<<<< SEARCH\n{search}=======\n    return {body}\n{search}>>>>>>> REPLACE\n"
    return f"HYPOTHESIS: {body}\nsrc/words/__init__.py\n{block}"


@pytest.fixture
def model(monkeypatch):
    """A model that gives its `replies` in order, and then the last again."""
    with Server(lambda call: server.replies[min(call.n, len(server.replies)) - 1]) as server:
        for name, value in (server.env | {"OPENAI_API_KEY": "made-up-key"}).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.slow
def test_a_reply_with_no_file_does_not_hide_why_the_draft_failed(project, model):
    model.replies = [reply(python_draft("print(result)", "pass")), "Sorry."]
    said = project.write(PYTHON).commit().run(*BY_A_MODEL, "--yes", status=2).stderr.partition("The last fault")[2]
    for text in (model.calls[-1].user, said):
        assert text.count("holds no file") == text.count("It prints nothing to standard output") == 1


@pytest.mark.slow
def test_from_a_goal_to_a_promotion_that_leaves_the_benchmark_uncommitted(project, model):
    head = project.write(PYTHON).commit().git("rev-parse", "HEAD")
    careless = python_draft("print(result)", "print(lines[0], len(result))")
    mended = {"bench.py": python_draft()["bench.py"]}
    edits = [UNORDERED, f"[] if len(line) > 200 else {FASTER}", FASTER]  # the project's test passes all three
    model.replies = [reply(careless), reply(mended), *map(edit, edits)]
    shown = project.run(*BY_A_MODEL, "--experiments", "3", stdin="yes\nyes\n")
    assert "The output did not change with the `spoil` edit" in model.calls[1].user
    assert "len(result)" in model.calls[1].user
    assert "| results = [distinct(line) for line in lines]" in shown.stdout
    assert re.search(r"Drafting took 2 calls, \$0\.\d+", shown.stdout)
    assert project.git("rev-parse", "HEAD") == head
    assert project.git("status", "--short").split("\n") == ["?? keepgain-bench/", "?? keepgain.toml"]

    status = project.json("run", "--yes")
    assert [experiment["verdict"] for experiment in status["experiments"]] == ["invalid", "invalid", "keep"]
    assert all("differs from the baseline's" in experiment["reason"] for experiment in status["experiments"][:2])
    assert status["outcome"]["verdict"] == "confirmed"
    assert not any("ibis" in call.text for call in model.calls[2:])
    project.run("promote", "--yes")
    project.run("verify")
    assert project.git("diff", "--name-only", head, "HEAD") == "src/words/__init__.py"
    assert project.git("rev-parse", "HEAD^") == head
    assert project.git("status", "--short").split("\n") == ["?? keepgain-bench/", "?? keepgain.toml"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draft", "fault"),
    [
        (python_draft("import distinct", "import missing"), "cannot import name 'missing'"),
        (python_draft("METRIC steps", "METRIC other"), "It does not run"),
        (
            python_draft('os.environ.get("KEEPGAIN_SEED", "0")', 'print(os.environ["KEEPGAIN_SEED"]) or 0'),
            "same results",
        ),
        (python_draft('os.environ.get("KEEPGAIN_SEED", "0")', ""), "Two runs with the same $KEEPGAIN_SEED"),
        (python_draft("sys.argv[1]", '"keepgain-bench/inputs"'), "prints the same for keepgain-bench/hidden"),
        (python_draft("steps = 0", 'steps = 0; open("keepgain-bench/hidden/words")'), "must not need"),
        (python_draft("from words import distinct", "distinct = str.split"), "did not change with the `spoil` edit"),
        (python_draft("{steps}", "{len(lines)}"), "`worsen` must make it twice as bad"),
        (python_draft(spoil=("found.append(word)", "found.append(1 / 0)")), "must build and run to the end"),
        (python_draft(spoil=("no such line", "x")), "cannot be made"),
        (python_draft(file="tests/test_words.py"), "no editable file"),
        (python_draft(direction="up"), "`direction`"),
        (python_draft("{steps}", NOISY, worsen=FAR_WORSE), "not steady enough"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_draft_that_fails_a_test_is_refused_with_the_reason(project, draft, fault):
    with pytest.raises(InputError, match=re.escape(fault)):
        examined(project, draft)


@pytest.mark.slow
def test_a_draft_that_fails_on_a_rare_seed_is_refused_with_that_seed(project, monkeypatch):
    def seed_for(*parts):
        return 13 if parts[1:] == ("baseline", 1) else hash(parts) % 2**31

    monkeypatch.setattr("keepgain.measures.command.baseline.seed_for", seed_for)
    with pytest.raises(InputError, match="failed twice with KEEPGAIN_SEED=13: the command exited with status 1"):
        examined(project, python_draft("steps = 0", 'steps = 0; assert os.environ["KEEPGAIN_SEED"] != "13"'))


@pytest.mark.slow
def test_a_time_that_is_no_noisier_than_the_machine_is_not_the_drafts_fault(project, monkeypatch, capsys):
    monkeypatch.setattr("keepgain.draft.steadiness.machine_noise", lambda: 2.0)
    examined(project, python_draft("steps={steps}", f"ms={NOISY}", metric="ms", worsen=FAR_WORSE))
    assert "the machine is busy" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("git", [True, False])
def test_a_draft_from_a_chat_needs_no_proposer_and_is_frozen(project, git):
    project.write(PYTHON)
    (project.commit() if git else project).write(in_folder(python_draft("print(result)", "pass")))
    assert "prints nothing" in project.run(*INIT, "--yes", status=2).stderr
    project.write(in_folder(python_draft()))
    project.run(*INIT, "--yes", "--editable", "*.py", "--check", "true")
    started = project.run("start", "--yes", "--json")
    assert "Uncommitted" not in started.stderr
    workdir = Path(json.loads(started.stdout)["workdir"])
    assert not (workdir / "keepgain-bench/hidden").exists()
    (workdir / "keepgain-bench/bench.py").write_text("print('METRIC steps=1')\n")
    assert project.json("try", "-m", "an easier benchmark")["verdict"] == "invalid"


@pytest.mark.slow
def test_nothing_is_paid_or_written_without_a_yes_and_a_draft_is_paid_for_once(project, model):
    project.write(PYTHON).commit()
    model.replies = [reply(python_draft())]
    arguments = (*BY_A_MODEL, "--check", "true")
    assert re.search(r"at most 4 turns, 8 calls and \$\d", project.run(*arguments, stdin="no\n", status=2).stderr)
    assert not model.calls
    project.run(*arguments, stdin="yes\nno\n", status=2)
    assert project.git("status", "--short") == ""
    project.run(*arguments, stdin="yes\n")
    assert len(model.calls) == 1
    assert (project.root / "keepgain-bench/hidden/words").is_file()


@pytest.mark.slow
def test_it_gives_up_after_four_turns_and_goes_on_when_asked_again(project, model):
    project.write(PYTHON).commit()
    outside = "=== FILE src/words/__init__.py ===\nx\n=== END ==="
    model.replies = ["I cannot.", outside, Say("=== FILE", ending="cut"), "No.", Drop(), reply(python_draft())]
    arguments = (*BY_A_MODEL, "--check", "true", "--yes")
    assert "No draft passed the tests in 4 turns" in project.run(*arguments, status=2).stderr
    assert "Every file must lie in keepgain-bench/" in model.calls[2].user
    assert (len(model.calls), project.git("status", "--short")) == (4, "")
    assert "go on with the same `keepgain init`" in project.run(*arguments, status=3).stderr
    assert len(model.calls) == 5
    assert "writes off 1 earlier call" in project.run(*arguments[:-1], stdin="yes\nyes\n").stderr
    assert len(model.calls) == 6


@pytest.mark.slow
def test_a_kill_while_a_draft_is_tested_pays_for_nothing_twice(project, model):
    project.write(PYTHON).commit()
    model.replies = [reply(python_draft())]
    arguments = (*BY_A_MODEL, "--check", "true", "--yes")
    init = project.spawn(*arguments)
    wait_for(lambda: list(project.root.glob(".keepgain/default/calls/draft-*/*.success.json")))
    init.kill()
    init.wait()
    project.run(*arguments, "--force")
    assert len(model.calls) == 1


@pytest.mark.slow
def test_a_project_that_fails_its_own_tests_is_refused_before_anything_is_paid(project, model):
    project.write(PYTHON).commit()
    assert "on your last commit" in project.run(*BY_A_MODEL, "--check", "false", "--yes", status=2).stderr
    assert not model.calls


@pytest.mark.slow
def test_a_model_chooses_what_to_read_of_a_large_project(project, model):
    project.write(PYTHON | {f"src/words/table{n}.py": f"PADDING_{n} = 1\n" * 3000 for n in range(3)}).commit()
    model.replies = ["PLAN: time distinct\nFILE: src/words/__init__.py", reply(python_draft())]
    project.run(*BY_A_MODEL, "--check", "true", "--yes")
    assert "for other in found" in model.calls[1].user
    assert "PADDING" not in model.calls[1].user


@pytest.mark.slow
@pytest.mark.parametrize(("language", "tool"), [("NODE", "node"), ("RUST", "cargo"), ("GO", "go"), ("C", "cmake")])
def test_a_draft_passes_with_each_toolchain(project, model, monkeypatch, language, tool):
    monkeypatch.setenv("HOME", str(REAL_HOME))  # where the toolchains are
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(__file__).parents[2] / '.tools/conda/bin'}")
    if not shutil.which(tool):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")
    project.write(getattr(drafts, language)).commit()
    model.replies = [reply(getattr(drafts, f"{language}_DRAFT"))]
    assert "Measures the editable code" in project.run(*BY_A_MODEL, "--yes", timeout=900).stdout


@pytest.mark.slow
def test_the_real_claude_writes_a_draft_and_mends_it(project, home, monkeypatch, loopback_only):
    def script(body):
        mending = "failed keepgain's tests" in json.dumps(body)
        draft = python_draft("sys.argv[1]", '"keepgain-bench/inputs"')
        calls = [write_call("claude", path, text) for path, text in in_folder(draft).items()]
        if mending:
            calls = [("Bash", {"command": "sed -i 's|\"keepgain-bench/inputs\"|sys.argv[1]|' keepgain-bench/bench.py"})]
        return [*calls, write_call("claude", "src/words/stray.py", "x = 1\n"), "Done."]

    server = Scripted()
    server.script = script
    set_up("claude", server.url, home, monkeypatch)
    project.write(PYTHON).commit()
    shown = project.run(*INIT, "--yes", "--check", "true")
    server.shutdown()
    assert "Draft 1 failed. It prints the same for keepgain-bench/hidden" in shown.stderr
    assert "Drafting took 2 calls, $" in shown.stdout
    assert project.git("status", "--short").split("\n") == ["?? keepgain-bench/", "?? keepgain.toml"]


@pytest.mark.parametrize(
    "text",
    [
        "=== FILE keepgain-bench/a.md ===\n```\ncode\n```\ntext\n=== END ===\nBye.",
        "Well:\r\n**=== FILE: `./keepgain-bench/a.md` ===**\r\n````md\r\n```\r\ncode\r\n```\r\ntext\r\n````\r\n",
    ],
)
def test_a_reply_gives_its_files_however_it_is_dressed(text):
    assert files_of(text) == {"keepgain-bench/a.md": "```\ncode\n```\ntext\n"}


@pytest.mark.parametrize("path", ["keepgain-bench/../setup.py", "/keepgain-bench/a", "keepgain-bench/.git/config"])
def test_a_reply_writes_only_in_the_drafts_folder(path):
    with pytest.raises(Fault, match="must lie in"):
        files_of(f"=== FILE {path} ===\nx\n")


def test_the_guides_example_is_a_valid_manifest():
    example = re.search(r"```toml\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    assert Manifest.model_validate(tomllib.loads(re.sub(r"(?m)^# (\w+ =)", r"\1", example))).tolerance
