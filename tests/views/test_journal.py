"""`journal`: results.tsv and run.log, or skilleddocs/experiments.md, among the owner's files."""

import tomllib
from pathlib import Path

import pytest
from support.climb import BENCH, make, to

import keepgain
from keepgain.cli.init import questions

slow = pytest.mark.slow
HEADER = "experiment\tcommit\tmetric\tstatus\tdescription"


def lowering(*steps):
    """A proposer that lowers the value by 10 each time, after it has called that experiment's step."""

    def propose(task):
        steps[task.n - 1](task)
        (task.workdir / "src/value").write_text(f"{100 - 10 * task.n}\n")
        return f"step {task.n}"

    return propose


def rows(project):
    return [line.split("\t")[2:] for line in project.read("results.tsv").splitlines()[1:]]


def test_results_and_log_follow_the_run_and_stay_out_of_git(project):
    make(project, journal="results.tsv", budget={"experiments": 2})
    seen = []
    keepgain.run(
        project.root, proposer=lowering(*[lambda task: seen.append((rows(project), project.read("run.log")))] * 2)
    )
    baseline, first = ["100.000000", "baseline", "unmodified code"], ["90.000000", "keep", "step 1"]
    assert seen == [([baseline], ""), ([baseline, first], "ms: 90\n")]
    assert project.read("results.tsv").startswith(HEADER) and len(rows(project)) == 3
    assert project.git("status", "--porcelain") == ""


@slow
@pytest.mark.parametrize("git", [True, False])
def test_the_journal_is_in_no_version_and_blocks_no_promotion(project, git):
    step = "test -e results.tsv && exit 1; echo $(($(cat src/value) - 10)) > src/value"
    bench = f"test -e results.tsv && exit 1\necho mine > run.log\n{BENCH}"
    make(project, [step], bench=bench, journal="results.tsv", editable=["src/**", "*.tsv", "*.md"], git=False)
    project.write({"a.tsv": "", "a.md": ""})
    if git:
        project.commit()
    for value in (90, 80):
        assert "results.tsv is written, out of git" in " ".join(project.run("run", "--yes").stdout.split())
        project.run("promote", "--yes")
        assert project.read("src/value") == f"{value}\n" and rows(project)[1][0] == f"{value}.000000"


@slow
def test_the_owners_files_are_left_alone(project, tmp_path):
    make(project, to(90), journal="results.tsv", files={"results.tsv": f"{HEADER}\n0\tabc\t1\tbaseline\tmine\n"})
    (tmp_path / "elsewhere").write_text("mine")
    (project.root / "run.log").symlink_to(tmp_path / "elsewhere")
    said = project.run("run", "--yes")
    assert "results.tsv is left alone, since it is your own file" in " ".join(said.stdout.split())
    assert said.stderr.count("is not kept up to date") == 2
    assert project.git("status", "--porcelain") == "?? run.log" and project.read("run.log") == "mine"


@slow
def test_a_note_of_the_owners_is_never_overwritten_and_a_save_without_one_is_harmless(project, capsys):
    file = project.root / "results.tsv"

    def resave(task):
        file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")

    def annotate(task):
        file.write_text(file.read_text() + "my note\n")

    def move(task):
        assert len(rows(project)) == 3 and project.read("results.tsv").endswith("my note\n")
        file.rename(project.root / "notes.tsv")

    make(project, journal="results.tsv", budget={"experiments": 3})
    assert keepgain.run(project.root, proposer=lowering(resave, annotate, move)).outcome.verdict == "confirmed"
    assert [row[1] for row in rows(project)] == ["baseline", "keep", "keep", "keep"]
    assert capsys.readouterr().err.count("since you have edited it") == 1


@slow
def test_experiments_md_takes_the_owners_ideas_and_ends_with_its_summary(project):
    file, briefs = project.root / "skilleddocs/experiments.md", []

    def add(task):
        assert "## Summary" not in file.read_text()
        file.write_text(file.read_text().replace("## Next ideas\n", "## Next ideas\n- use a_b *heap*\n- use a trie\n"))

    def strike(task):
        briefs.append(task.brief)
        assert file.read_text().count("heap") == 1 and "| step 1 | 90 |" in file.read_text()
        file.write_text("".join(line for line in file.read_text().splitlines(True) if "heap" not in line))

    make(project, journal="experiments.md", referee={"rule": "margin"}, budget={"experiments": 3})
    keepgain.run(project.root, proposer=lowering(add, strike, lambda task: briefs.append(task.brief)))
    assert "use a_b *heap*" in briefs[0] and "heap" not in briefs[1] and "use a trie" in briefs[1]
    text = file.read_text()
    assert text.index("## Ledger") < text.index("| step 3 |") < text.index("## Tried") < text.index("## Summary 2")
    assert "Confirmed gain" in text and project.git("status", "--porcelain") == ""


@slow
@pytest.mark.parametrize("journal", ["results.tsv", "experiments.md"])
def test_the_journal_quotes_no_hidden_file(project, journal):
    files = {"answers": "SECRET-41\n"}
    bench = f"cat answers\ngrep -q crash src/value && exit 1\n{BENCH}"
    make(project, bench=bench, files=files, hidden=["answers"], journal=journal, budget={"experiments": 5})
    value = Path(keepgain.start(project.root).workdir, "src/value")
    names = ["results.tsv", "run.log"] if journal == "results.tsv" else ["skilleddocs/experiments.md"]
    for text in ("crash", "90"):
        value.write_text(f"{text}\n")
        n = keepgain.try_(project.root, hypothesis=f"to {text}").n
        assert "SECRET" in next(project.root.glob(f".keepgain/*/logs/*/{n}.log")).read_text()
        assert f"to {text}" in project.read(names[0])
        assert not any("SECRET" in project.read(name) for name in names)


@slow
@pytest.mark.parametrize(("rule", "journal"), [("single", "results.tsv"), ("margin", "experiments.md"), ("auto", None)])
def test_init_turns_it_on_by_the_rule_and_asks_for_the_budget_and_simplicity(project, rule, journal):
    project.run("init", "--rule", rule, stdin="Faster\nsh bench.sh\n\nms\n\nsrc/**\n\n\nnone\n2 hours\nmaybe\nno\n")
    study = tomllib.loads(project.read("keepgain.toml"))
    assert (study.get("journal"), study["referee"]["simplicity"]) == (journal, False)
    assert (study["budget"]["experiments"], study["budget"]["minutes"]) == ("unlimited", 120)


@pytest.mark.parametrize(
    ("typed", "budget"),
    [
        ([""], (50, None)),
        (["1,000"], (1000, None)),
        (["Unlimited"], (0, None)),
        (["1.5h"], (0, 90)),
        (["-3", "0 min", "45 minutes"], (0, 45)),
    ],
)
def test_the_budget_is_asked_for_until_it_is_understood(monkeypatch, typed, budget):
    answers = iter(typed)
    monkeypatch.setattr(questions, "ask", lambda question: next(answers))
    assert questions._ask_budget() == budget


@slow
def test_a_drop_shows_and_confirming_again_leaves_the_journal_of_the_search(project):
    steps = ["echo 10 > src/a", "echo 20 > src/b"]
    bench = "echo ms: $(($(cat src/a) + $(cat src/b)))\n"
    make(project, steps, bench=bench, files={"src/a": "50\n", "src/b": "50\n"}, journal="results.tsv")
    keepgain.run(project.root)
    project.run("drop", "1", "-m", "a cheat")
    project.run("promote", "--yes")
    assert [row[2] for row in rows(project)[1:]] == ["step 1 (dropped by the owner: a cheat)", "step 2"]
