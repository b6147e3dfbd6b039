"""What is found in projects of each language, from their files alone."""

import json
import sys

import pytest

from keepgain.project.find import find
from keepgain.workspace.scope import Scope, patterns


def found_in(project, files, goal=""):
    """The findings, and the files that they leave editable."""
    project.write(files)
    found = find(project.root, goal)
    for line in found.sources:  # or `check` would refuse the pattern
        assert any(patterns("editable", [line.removeprefix("!")]).match_files(files)), line
    return found, set(filter(Scope(found.sources, [], []).editable, files))


def empty(names):
    return dict.fromkeys(names.split(), "")


def test_python_sources_leave_out_tests_benchmarks_and_tooling(project):
    frozen = "setup.py noxfile.py docs/conf.py examples/a.py pkg/tests/helper.py pkg/test_a.py pkg/conftest.py bench.py"
    speed = {"pkg/speed_perf.py": "def test_a(benchmark): pass"}
    found, editable = found_in(project, empty(f"pkg/__init__.py pkg/tools/b.py lone.py {frozen}") | speed)
    assert (found.language, editable) == ("python", {"pkg/__init__.py", "pkg/tools/b.py", "lone.py"})
    assert found.env == {"PYTHONPATH": "{root}"}


def test_a_venv_without_pytest_gets_unittest_and_a_note_for_the_benchmark(project):
    project.write({"env/pyvenv.cfg": "home = /nowhere\n", "env/lib/site.py": ""})
    (project.root / "env/bin").mkdir()
    (project.root / "env/bin/python").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (project.root / "env/bin/python").chmod(0o755)
    files = {"src/a/__init__.py": "", "tests/test_a.py": "import unittest", "asv.conf.json": "{ // a comment\n}"}
    found, editable = found_in(project, files)
    assert found.tests == ["env/bin/python -m unittest discover -s tests"]
    assert (found.dependencies, found.env, editable) == (["env"], {"PYTHONPATH": "{root}/src"}, {"src/a/__init__.py"})
    assert found.benchmarks[0].lacks == "asv"


@pytest.mark.parametrize(("folder", "env"), [("src", {}), (".venv/lib/site-packages", {"PYTHONPATH": "{root}/src"})])
def test_only_an_editable_install_needs_no_search_path(project, folder, env):
    python = f'#!/bin/sh\nPYTHONPATH={folder} exec {sys.executable} -S "$@"\n'
    project.write({".venv/pyvenv.cfg": "", ".venv/bin/python": python, ".venv/lib/site-packages/a/__init__.py": ""})
    (project.root / ".venv/bin/python").chmod(0o755)
    assert found_in(project, {"src/a/__init__.py": ""})[0].env == env


def test_a_goal_chooses_among_many_benchmarks(project):
    names = [f"{kind}{n}" for kind in ("Parse", "Render") for n in range(6)]
    tests = "".join(f"func Benchmark{name}(b *testing.B) {{}}\n" for name in names)
    files = {"go.mod": "", "a/a.go": "", "a/a_test.go": tests}
    assert "-bench '(?i)(pars)'" in found_in(project, files, "Make parsing faster")[0].benchmarks[0].command
    assert "-bench . " in found_in(project, files, "Make it faster")[0].benchmarks[0].command


def test_go_leaves_out_test_files_vendored_code_and_other_modules(project):
    frozen = "go.mod a_test.go x/testdata/d.go x/b_test.go vendor/v/v.go x/plugin/go.mod x/plugin/p.go"
    found, editable = found_in(project, empty(f"a.go x/b.go {frozen}"))
    assert (found.tests, editable) == (["go test ./..."], {"a.go", "x/b.go"})


def test_a_pnpm_workspace_that_is_built(project):
    package = {"name": "@a/b", "main": "dist/index.js", "scripts": {"build": "tsc", "test": "node src/verify.js"}}
    files = {
        "package.json": "\ufeff" + json.dumps({"scripts": {"test": "echo no test specified", "bench": "node b.js"}}),
        "pnpm-workspace.yaml": "packages:\r\n  - 'libs/*'\r\n",
        "libs/b/package.json": json.dumps(package),
        "site/package.json": '{"name": "site"}',
        **empty("pnpm-lock.yaml b.js libs/b/src/a.ts libs/b/src/a.test.ts libs/b/src/verify.js site/src/page.js"),
        **empty("libs/b/vite.config.ts libs/b/src/__tests__/c.ts"),
    }
    found, editable = found_in(project, files)
    assert (found.build, found.tests) == ("pnpm --recursive run build", ["pnpm --recursive run test"])
    assert (found.benchmarks[0].command, editable) == ("pnpm run bench", {"libs/b/src/a.ts"})


def test_each_of_cargos_harnesses_gets_its_own_options(project):
    manifest = '[package]\nname = "a"\n[[bench]]\nname = "wide"\nharness = false\nrequired-features = ["simd"]\n'
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\n',
        "crates/a/Cargo.toml": manifest,
        "crates/a/benches/wide.rs": "use criterion::Criterion;",
        "crates/b/Cargo.toml": '[package]\nname = "b"\n',
        "crates/b/benches/old.rs": "#[bench]",
        **empty("Cargo.lock crates/a/src/lib.rs crates/a/src/tests.rs crates/a/build.rs crates/b/src/lib.rs"),
    }
    found, editable = found_in(project, files)
    criterion, libtest = (benchmark.command for benchmark in found.benchmarks)
    assert criterion.startswith("cargo bench -p a --bench wide --features a/simd -- --noplot")
    assert libtest == "RUSTC_BOOTSTRAP=1 cargo bench -p b --bench old"
    assert (found.tests, editable) == (["cargo test --workspace"], {"crates/a/src/lib.rs", "crates/b/src/lib.rs"})


@pytest.mark.parametrize(
    ("source", "test", "folder", "flag"),
    [("", "", "build", False), ("", "assert(x);", "build", True), ("assert(y);", "assert(x);", "build/asserts", True)],
)
def test_cmake_keeps_the_asserts_of_tests_and_measures_without_those_of_sources(project, source, test, folder, flag):
    lists = "add_executable(check src/verify.c src/a.c)\nadd_test(NAME t COMMAND check)\n"
    found, editable = found_in(
        project, {"CMakeLists.txt": lists, "src/a.c": source, "src/verify.c": f"int main() {test}"}
    )
    assert f"--test-dir {folder} " in found.tests[0] and ("FLAGS_RELEASE" in found.build) == flag
    assert editable == {"src/a.c"}


def test_a_makefile_whose_target_only_compiles_the_benchmark(project):
    rules = "all: a.o\ncheck: a.o\n\t./run\nbench: bench.c a.o\n\t$(CC) -o $@ $^\n"
    found, editable = found_in(project, {"Makefile": rules, **empty("a.c a.h bench.c test.c")})
    assert (found.build, found.tests, editable) == ("make", ["make check"], {"a.c", "a.h"})
    assert (found.benchmarks[0].command, found.benchmarks[0].build) == ("./bench", "make && make bench")


def test_a_session_of_pi_autoresearch_gives_all_in_any_language(project):
    project.write(empty("lib/a.rb lib/b.rb")).commit()
    log = '{"type": "config", "metricName": "old"}\n'
    log += '{"type": "config", "metricName": "rows", "bestDirection": "higher"}\n{'
    prompt = "## Files in Scope\n- `lib/a.rb`: the parser\n- others as needed\n## Off Limits\n- lib/b.rb\n"
    files = {".auto/log.jsonl": log, ".auto/prompt.md": prompt, **empty(".auto/measure.sh .auto/checks.sh lib/a.rb")}
    found, editable = found_in(project, files)
    benchmark = found.benchmarks[0]
    assert (benchmark.command, benchmark.metric, benchmark.direction) == ("bash .auto/measure.sh", "rows", "higher")
    assert (found.tests, editable) == (["bash .auto/checks.sh"], {"lib/a.rb"})
    assert found.untracked == [".auto/checks.sh", ".auto/measure.sh"]


@pytest.mark.parametrize(
    "text", ["", "[", "[]", '{"scripts": 3, "workspaces": 7, "main": [1]}', "bench = 1\nworkspace = 2"]
)
@pytest.mark.parametrize(
    ("manifest", "source"), [("package.json", "a.js"), ("Cargo.toml", "src/a.rs"), ("pnpm-workspace.yaml", "a.js")]
)
def test_a_broken_manifest_counts_as_empty(project, manifest, source, text):
    assert found_in(project, {manifest: text, source: ""})[1] == {source}


def test_odd_names_stay_literal(project):
    assert found_in(project, empty("[id]/a.js !b.js i/a.txt"))[1] == {"[id]/a.js", "!b.js"}
