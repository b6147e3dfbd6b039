import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import make, open_site
from support.server import Say, Server

from keepgain.proposers.base import ProposerFailed, Task
from keepgain.proposers.code.blocks import BadEdit, apply_edits, read_blocks
from keepgain.proposers.code.proposer import CodeEdits
from keepgain.store.state import RunState

MODEL = '{ kind = "model", model = "m" }'


def block(path, search, replace):
    return f"{path}\n<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


def edited(text, reply):
    return apply_edits(read_blocks(reply)[0], {"f.py": text}.get)["f.py"]


@pytest.mark.parametrize(
    ("text", "search", "replace", "result"),
    [
        ("a\nb\nc\n", "b", "x\ny", "a\nx\ny\nc\n"),
        ("\ufeffa\r\nb\r\nc", "a\nb", "x", "\ufeffx\r\nc"),
        ("a\nb", "b", "x", "a\nx"),
        ("a = 1  \nba = 1\n", "a = 1", "a = 2", "a = 2\nba = 1\n"),
        ("if a:\n    b\n      c\n", "b\n  c", "x\n  y", "if a:\n    x\n      y\n"),
        ("call(slow)\n", "slow", "fast", "call(fast)\n"),
        ("Title\n=======\nold\n", "Title\n=======\nold", "Title\n=======\nnew", "Title\n=======\nnew\n"),
        ("a\n", "a", "```py\nb\n```", "```py\nb\n```\n"),
        (None, "", "new", "new\n"),
    ],
)
def test_a_block_applies(text, search, replace, result):
    assert edited(text, block("f.py", search, replace)) == result


@pytest.mark.parametrize("head", ["```python\nf.py", "f.py\n```python", "**`./f.py`**\n", "### File: f.py"])
def test_the_path_may_be_dressed(head):
    assert edited("a\nb\n", f"Well.\n{block(head, 'a', 'x')}```\nAnd then this:\n{block('', 'b', 'y')}") == "x\ny\n"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("No edit.", "no SEARCH"),
        (block("f.py", "twice", "x"), "occurs 2 times"),
        (block("f.py", "total = 10", "x"), "(?s)nearest lines.*total = 1\n"),
        (block("f.py", "", "x"), "exists"),
        (block("g.py", "a", "x"), "no file g.py"),
        (block("f.py", "total = 1", "total = 1"), "change nothing"),
        (block("f.py", "total = 1", "x")[:-16], "no `>>>>>>> REPLACE`"),
    ],
)
def test_a_bad_block_says_what_to_mend(reply, message):
    with pytest.raises(BadEdit, match=message):
        edited("twice\ntotal = 1\ntwice\n", reply)


@pytest.mark.parametrize(
    ("reply", "changed"),
    [
        ("DELETE: f.py", {"f.py": None}),
        ("- **RENAME:** `./f.py` → `pkg/__init__.py`", {"f.py": None, "pkg/__init__.py": "a\n"}),
        ("RENAME: f.py -> h.py\n" + block("", "a", "x"), {"f.py": None, "h.py": "x\n"}),
        (block("f.py", "a", "x") + "DELETE: g.py\nRENAME: f.py -> g.py", {"f.py": None, "g.py": "x\n"}),
        ("DELETE: f.py\n" + block("f.py", "", "DELETE: g.py"), {"f.py": "DELETE: g.py\n"}),
        ("Delete: g.py is not needed\n" + block("f.py", "a", "x"), {"f.py": "x\n"}),
    ],
)
def test_files_are_deleted_and_renamed_in_order(reply, changed):
    assert apply_edits(read_blocks(reply)[0], {"f.py": "a\n", "g.py": "b\n"}.get) == changed


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("DELETE: h.py", "no file h.py to delete"),
        ("RENAME: f.py -> g.py", "g.py exists"),
        ("RENAME: f.py to h.py", "must have the form"),
        ("RENAME: f.py -> h.py\nRENAME: h.py -> f.py", "change nothing"),
        ("RENAME: f.py -> h\nRENAME: g.py -> h/g.py", "both a file and a folder"),
    ],
)
def test_a_bad_move_says_what_to_mend(reply, message):
    with pytest.raises(BadEdit, match=message):
        apply_edits(read_blocks(reply)[0], {"f.py": "a\n", "g.py": "b\n"}.get)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text(" \tab`=\x0c\u2028", max_size=6), min_size=1, max_size=8), st.data())
def test_only_the_quoted_lines_change(pieces, data):
    lines = [f"{piece}<{n}>" for n, piece in enumerate(pieces)]
    start = data.draw(st.integers(0, len(lines) - 1))
    end = data.draw(st.integers(start + 1, len(lines)))
    result = edited("\n".join(lines), block("f.py", "\n".join(lines[start:end]), "new"))
    assert result == "\n".join([*lines[:start], "new", *lines[end:]])


def study(project, server, proposer=MODEL, **options):
    make(project, proposer, **options)
    return project.write({"keepgain.toml": project.read("keepgain.toml") + server.table("m")}).commit()


def propose(project):
    site = open_site(project)
    task = Task(1, project.root, "The brief.", project.root / "brief", None, 0, RunState(), None)
    return CodeEdits(site, site.study.proposer[0]).propose(task)


@pytest.mark.slow
def test_it_mends_its_own_edits_and_crashes(project):
    replies = [
        Say(block("src/a.txt", "100", "0"), ending="cut"),
        block("src/a.txt", "100", "1") + block("src/b.txt", "fifty", "1"),
        "**Hypothesis:** shrink both\nIDEA: drop b\n"
        + block("src/a.txt", "100", "1 +")
        + block("src/b.txt", "50", "5"),
        "HYPOTHESIS: a typo\n" + block("src/a.txt", "1 +", "10"),
    ]
    with Server(lambda call: replies[call.n - 1]) as server:
        study(project, server).run("run", "--yes")
    status = project.status()
    assert [(one["hypothesis"], one["verdict"]) for one in status["experiments"]] == [("shrink both", "keep")]
    assert [project.git("show", f"{status['branch']}:src/{name}.txt") for name in "ab"] == ["10", "5"]
    assert status["spend"]["calls"] == 4
    assert "bench.sh (read-only)" in server.calls[0].user
    assert "`fifty` is not in src/b.txt" in server.calls[2].user
    assert "crashed" in server.calls[3].user
    assert "- drop b" in next(project.root.glob(".keepgain/*/ideas.md")).read_text()


@pytest.mark.slow
def test_it_deletes_and_renames_within_scope_and_promotion_follows(project):
    gain = block("src/a.txt", "100", "10")
    replies = [
        gain + "DELETE: bench.sh",
        gain + "RENAME: src/old.txt -> old.txt",
        gain + "DELETE: src/old.txt\nRENAME: src/tool.sh -> src/bin/tool.sh",
    ]
    with Server(lambda call: replies[call.n - 1]) as server:
        study(project, server, files={"src/old.txt": "0\n", "src/tool.sh": "#!/bin/sh\n"}).run("run", "--yes")
    assert "'bench.sh' is not an editable file" in server.calls[1].user
    assert "'old.txt' is not an editable file" in server.calls[2].user
    project.run("promote", "--yes")
    assert project.git("ls-files", "src").split() == ["src/a.txt", "src/b.txt", "src/bin/tool.sh"]
    assert project.git("ls-files", "-s", "src/bin").startswith("100755") and project.git("status", "--porcelain") == ""


def test_it_chooses_among_many_files_within_its_budget(project):
    files = {f"src/m{n}.py": f"def part_{n}():\n" + "    pass\n" * 100 for n in range(300)}
    files["src/big.py"] = "x = 0\n" * 5000 + "def hot_loop():\n    slow()\n" + "y = 0\n" * 5000
    replies = [
        "PLAN: speed up hot_loop\nFILE: `src/big.py`\nFILE: src/m7.py (260)",
        block("src/big.py", "    slow()", "    fast()"),
    ]
    with Server(lambda call: replies[call.n - 1]) as server:
        proposal = propose(study(project, server, MODEL.replace("}", ", context_tokens = 2000 }"), files=files))
    assert proposal.data["receipts"] == [1, 2]
    assert all(len(call.user) < 2000 * 3.5 + 2500 for call in server.calls)
    assert all(name in server.calls[1].user for name in ("def hot_loop", "def part_7("))
    assert "def part_8(" not in server.calls[1].user
    assert project.read("src/big.py") == files["src/big.py"].replace("slow", "fast")


@pytest.mark.parametrize(
    "path", ["bench2.sh", "src/../x", "../x", "src/out/x", "src/.git/x", "src/a.txt/x", "src/" + "x" * 300]
)
def test_it_writes_only_editable_files(project, tmp_path, path):
    with Server(lambda call: block("src/b.txt", "50", "5") + block(path, "", "text")) as server:
        study(project, server)
        (project.root / "src/out").symlink_to(tmp_path)
        with pytest.raises(ProposerFailed, match="No usable edit in 3 replies"):
            propose(project)
    assert project.git("status", "--porcelain") == "?? src/out"
    assert not (tmp_path / "x").exists()
