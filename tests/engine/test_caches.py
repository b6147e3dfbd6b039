"""The caches that a user would have are in a copy, and carry nothing from one command or version to the next."""

import os
import shutil
import subprocess
import venv
from contextlib import closing

import pytest
from support.climb import make
from support.copies import MODES, needs_bubblewrap, opened, version
from support.project import Project

from keepgain.measures.copies import Copies
from keepgain.measures.warming import compile_only

COMPILED = """import sys
sys.path.insert(0, "src")
sys.addaudithook(lambda event, about: event == "compile" and print("compiled", about[1]))
import {}
"""
CMAKE = {
    ".gitignore": "build\n",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.10)
        project(p C)
        option(BIG "" OFF)
        if(BIG)
          add_definitions(-DBIG)
        endif()
        file(GLOB sources src/*.c)
        add_executable(p ${sources})
        """,
    "src/a.c": "int a(void) { return 1; }\n",
    "src/b.c": '#include "b.h"\nint b(void) { return B; }\n',
    "src/b.h": "#ifdef BIG\n#define B 900\n#else\n#define B 10\n#endif\n",
    "src/main.c": '#include <stdio.h>\nint a(void), b(void);\nint main(void) { printf("%d", a() + b()); }\n',
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def output(copies, commit, command, **options):
    copy = copies.of(commit, **options)
    result = copies.run(copy, command, 600)
    copies.restore(copy, "the command")
    assert result.ok, result.output
    return result.output


@pytest.mark.parametrize("mode", MODES)
def test_each_version_has_its_own_bytecode(project, mode):
    files = {"bench.py": COMPILED.format("speed") + "print(speed.MS)", "src/speed.py": "MS = 1\n"}
    make(project, files=files, measure={"command": "python -S bench.py"}, sandbox={"mode": mode})
    with opened(project) as (site, head), closing(Copies(site, {})) as copies:
        # These have one size, and are loaded within a second: Python itself could not tell them apart.
        for n in range(2, 6):
            commit = version(project, head, {"src/speed.py": f"MS = {n}\n", f"src/new{n}/__init__.py": ""})
            assert output(copies, commit, "python -S bench.py") == f"{n}\n"
        assert [path.name for path in copies.of(commit).cwd.glob("src/new*")] == ["new5"]


@needs_bubblewrap
def test_a_dependency_that_was_installed_without_bytecode_has_it(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    command = ".venv/bin/python bench.py"
    files = {"bench.py": COMPILED.format("tool") + "print(tool.__file__)", ".gitignore": ".venv\n"}
    make(project, files=files, measure={"command": command}, sandbox={"mode": "required"})
    venv.create(project.root / ".venv", symlinks=True)
    packages = Project(next(project.root.glob(".venv/lib/*/site-packages")))
    packages.write({"tool/__init__.py": "X = 1\n", "tool-1.dist-info/RECORD": "tool/__init__.py,,\n"})
    with opened(project) as (site, head), closing(Copies(site, {})) as copies:
        assert output(copies, head, command) == f"{packages.root}/tool/__init__.py\n"
    assert not list(project.root.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("cargo bench -q --bench b -- fast 2>&1 | tee log", ["cargo bench --no-run -q --bench b -- fast"]),
        ("cd rs && RUSTFLAGS='-C a' cargo run -r -- 5", ["cd rs && RUSTFLAGS='-C a' cargo build -r"]),
        ("go test -bench='A|B' ./... > out", ["go test -exec=true -bench='A|B' ./..."]),
        ("cargo build --release; django test", []),
    ],
)
def test_the_command_that_only_compiles(text, commands):
    assert compile_only(text) == commands


def test_a_build_that_tracks_no_dependencies_starts_from_nothing(project):
    build = "test -d out || { mkdir out; cp src/value out; }"
    make(project, files={"CMakeLists.txt": ""})
    with opened(project) as (site, head), closing(Copies(site, {}, build)) as copies:
        for n in range(3):
            assert output(copies, version(project, head, {"src/value": f"{n}"}), "cat out/value") == f"{n}"


@pytest.mark.slow
@needs("cmake")
@needs_bubblewrap
def test_a_one_file_edit_in_cmake_compiles_one_file(project):
    make(project, files=CMAKE, editable=["src/**", "CMakeLists.txt"], sandbox={"mode": "required"})
    build = "cmake -B build > /dev/null && cmake --build build > log"
    show = "grep -c Building log; build/p"
    with opened(project) as (site, head):
        best = version(project, head, {"src/a.c": "int a(void) { return 2; }\n"})
        with closing(Copies(site, {}, build)) as copies:
            assert output(copies, version(project, head, {"src/b.h": "#define B 20\n"}), show) == "1\n21"
            assert output(copies, best, show) == "1\n12"
            assert output(copies, version(project, best, {"src/b.h": "#define B 30\n"}), show) == "1\n32"
            big = {"CMakeLists.txt": project.read("CMakeLists.txt").replace("OFF", "ON")}
            assert output(copies, version(project, best, big), show) == "3\n902"
        with closing(Copies(site, {}, build)) as copies:  # as the next `try` would
            last = version(project, best, {"src/b.h": "#define B 40\n"})
            assert output(copies, last, show) == "1\n42"
            assert copies.of(best).seeded
            assert output(copies, last, show, clean=True) == "3\n42"


@pytest.mark.slow
@needs("cmake")
@pytest.mark.parametrize("mode", MODES)
def test_the_owners_cmake_settings_build_the_version_under_test(project, mode):
    build = "cmake --build build"
    make(project, files=CMAKE, measure={"build": build}, sandbox={"mode": mode})
    subprocess.run(["cmake", "-B", "build", "-DBIG=ON"], cwd=project.root, check=True, capture_output=True)
    with opened(project) as (site, head), closing(Copies(site, {}, build)) as copies:
        for n in (2, 3, 4):
            commit = version(project, head, {"src/a.c": f"int a(void) {{ return {n}; }}\n"})
            assert output(copies, commit, "build/p") == f"90{n}"
    assert not (project.root / "build/p").exists()


@pytest.mark.slow
@needs("cargo")
@pytest.mark.parametrize("mode", MODES)
def test_cargo_has_compiled_before_the_command_runs(project, mode):
    main = 'fn main() {{ print!("{{}}", part::N + {}) }}\n'
    files = {
        ".gitignore": "target\nCargo.lock\n",
        "src/main.rs": main.format(1),
        "part/src/lib.rs": "pub const N: u8 = 10;",
    }
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    files["part/Cargo.toml"] = package.format("part")
    files["Cargo.toml"] = package.format("p") + '[dependencies]\npart = { path = "part" }\n'
    command = "cargo run --offline"
    make(project, files=files, measure={"command": command}, sandbox={"mode": mode})
    with opened(project) as (site, head), closing(Copies(site, {})) as copies:
        for n in (2, 3, 4):
            commit = version(project, head, {"src/main.rs": main.format(n)})
            for _ in range(2):
                said = output(copies, commit, command)
                assert "Compiling" not in said and said.endswith(f"1{n}")
        output(copies, commit, "echo >> target/debug/p.d")  # as Cargo does now and then
        assert copies.of(commit).seeded


@pytest.mark.slow
@needs("go")
@needs_bubblewrap
def test_gos_cache_is_warm_and_keeps_nothing_of_a_measurement(project):
    files = {"go.mod": "module p\n", "src/main.go": "package main\nfunc main() { print(1) }\n"}
    make(project, files=files, measure={"command": "go run ./src"}, sandbox={"mode": "required"})
    with opened(project) as (site, head), closing(Copies(site, {})) as copies:
        copies.of(head)
        commit = version(project, head, {"src/main.go": "package main\nfunc main() { print(2) }\n"})
        spoil = "touch $GOCACHE/result; find $GOCACHE -name '*-a' -delete"
        for _ in range(2):
            said = output(copies, commit, f"test ! -e $GOCACHE/result && go run -x ./src && {spoil}")
            assert f"{os.sep}compile " not in said and said.endswith("2")
