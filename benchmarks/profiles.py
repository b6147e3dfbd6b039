"""Whether a planted hot spot is in the first three lines of the automatic profile, in twenty real programs.

One function of each program is made to waste a quarter of the time. The profile is read from the brief that
`keepgain start` writes. It needs node, npm, cc, cmake, cargo, go, perf and pytest-benchmark.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomlkit
from planted_programs import PROGRAMS

# Each waste catches up with a quarter of the time since its first call, so it needs no tuning to the program.
PYTHON = """_p = globals().setdefault('_planted', [0, 0.0, __import__('time').perf_counter, __import__('time').perf_counter()])
_p[0] += 1
while _p[0] % 8 == 0 and _p[1] < ((_t := _p[2]()) - _p[3]) / 4:
    sorted(range(3000), key=abs)
    _p[1] += _p[2]() - _t
"""  # noqa: E501
NODE = """const _p = globalThis._p ??= [0, 0, performance.now(), 0];
if (++_p[0] % 64 == 0) for (let _t; _p[1] < ((_t = performance.now()) - _p[2]) / 4; _p[1] += performance.now() - _t)
for (let _i = 0; _i < 50000; _i++) _p[3] = (_p[3] * 31 + _i) | 0;
"""
C = """extern long clock(void); static long _n, _spent; static volatile unsigned _x; long _t;
if (++_n % 256 == 0) for (; _spent < (_t = clock()) / 4; _spent += clock() - _t)
for (int _i = 0; _i < 50000; _i++) _x = _x * 31 + _i;
"""
RUST = """{ static mut P: (u64, f64, Option<std::time::Instant>) = (0, 0.0, None); extern crate std;
let p = unsafe { &mut *core::ptr::addr_of_mut!(P) }; p.0 += 1;
while p.0 % 256 == 0 { let start = *p.2.get_or_insert_with(std::time::Instant::now);
let t = start.elapsed().as_secs_f64(); if p.1 >= t / 4.0 { break }
for i in 0..100000u64 { core::hint::black_box(i); } p.1 += start.elapsed().as_secs_f64() - t; } }
"""
GO = """if plantedCalls++; plantedCalls%256 == 0 { for plantedSpent < plantedNow()/4 { t := plantedNow()
for i := range 50000 { plantedSum = plantedSum*31 + i }; plantedSpent += plantedNow() - t } }
"""
GO_STATE = """import "time"
var plantedCalls, plantedSum int
var plantedSpent time.Duration
var plantedStart = time.Now()
func plantedNow() time.Duration { return time.Since(plantedStart) }
"""


def output(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout.strip()


def copy_source(program, folder, remote):
    kind, _, name = program.source.rpartition(":")
    ignore = shutil.ignore_patterns("__pycache__", "*.so", "*_test.go")
    if kind == "pip":
        shutil.copytree(Path(importlib.util.find_spec(name).origin).parent, folder / name, ignore=ignore)
    elif kind == "npm":
        modules = Path(shutil.which("npm")).resolve().parents[1] / "node_modules"
        shutil.copytree(modules / name, folder / "lib")
        return {"NODE_PATH": str(modules)}
    elif kind == "go":
        shutil.copytree(Path(output("go", "env", "GOROOT"), "src", name), folder / "lib", ignore=ignore)
        (folder / "lib/planted.go").write_text(f"package {Path(name).name}\n{GO_STATE}")
    else:
        owner, name = name.split("/")
        output("git", "clone", "-q", remote.format(owner=owner, name=name), folder / "clone")
        for old, new in program.take.items():
            (folder / new).parent.mkdir(exist_ok=True)
            shutil.move(folder / "clone" / old, folder / new)
        shutil.rmtree(folder / "clone")
    return {}


def plant(path, function):
    text = path.read_text()
    if path.suffix == ".py":
        found = re.search(rf"(?ms)^([ \t]*)def {function}\(.*?:\n", text)
        indent = found[1] + ("\t" if "\n\t" in text else "    ")
        waste = "".join(f"{indent}{line}\n" for line in PYTHON.splitlines())
    elif found := re.search(rf"(const {function} = \w+ =>) \{{", text):
        waste = NODE
    else:
        start = r"(?:function|const|fn|func(?: \(.*\))?|static .*?)"
        found = re.search(rf"{start} \*?{function}\b[^{{;]*\{{", text)
        waste = {".js": NODE, ".c": C, ".rs": RUST, ".go": GO}[path.suffix]
    path.write_text(f"{text[: found.end()]}{'' if path.suffix == '.py' else chr(10)}{waste}{text[found.end() :]}")


def profile(program, folder, remote):
    env = copy_source(program, folder, remote)
    plant(folder / program.file, program.function)
    study = {"editable": [f"{program.file.partition('/')[0]}/**"], "env": env}
    study["measure"] = {"command": program.command, "cost": "dear"} | (
        {"build": program.build} if program.build else {}
    )
    if program.source.startswith("go:"):  # or each program would compile the standard library again
        study["env"] = {"GOCACHE": output("go", "env", "GOCACHE")}
        study["sandbox"] = {"writable": [study["env"]["GOCACHE"]]}
    for name, text in (program.files | {"keepgain.toml": tomlkit.dumps(study)}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    who = "-c user.name=Owner -c user.email=owner@example.com"
    output("sh", "-c", f"git init -q && git add -A && git {who} commit -qm start", cwd=folder)
    argv = [sys.executable, "-m", "keepgain", "start", "--yes", "--json"]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{program.source} does not start:\n{done.stdout}{done.stderr}")
    return Path(json.loads(done.stdout)["brief"]).read_text().partition("## Profile of the best\n```\n")[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--remote", default="https://github.com/{owner}/{name}", help="where to clone from")
    parser.add_argument("--only", default="", help="a pattern for the programs' sources")
    parser.add_argument("--show", action="store_true", help="print each profile")
    options = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    programs, hits = [program for program in PROGRAMS if re.search(options.only, program.source)], 0
    print("| program | command | hot spot | line | self | seconds for `start` |\n|---|---|---|---|---|---|")
    for program in programs:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
            os.environ["KEEPGAIN_SCRATCH"], started = scratch, time.monotonic()
            text = profile(program, Path(folder), options.remote)
        rows = [row.split() for row in text.splitlines()[1:] if re.match(r" *\d+%", row)]
        places = [n for n, row in enumerate(rows, 1) if re.split(r"\W", row[2])[-1] == program.function]
        hits += bool(places) and places[0] <= 3
        found = f"{places[0]} | {rows[places[0] - 1][0]}" if places else "none | "
        seconds = time.monotonic() - started
        print(f"| {program.source} | `{program.command}` | {program.function} | {found} | {seconds:.0f} |", flush=True)
        if options.show:
            print(text)
    print(f"\nIn the first three lines: {hits} of {len(programs)}")


if __name__ == "__main__":
    main()
