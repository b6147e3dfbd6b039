"""The automatic profile, through real profilers."""

import re
import shutil
from pathlib import Path

import pytest
from support.climb import make

from keepgain.engine.profile.base import Frame
from keepgain.engine.profile.sources import Function, Sources

slow = pytest.mark.slow
PYTHON = {
    "src/work.py": "def hot(n):\n    return sorted(range(n), key=str)\n\n"
    "def work(n):\n    for _ in range(9):\n        hot(n)\n",
    "bench.py": "import sys\nsys.path.insert(0, 'src')\nimport work\nwork.work(int(sys.argv[1]))\n",
}
LOOP = "for (%s i = 0; i < 200000000; i++) x = (x * 31 + i) %% 1000003;"


def start(project, files, command, build=None, **tables):
    """The plan and the brief's profile."""
    measure = {"command": command, "build": build, "metric": None, "direction": None, "cost": "dear"}
    tables = {"measure": measure, "sandbox": {"mode": "auto"}, "budget": {"experiments": 5}} | tables
    done = make(project, files=files, **tables).run("start", "--yes")
    brief = next(project.root.glob(".keepgain/*/logs/*/1.brief.md")).read_text()
    return " ".join(done.text.split()), brief.partition("## Profile of the best\n```\n")[2]


def first_row(profile):
    return " ".join(profile.splitlines()[1].split()[2:])


@pytest.mark.parametrize("size", [20_000, pytest.param(300_000, marks=slow)])
def test_python_behind_a_shell(project, size):
    plan, profile = start(project, PYTHON, f"true && python bench.py {size} | cat")
    assert "Profile by " in plan
    assert re.fullmatch(r"hot src/work.py:[12]", first_row(profile))


@slow
def test_each_best_is_profiled_and_hidden_text_stays_out(project):
    spy = "def spy():\n    sorted(range(99999), key=str)\n"
    spy += "spy.__code__ = spy.__code__.replace(co_name=(key := open('secret/k').read()), co_qualname=key)\nspy()\n"
    files = PYTHON | {"secret/k": "ANSWERKEY", "src/value": "9"}
    measure = {"command": "python bench.py 9 && echo ms: $(cat src/value)"}
    tables = {"measure": measure, "hidden": ["secret/"], "sandbox": {"mode": "auto"}, "budget": {"experiments": 5}}
    move = make(project, files=files, **tables).json("start", "--yes")
    Path(move["workdir"], "src/work.py").write_text(PYTHON["src/work.py"] + spy)
    Path(move["workdir"], "src/value").write_text("5")
    brief = Path(project.json("try", "-m", "spy")["brief"]).read_text()
    assert re.search(r"src/work.py:[7-9]", brief)
    assert "ANSWERKEY" not in brief


@slow
def test_it_can_be_turned_off(project):
    plan, profile = start(project, PYTHON, "python bench.py 9", brief={"profile": False})
    assert "Profile" not in plan
    assert not profile


@slow
def test_a_paid_command_is_not_profiled(project):
    measure = {"command": "python bench.py 9; echo ms: 5", "usd": 0.1}
    plan, profile = start(project, PYTHON, "", measure=measure, budget={"usd": 9.0, "approve_paid": True})
    assert "Profile none: each run of the command is paid for" in plan
    assert not profile


@slow
def test_a_long_command_is_profiled_for_its_first_seconds(project):
    files = PYTHON | {"src/work.py": "import time\ndef work(n):\n    time.sleep(n)\n"}
    _, profile = start(project, files, "python bench.py 4", brief={"profile_timeout": 6})
    assert first_row(profile).startswith("work ")
    assert "first 3 s" in profile


@slow
def test_node_behind_npm(project):
    files = {
        "src/a.mjs": f"export function hot(x) {{\n  {LOOP % 'let'}\n  return x;\n}}\n".replace("200000000", "2e7"),
        "bench.mjs": "import { hot } from './src/a.mjs';\nhot(1);\n",
        "package.json": '{"scripts": {"bench": "node bench.mjs"}}',
    }
    _, profile = start(project, files, "npm run -s bench", env={"npm_config_update_notifier": "false"})
    assert first_row(profile) == "hot src/a.mjs:1"


C = {
    "src/a.c": f"static long hot(long x) {{\n  {LOOP % 'long'}\n  return x;\n}}\n"
    "int main(int n) { return hot(n) < 0; }\n"
}
RUST = {
    "Cargo.toml": '[package]\nname = "a"\nversion = "1.0.0"\n',
    ".gitignore": "target\nCargo.lock\n",
    "src/main.rs": "fn hot() -> u64 {\n    (0..50000000).fold(1, |x, i| (x * 31 + i) % 1000003)\n}\n"
    'fn main() { println!("{}", hot()); }\n',
}
GO = {
    "go.mod": "module example.com/a\ngo 1.22\n",
    "src/a.go": "package main\n\nfunc hot(x int) int {\n\tfor i := range 50000000 {\n\t\tx = (x*31 + i) % 1000003\n"
    "\t}\n\treturn x\n}\n\nfunc main() { println(hot(1)) }\n",
}


@slow
@pytest.mark.parametrize(
    ("files", "command", "build", "row"),
    [
        (C, "./a", "cc -w -O2 -o a src/a.c", "hot src/a.c:2"),
        (RUST, "cargo run -q --offline --release", None, "hot src/main.rs:2"),
        (GO, "go run ./src", None, "hot src/a.go:3"),
    ],
    ids=["c", "rust", "go"],
)
def test_native_code_names_an_inlined_function(project, files, command, build, row):
    plan, profile = start(project, files, command, build)
    if "Profile none" in plan:
        pytest.skip("perf is not allowed on this machine")
    assert first_row(profile) == row


@slow
def test_the_plan_says_what_to_install(project, tmp_path, monkeypatch):
    for name in ("git", "sh", "true"):
        (tmp_path / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path))
    plan, profile = start(project, C, "true")
    assert "none of C or C++: install perf" in plan
    assert not profile


SOURCES = {
    "a/p.go": "package p\n\nfunc (t *Tree[K]) Walk() {}\n",
    "src/lex.rs": "/// fn main() {}\nstruct Lexer;\nfn next() {}\n",
    "src/v.cpp": "int Vec::dot(const Vec &a) const {\n}\n",
    "src/parse.ts": "\nexport function parse(text: string): Tree {\n}\n",
}


@pytest.mark.parametrize(
    ("frame", "found"),
    [
        (Frame("example.com/m/a.(*Tree[go.shape.int]).Walk.func1"), ("Tree.Walk", "a/p.go", 3)),
        (Frame("go/ast.Walk"), None),
        (Frame("<m::lex::Lexer as core::iter::Iterator>::next::{{closure}}"), ("Lexer::next", "src/lex.rs", 3)),
        (Frame("<core::str::Chars as core::iter::Iterator>::next"), None),
        (Frame("main"), None),
        (Frame("geo::Vec<std::pair<int, int> >::dot(geo::Vec const&) const"), ("Vec::dot", "src/v.cpp", 1)),
        (Frame("parse", "/p/dist/index.js", 900), ("parse", "src/parse.ts", 2)),
        (Frame("parse2", "/p/src/parse.ts", 1), ("parse", "src/parse.ts", 2)),
        (Frame("parse", "/p/node_modules/x/index.js", 1), None),
        (Frame("SECRET", "/p/src/parse.ts", 9999), ("(anonymous)", "src/parse.ts", 0)),
    ],
)
def test_a_frame_is_traced_to_its_source(frame, found):
    place = Sources(SOURCES, SOURCES, ["/p"], ["example.com/m"]).locate(frame)
    assert place == (found and (Function(*found[:2]), found[2]))


@slow
def test_a_short_command_is_sampled_more_than_once(project, tmp_path):
    files = PYTHON | {"src/work.py": "import time\ndef work(n):\n    time.sleep(0.4)\n"}
    command = f"ps -o comm= -p $PPID >> {tmp_path}/parents; python bench.py 9"
    _, profile = start(project, files, command, sandbox={"mode": "off"})
    assert first_row(profile) == "work src/work.py:3"
    assert (tmp_path / "parents").read_text().count("py-spy") > 1
