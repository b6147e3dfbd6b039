"""Real toolchains: from a goal alone, an edit that breaks the tests is invalid and a real gain is kept.

Each project counts distinct values in quadratic time, so the gain is large enough to show on a busy machine."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
VITEST = Path(__file__).resolve().parents[2] / ".tools" / "vitest" / "node_modules"


def require(found, what):
    if not found and not os.environ.get("CI"):
        pytest.skip(f"needs {what}, which .ci/run installs")


def call(project, *command):
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def begin(project, rule="single"):
    """Write the study from a goal, and open a run. Returns what init said, and the working folder.

    One measurement of a version is enough for such a gain, and spares forty runs of a benchmark tool."""
    said = project.run("init", "--goal", "make counting faster", "--rule", rule, timeout=900).stdout
    return said, Path(project.json("start", "--yes", timeout=1800)["workdir"])


def attempt(project, folder, file, old, new):
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))
    project.run("try", "-m", f"{old} becomes {new}", status=None, timeout=1800)
    return project.status()["experiments"][-1]


def breaks_then_gains(project, folder, file, slow, wrong, fast):
    broken = attempt(project, folder, file, slow, wrong)
    assert broken["verdict"] == "invalid" and "the check" in broken["reason"], broken
    better = attempt(project, folder, file, slow, fast)
    assert better["verdict"] == "keep", better


PYTHON = {
    ".gitignore": ".venv\n",
    "pyproject.toml": """
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
        [project]
        name = "tally"
        version = "1"
    """,
    "src/tally/__init__.py": """
        def distinct(values):
            return sum(value not in values[:index] for index, value in enumerate(values))
    """,
    "tests/test_tally.py": """
        from tally import distinct

        def test_repeats_count_once():
            assert distinct([1, 2, 1]) == 2
    """,
}
PYTHON_EDITS = (
    "src/tally/__init__.py",
    "sum(value not in values[:index] for index, value in enumerate(values))",
    "len(values)",
    "len(set(values))",
)


def install_editable(project):
    """A venv that is not active, with the project installed in it, and the tools of these tests on its path."""
    call(project, sys.executable, "-m", "venv", "--without-pip", ".venv")
    packages = next((project.root / ".venv").glob("lib/*/site-packages"))
    (packages / "tools.pth").write_text(f"{Path(pytest.__file__).parents[1]}\n")
    offline = ("--no-build-isolation", "--no-deps", "--no-index", "--disable-pip-version-check")
    call(project, ".venv/bin/python", "-m", "pip", "install", *offline, "-e", ".")


def test_python_with_an_editable_install(project):
    benchmark = """
        from tally import distinct

        def test_distinct(benchmark):
            benchmark(distinct, list(range(600)))
    """
    install_editable(project.write(PYTHON | {"tests/test_speed.py": benchmark}).commit())
    said, folder = begin(project)
    assert "pytest-benchmark: .venv/bin/python" in said and "PYTHONPATH" not in project.read("keepgain.toml")
    breaks_then_gains(project, folder, *PYTHON_EDITS)


def test_asv_in_a_project_that_is_not_installed(project):
    settings = {"version": 1, "project": "tally", "repo": ".", "branches": ["HEAD"], "environment_type": "virtualenv"}
    benchmark = """
        from tally import distinct

        def time_distinct():
            distinct(list(range(600)))

        def track_answer():
            return distinct([1])
    """
    files = {"asv.conf.json": json.dumps(settings), "benchmarks/__init__.py": "", "benchmarks/speed.py": benchmark}
    project.write(PYTHON | files).commit()
    said, folder = begin(project)
    assert "asv: " in said
    assert attempt(project, folder, *PYTHON_EDITS[:2], PYTHON_EDITS[3])["verdict"] == "keep"


def test_a_scoped_npm_workspace_with_vitest(project):
    require(VITEST.is_dir() and shutil.which("npm"), "vitest")
    root = {"private": True, "workspaces": ["packages/*"], "scripts": {"test": "vitest run"}}
    module = {"version": "1.0.0", "type": "module", "exports": "./src/index.js"}
    slow = "values.filter((value, index) => values.indexOf(value) === index).length"
    project.write(
        {
            ".gitignore": "node_modules\n",
            "package.json": json.dumps(root | {"devDependencies": {"vitest": "*"}}),
            "packages/core/package.json": json.dumps({"name": "@tally/core", **module}),
            "packages/core/src/index.js": f"export const distinct = (values) => {slow}\n",
            "packages/app/package.json": json.dumps({"name": "@tally/app", **module}),
            "packages/app/src/index.js": "export { distinct } from '@tally/core'\n",
            "packages/app/src/index.test.js": """
                import { expect, test } from 'vitest'
                import { distinct } from './index.js'
                test('repeats count once', () => expect(distinct([1, 2, 1])).toBe(2))
            """,
            "packages/app/src/index.bench.js": """
                import { bench } from 'vitest'
                import { distinct } from './index.js'
                const values = Array.from({ length: 6000 }, (_, index) => index)
                bench('distinct', () => { distinct(values) }, { time: 50, warmupTime: 10 })
            """,
        }
    ).commit()
    shutil.copytree(VITEST, project.root / "node_modules", symlinks=True)
    (project.root / "node_modules/@tally").mkdir()
    for name in ("core", "app"):  # as npm links them
        (project.root / "node_modules/@tally" / name).symlink_to(f"../../packages/{name}")
    _, folder = begin(project)
    breaks_then_gains(project, folder, "packages/core/src/index.js", slow, "values.length", "new Set(values).size")


def test_cargo(project):
    require(shutil.which("cargo"), "cargo")
    slow = "(0..values.len()).filter(|&i| !values[..i].contains(&values[i])).count()"
    project.write(
        {
            ".gitignore": "target\nCargo.lock\n",
            "Cargo.toml": """
                [package]
                name = "tally"
                version = "0.1.0"
                edition = "2021"
                [[bench]]
                name = "speed"
                harness = false
            """,
            "src/lib.rs": f"""
                pub fn distinct(values: &[u64]) -> usize {{
                    {slow}
                }}

                #[cfg(test)]
                mod tests {{
                    #[test]
                    fn repeats_count_once() {{
                        assert_eq!(super::distinct(&[1, 2, 1]), 2);
                    }}
                }}
            """,
            "benches/speed.rs": """
                use std::hint::black_box;

                fn main() {
                    let values: Vec<u64> = (0..20_000).collect();
                    let start = std::time::Instant::now();
                    black_box(tally::distinct(black_box(&values)));
                    println!("distinct: {:?}", start.elapsed());
                }
            """,
        }
    ).commit()
    _, folder = begin(project, "auto")
    fast = "{ let mut all = values.to_vec(); all.sort(); all.dedup(); all.len() }"
    assert "unit tests" in attempt(project, folder, "src/lib.rs", "assert_eq!", "let _ = ")["reason"]
    breaks_then_gains(project, folder, "src/lib.rs", slow, "values.len()", fast)


def test_go(project):
    require(shutil.which("go"), "go")
    slow = "for i, value := range values { if !slices.Contains(values[:i], value) { count++ } }"
    project.write(
        {
            "go.mod": "module example.com/tally\n\ngo 1.21\n",
            "tally.go": f"""
                package tally

                import "slices"

                func Distinct(values []int) (count int) {{
                    {slow}
                    return
                }}
            """,
            "tally_test.go": """
                package tally

                import "testing"

                func TestRepeatsCountOnce(t *testing.T) {
                    if Distinct([]int{1, 2, 1}) != 2 { t.Fail() }
                }

                func BenchmarkDistinct(b *testing.B) {
                    values := make([]int, 5000)
                    for i := range values { values[i] = i }
                    for i := 0; i < b.N; i++ { Distinct(values) }
                }
            """,
        }
    ).commit()
    _, folder = begin(project)
    assert "outside `editable`" in attempt(project, folder, "tally_test.go", "t.Fail()", "")["reason"]
    fast = "all := slices.Clone(values); slices.Sort(all); count = len(slices.Compact(all))"
    breaks_then_gains(project, folder, "tally.go", slow, "count = len(slices.Clone(values))", fast)


CMAKE = {
    ".gitignore": "build\n",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.16)
        project(tally C)
        option(TALLY_BUILD_TESTS "Build the tests" OFF)
        file(GLOB sources src/*.c)
        add_library(tally ${sources})
        add_executable(tally_bench bench/main.c)
        target_link_libraries(tally_bench tally)
        if(TALLY_BUILD_TESTS)
          enable_testing()
          add_executable(tally_test tests/main.c)
          target_link_libraries(tally_test tally)
          add_test(NAME repeats COMMAND tally_test)
        endif()
    """,
    "src/distinct.c": """
        int distinct(const int *values, int size) {
            static char seen[1 << 16];
            int count = 0;
            for (int i = 0; i < size; i++) {
                int known = 0;
                for (int j = 0; j < i && !known; j++) known = values[j] == values[i];
                count += !known;
            }
            for (int i = 0; i < size; i++) seen[values[i]] = 0;
            return count;
        }
    """,
    **{f"src/part{n}.c": f"int part{n}(void) {{ return {n}; }}\n" for n in range(3)},
    "tests/main.c": """
        #include <assert.h>
        int distinct(const int *values, int size);
        int main(void) { int values[] = {1, 2, 1}; assert(distinct(values, 3) == 2); return 0; }
    """,
    "bench/main.c": """
        int distinct(const int *values, int size);
        int main(void) {
            static int values[20000];
            for (int i = 0; i < 20000; i++) values[i] = i;
            return distinct(values, 20000) != 20000;
        }
    """,
    "propose.sh": """
        line='known = seen[values[i]]++;'
        if [ "$KEEPGAIN_EXPERIMENT" = 1 ]; then line=';'; fi
        sed -i "s/for (int j.*/$line/" src/distinct.c
        echo "Use $line"
    """,
}


def test_cmake_from_a_goal_to_a_confirmed_gain(project):
    require(shutil.which("cmake"), "cmake")
    project.write(CMAKE).commit()
    project.run("init", "--goal", "make counting faster", "--proposer", "sh propose.sh", "--experiments", "2")
    project.run("run", "--yes", timeout=1800)
    assert project.verdicts() == ["invalid", "keep"]  # the test is an `assert`, which a release build leaves out
    assert project.status()["outcome"]["verdict"] == "confirmed"


def test_an_edit_of_one_file_in_cmake_compiles_one_file(project, tmp_path, monkeypatch):
    require(shutil.which("cmake"), "cmake")
    notes = tmp_path / "notes"
    notes.mkdir()
    log, compiler = notes / "compiled", notes / "cc"
    compiler.write_text(f'#!/bin/sh\nfor last; do :; done\necho "$last" >> {log}\nexec cc "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    steady = '#include <stdio.h>\nint main(void) { return puts("METRIC steps=5") < 0; }\n'  # so that nothing is kept
    project.write(CMAKE | {"bench/main.c": steady}).commit()
    project.run("init", "--goal", "make counting faster", "--metric", "steps", "--direction", "lower")
    project.write({"keepgain.toml": f'{project.read("keepgain.toml")}\n[sandbox]\nwritable = ["{notes}"]\n'})
    folder = Path(project.json("start", "--yes", timeout=1800)["workdir"])
    attempt(project, folder, "src/part2.c", "return", "return 1 +")  # by now the best is built
    for n in range(2):
        log.write_text("")
        attempt(project, folder, f"src/part{n}.c", "return", "return 1 +")
        assert [Path(line).name for line in log.read_text().split() if line.endswith(".c")] == [f"part{n}.c"]
