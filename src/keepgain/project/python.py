"""A Python project: its interpreter, tests and benchmarks."""

import json
import os
import posixpath
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from keepgain.project.findings import Benchmark, Findings
from keepgain.project.focus import focus, told
from keepgain.project.sources import editable, source_files
from keepgain.project.tree import Tree

_SETTINGS = ("pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")
_TOOLS = ("pytest", "pytest_benchmark", "pytest_cov", "xdist", "asv")
_TEST_FILE = r"(^|/)(test[^/]*|[^/]*_test)\.py$"
_USES_THE_FIXTURE = r"^\s*(?:async )?def (\w+)\([^)]*\bbenchmark\b"
_WHERE_IS = """
import importlib.util, json, sys
specs = {name: importlib.util.find_spec(name) for name in sys.argv[1:]}
print(json.dumps({name: s.origin or [*s.submodule_search_locations, ""][0] for name, s in specs.items() if s}))
"""
_MAX_PATHS = 6


def find(tree: Tree, goal: str) -> Findings:
    packages = {*tree.folders_with("pyproject.toml"), *tree.folders_with("setup.py")}
    sources = source_files(tree, "python", packages)
    environment = _environment(tree.root)
    python = f"{environment}/bin/python" if environment else _other_python(tree)
    modules = _top_modules(tree, sources, packages)
    installed = _installed(tree.root, python, [*_TOOLS, *modules])
    python = shlex.quote(python)
    # Unless an editable install leads to the project, its commands would import another copy of it, or none.
    apart = [folder for name, folder in modules.items() if not _is_a_source(tree, installed.get(name, ""))]
    search = os.pathsep.join(dict.fromkeys(f"{{root}}/{folder}".rstrip("/") for folder in apart))
    tests, notes = _tests(tree, python, installed)
    build = ""
    if re.search(r"\b(ext_modules|rust_extensions)\b", tree.text("setup.py")):
        build = f"{python} setup.py build_ext --inplace"
    return Findings(
        tree.root,
        "python",
        python,
        editable(tree, "python", sources, packages),
        tests,
        build,
        dependencies=[environment] if environment else [],
        judges=_benchmark_files(tree),
        env={"PYTHONPATH": search} if search else {},
        benchmarks=[*_pytest_benchmark(tree, python, installed, goal), *_asv(tree, python, installed, goal)],
        notes=notes,
    )


def _is_a_source(tree: Tree, path: str) -> bool:
    """Whether a module is loaded from the project's own files. A plain install in its venv is another copy."""
    return Path(path).is_relative_to(tree.root) and "site-packages" not in Path(path).relative_to(tree.root).parts


def _environment(root: Path) -> str:
    """The virtual environment in the project, or in the repository around it."""
    others = sorted(path.parent.name for mark in ("pyvenv.cfg", "conda-meta") for path in root.glob(f"*/{mark}"))
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    active = Path(os.environ.get("VIRTUAL_ENV", "/"))
    names = [os.path.relpath(active, root)] if active.is_relative_to(top) else []
    names += [".venv", "venv", *others, ".pixi/envs/default", os.path.relpath(top / ".venv", root)]
    return next((name for name in names if (root / name / "bin" / "python").exists()), "")


def _other_python(tree: Tree) -> str:
    for lock, command in (("poetry.lock", "poetry env info --executable"), ("Pipfile", "pipenv --py")):
        if lock in tree and (path := _output(command.split(), tree.root)) and Path(path).is_file():
            return path
    return "python" if shutil.which("python") else "python3"


def _output(command: Sequence[str], folder: Path) -> str:
    """The last line that a command prints, or nothing if it fails."""
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout).strip().rpartition("\n")[2]


def _installed(root: Path, python: str, names: Sequence[str]) -> dict[str, str]:
    """Where the project's interpreter finds each of these modules from outside the project. It imports none."""
    program = str(root / python) if "/" in python else python
    # A version manager goes by the working folder, so that stays, and is taken off the search path.
    script = f"import sys; sys.path[:] = filter(None, sys.path){_WHERE_IS}"
    try:
        found: dict[str, str] = json.loads(_output([program, "-c", script, *names], root))
    except ValueError:
        return {}
    return {name: os.path.realpath(root / path) for name, path in found.items() if path}


def _top_modules(tree: Tree, sources: Sequence[str], packages: set[str]) -> dict[str, str]:
    """The names that the project is imported by, each with the folder that it is imported from."""
    folders = [posixpath.join(package, name) for package in sorted({"", *packages}) for name in ("src", "lib", "")]
    folders = [folder.rstrip("/") for folder in folders if posixpath.join(folder, "__init__.py") not in tree]
    folders.sort(key=len, reverse=True)
    modules = {}
    for path in sources:
        folder = next((folder for folder in folders if not folder or path.startswith(f"{folder}/")), None)
        name = path.removeprefix(folder or "").lstrip("/").partition("/")[0].removesuffix(".py")
        if folder is not None and name.isidentifier() and not name.startswith("__"):
            modules[name] = folder
    return modules


def _tests(tree: Tree, python: str, installed: dict[str, str]) -> tuple[list[str], list[str]]:
    files = tree.matching(_TEST_FILE)
    if not files:
        return [], []
    if "manage.py" in tree and "pytest" not in tree.text(*_SETTINGS):
        return [f"{python} manage.py test"], []
    classes = tree.saying(r"\bTestCase\b|^(import|from) unittest", files)
    if not classes and not tree.saying(r"\b(def test|class Test|pytest\b|import \*)", files):
        return [f"{python} {shlex.quote(path)}" for path in files[:_MAX_PATHS]], []  # scripts that assert as they run
    needs_pytest = not classes or tree.saying(r"^(import|from) pytest|^(async )?def test", files)
    if "pytest" in installed or needs_pytest:
        # Each benchmark then runs once, for its assertions.
        once = " --benchmark-disable" if "pytest_benchmark" in installed and _benchmark_files(tree) else ""
        plain = [path for path in files if not re.search(r"(^|/)(test_[^/]*|[^/]*_test)\.py$", path)]
        named = f" {shlex.join(plain[:_MAX_PATHS])}" if plain == files and "python_files" not in _settings(tree) else ""
        notes = [] if "pytest" in installed else [f"The tests need pytest, which {python} lacks. Install it."]
        return [f"{python} -m pytest -q -x{once}{named}"], notes
    folder = posixpath.commonpath([posixpath.dirname(path) for path in classes])
    is_package = not folder or f"{folder}/__init__.py" in tree
    start = "" if is_package and "/" not in folder else f" -s {shlex.quote(folder)}"
    pattern = " -p '*_test.py'" if all(path.endswith("_test.py") for path in classes) else ""
    return [f"{python} -m unittest discover{start}{pattern}"], []


def _settings(tree: Tree) -> str:
    return tree.text(*_SETTINGS)


def _benchmark_files(tree: Tree) -> list[str]:
    files = [path for path in tree.matching(r"(?i)(test|bench|perf).*\.py$") if not path.endswith("conftest.py")]
    return tree.saying(r"^\s*(?:async )?def (?:test|bench)\w*\([^)]*\bbenchmark\b(?!\s*=)", files)


def _pytest_benchmark(tree: Tree, python: str, installed: dict[str, str], goal: str) -> list[Benchmark]:
    if not (files := _benchmark_files(tree)):
        return []
    # Those that time rival packages cannot gain, and need them installed.
    files = [path for path in files if not re.search(r"compar|packages|competit|versus|_vs_", path)] or files
    tests = [(path, name) for path in files for name in re.findall(_USES_THE_FIXTURE, tree.text(path), re.MULTILINE)]
    names = [f"{posixpath.basename(path)}::{name}" for path, name in tests]
    words = ["-m", "pytest", "-q", "--benchmark-only", "--benchmark-max-time=0.2"]
    settings = _settings(tree)
    words += ["--benchmark-enable"] if "--benchmark-disable" in settings else []
    words += ["--no-cov"] if "--cov" in settings and "pytest_cov" in installed else []
    words += ["-n0"] if re.search(r"[ \"'](-n|--numprocesses)[ =\d\"']", settings) and "xdist" in installed else []
    words += ["--benchmark-name=long"] if len({name for _, name in tests}) < len(tests) else []
    words += ["-k", " or ".join(stems)] if (stems := focus(goal, names)) else []
    lacks = "" if "pytest_benchmark" in installed else "pytest-benchmark"
    command = f"{python} {shlex.join([*words, *files])}"
    return [Benchmark("pytest-benchmark", command, lacks=lacks, narrowed=told(stems, names))]


def _asv(tree: Tree, python: str, installed: dict[str, str], goal: str) -> list[Benchmark]:
    settings = min(tree.matching(r"(^|/)asv\.conf\.jsonc?$"), key=len, default=None)
    if settings is None:
        return []
    named = re.search(r'^[^/\n]*"benchmark_dir"\s*:\s*"([^"]+)"', tree.text(settings), re.MULTILINE)
    folder = posixpath.normpath(posixpath.join(posixpath.dirname(settings), named[1] if named else "benchmarks"))
    names = []
    for path in tree.matching(rf"^{re.escape(folder)}/.*\.py$"):
        module, owner = path.removeprefix(folder).removesuffix(".py"), ""
        for cls, function in re.findall(r"^class (\w+)|^\s*def (time\w+)", tree.text(path), re.MULTILINE):
            owner = cls or owner
            names += [f"{module}.{owner}.{function}"] if function else []
    stems = focus(goal, names)
    # Its other kinds of benchmark need not be better when lower.
    chosen = r"(?i)^(?=(.*\.)?time[^.]*($|\())" + (f".*({'|'.join(stems)})" if stems else "")
    config = "" if "/" not in settings else f" --config {shlex.quote(settings)}"
    # It keeps the machine's description in the home folder, cuts names to the terminal's width, and drops PYTHONPATH.
    command = (
        'export HOME="$TMPDIR" COLUMNS=200 ASV_PYTHONPATH="$PYTHONPATH"; '
        f"{python} -m asv machine --yes{config} >/dev/null && {python} -m asv run"
        f"{config} --python=same --dry-run --show-stderr -a rounds=1 -a repeat=5 -b {shlex.quote(chosen)}"
    )
    return [Benchmark("asv", command, lacks="" if "asv" in installed else "asv", narrowed=told(stems, names))]
