"""A project in C or C++, under CMake, Meson or make: its build, tests and benchmarks."""

import os
import posixpath
import re
import shlex
from dataclasses import replace

from keepgain.project.findings import Benchmark, Findings
from keepgain.project.languages import language_of_file
from keepgain.project.make import made_benchmarks, made_tests
from keepgain.project.sources import editable, source_files
from keepgain.project.tree import Tree

_BENCHMARK = re.compile(r"bench|(^|[-_/])perf", re.IGNORECASE)
_ASSERTS = r"(?<![\w.])assert\s*\("


def find(tree: Tree, goal: str) -> Findings:
    sources = source_files(tree, "c")
    found = Findings(tree.root, "c", "make", editable(tree, "c", sources))
    if "CMakeLists.txt" in tree:
        return _cmake(tree, found, sources)
    if "meson.build" in tree:
        return _meson(tree, found)
    steps = []
    if "configure" in tree or "configure.ac" in tree:
        steps = ["{ test -f Makefile || " + ("" if "configure" in tree else "autoreconf -i && ") + "./configure; }"]
    elif not any(name in tree for name in ("Makefile", "makefile", "GNUmakefile")):
        return found
    build = " && ".join([*steps, "make"])
    tests = made_tests(tree) or (["make check"] if steps else [])
    benchmarks = [replace(one, build=one.build and f"{build} && {one.build}") for one in made_benchmarks(tree)]
    return replace(found, build=build, tests=tests, benchmarks=benchmarks)


def _build_folder(tree: Tree) -> str:
    return "build-release" if tree.matching("^build(/|$)") else "build"


def _cmake(tree: Tree, found: Findings, sources: list[str]) -> Findings:
    lists = [path for path in tree.matching(r"(^|/)CMakeLists\.txt$") if _is_included(tree, path)]
    texts = {path: re.sub(r"#.*", "", tree.text(path)) for path in lists}
    whole = "\n".join([*texts.values(), tree.text(*tree.matching(r"^cmake/.*\.cmake$"))])
    programs = _programs(tree, texts)
    judging = [name for name in programs if re.search(r"(?i)test|bench|(^|[-_])(check|perf)", name)]
    judges = tree.saying(r"\bmain\s*\(|_MAIN\b|\bTEST\w*\(", [path for name in judging for path in programs[name][1]])
    sources = [path for path in sources if path not in judges]
    folder = _build_folder(tree)
    tested = _switched_on(whole, r"(?:UNIT_?)?TEST(?:S|ING)?")
    # A release build turns `assert` off, which would let tests that rest on it pass whatever happens.
    own = set(sources)
    tests = [path for path in tree.matching(r"(?i)test") if language_of_file(path) == "c" and path not in own]
    asserting = tree.saying(r"(?s)\A(?!.*#\s*undef\s+NDEBUG)", tree.saying(_ASSERTS, [*tests, *judges]))
    is_apart = bool(asserting and tree.saying(_ASSERTS, sources))
    with_asserts = [f"-DCMAKE_{language}_FLAGS_RELEASE=-O3" for language in ("C", "CXX")] if asserting else []
    test_folder = f"{folder}/asserts" if is_apart else folder

    def build(options: list[str]) -> str:
        if not is_apart:
            return _cmake_build(folder, [*tested, *with_asserts, *options])
        return f"{_cmake_build(folder, options)} && {_cmake_build(test_folder, [*tested, *with_asserts])}"

    def path_of(name: str, under: str) -> str:
        if re.search(r"RUNTIME_OUTPUT_DIRECTORY|EXECUTABLE_OUTPUT_PATH", whole):
            return f'"$(find . -type f -name {shlex.quote(name)} ! -path "*/CMakeFiles/*" | sort | tail -n 1)"'
        return shlex.quote(posixpath.join(under, programs[name][0], name))

    if re.search(r"(?i)\b(add_test|\w+_discover_tests|gtest_add_tests)\s*\(", whole):
        checks = [f"ctest --test-dir {test_folder} --output-on-failure --no-tests=error"]
    else:
        checks = [path_of(name, test_folder) for name in programs if "test" in name.lower()]
    benchmarks = []
    for name, (home, files) in programs.items():
        if _BENCHMARK.search(posixpath.join(home, name)):
            is_google = bool(tree.saying(r"benchmark/benchmark\.h", files))
            tool, metric = ("Google Benchmark", "*") if is_google else ("a CMake target", None)
            command = path_of(name, folder) + (" --benchmark_min_time=0.1" if is_google else "")
            benchmarks.append(Benchmark(tool, command, metric, build=build(_switched_on(whole, r"BENCH(?:MARKS?)?"))))
    return replace(found, runner="cmake", build=build([]), tests=checks, judges=judges, benchmarks=benchmarks)


def _cmake_build(folder: str, options: list[str]) -> str:
    configure = shlex.join(["cmake", "-S", ".", "-B", folder, "-DCMAKE_BUILD_TYPE=Release", *options])
    return f"{configure} && cmake --build {folder} -j {os.cpu_count() or 1}"


def _is_included(tree: Tree, path: str) -> bool:
    """Whether a list above this one adds its folder."""
    parts = path.split("/")[:-1]
    for depth in reversed(range(len(parts))):
        parent = posixpath.join(*parts[:depth], "CMakeLists.txt")
        name = re.escape("/".join(parts[depth:]))
        if re.search(rf"""(?i)add_subdirectory\s*\(\s*"?(\S*/)?{name}/?["\s)]""", tree.text(parent)):
            return _is_included(tree, parent)
    return not parts


def _programs(tree: Tree, texts: dict[str, str]) -> dict[str, tuple[str, list[str]]]:
    """Each program's name, with its folder and its files."""
    project = re.search(r"(?i)\bproject\s*\(\s*([\w.+-]+)", tree.text("CMakeLists.txt"))
    programs = {}
    for path, text in texts.items():
        home, text = posixpath.dirname(path), text.replace("${PROJECT_NAME}", project[1] if project else "")
        for name, files in re.findall(r'(?i)\badd_executable\s*\(\s*"?([\w.+-]+)"?(\s[^)]*)?\)', text):
            programs[name] = (home, [posixpath.normpath(f"./{home}/{file}") for file in files.replace('"', "").split()])
    return programs


def _switched_on(text: str, ending: str) -> list[str]:
    """Flags for the project's options that build its tests or benchmarks, where they are not on anyway."""
    pattern = rf'(?i:option)\s*\(\s*((?:[A-Za-z0-9]+_){{0,3}}{ending})\s+"[^"]*"\s*(?i:OFF|FALSE|NO|0)?\s*\)'
    others = re.compile(r"FUZZ|SKIP|DISABLE|(^|_)NO_|WITHOUT|CUDA|SLOW|LONG|VALGRIND|INSTALL|SYSTEM")
    return [f"-D{name}=ON" for name in dict.fromkeys(re.findall(pattern, text)) if not others.search(name)]


def _meson(tree: Tree, found: Findings) -> Findings:
    folder, text = _build_folder(tree), tree.text(*tree.matching(r"(^|/)meson\.build$"))
    build = f"{{ test -d {folder} || meson setup --buildtype=release {folder}; }} && meson compile -C {folder}"
    tests = [f"meson test -C {folder} --print-errorlogs"] if re.search(r"(?<![\w.])test\s*\(", text) else []
    benchmark = Benchmark("meson", f"meson test -C {folder} --benchmark --verbose", None)
    benchmarks = [benchmark] if re.search(r"(?<![\w.])benchmark\s*\(", text) else []
    return replace(found, runner="meson", build=build, tests=tests, benchmarks=benchmarks)
