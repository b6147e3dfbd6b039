"""Which files are a project's own code, as patterns that leave its tests and benchmarks frozen."""

import posixpath
import re
from collections.abc import Collection, Sequence

from keepgain.project.languages import SUFFIXES, Language, language_of_file
from keepgain.project.tree import Tree
from keepgain.workspace.scope import patterns

_TEST_FOLDERS = """test tests testing testdata testsuite testutil testutils test-utils test_utils unittest unittests
    __tests__ __test__ __mocks__ __snapshots__ __fixtures__ __benchmarks__ __bench__ fixtures e2e bench benches
    benchmark benchmarks asv_bench fuzz fuzzing"""
_OTHERS_FOLDERS = "vendor vendored _vendor third_party thirdparty third-party 3rdparty node_modules"
_FROZEN_FOLDERS = {*_TEST_FOLDERS.split(), *_OTHERS_FOLDERS.split()}
"""Frozen wherever they lie."""
_BESIDE_THE_CODE = re.compile(
    r"\..*|_?(docs?|examples?|samples?|demos?|tools?|scripts?|build|dist|out|target|coverage|cmake|ci|man|specs?|perf"
    r"|website|www|playgrounds?|notebooks?|contrib|deps|externals?|extern|subprojects|xtask|packaging|requirements|misc|tasks|ossfuzz)"
    r"|(.*[-_])?(tests?|bench(es|marks?|marking)?|fuzz(er)?)([-_].*)?",
    re.IGNORECASE,
)
"""Folders that are not the product, where they lie at the top of a package."""
_TOOLING = re.compile(
    r"\..*|setup\.py|(nox|fab|conan|gulp|Grunt|Jake|mage)file\.\w+|(manage|tasks|dodo|versioneer|hatch_build)\.py"
    r"|.*\.(config|conf|setup|workspace)\.[cm]?[jt]s|build\.([cm]?[jt]s|rs|py)|vitest\..*|.*\.min\.js"
    r"|(examples?|demo)\.\w+"
)
"""Files at the top of a package that build it, describe it or show its use."""
_BENCHMARKS = (
    "bench.* bench_* bench-* benches.* benchmark.* benchmarks.* benchmark_* benchmark-* *_bench.* *_benchmark.*"
)
_FROZEN_FILES: dict[Language, str] = {
    "python": "test_*.py *_test.py *_tests.py test.py tests.py conftest.py",
    "node": "*.test.* *.spec.* *.test-d.* *.tst.* *.bench.* *.benchmark.* *_test.* *-test.* test-* test.* tests.*"
    " *.snap",
    "rust": "test.rs tests.rs test_*.rs *_test.rs *_tests.rs *.snap",
    "go": "*_test.go fuzz.go",
    "c": "test.* tests.* test_* test-* *_test.* *_tests.* *-test.* *_unittest.* *.test.* unittest* *Test.* *Tests.*"
    " *_test_* *_fuzzer.*",
}
_BUILD_FILES = "CMakeLists.txt *.cmake Makefile Makefile.am meson.build Cargo.toml package.json"
"""They say which tests run, and with which flags."""
_CODE_FOLDERS = ("src/", "lib/", "include/", "inc/", "bin/", "app/")
_MAX_LISTED = 8


def source_files(tree: Tree, language: Language, packages: Collection[str] = ()) -> list[str]:
    """The files of the product in this language. `packages` are the folders that have a manifest of their own."""
    frozen = patterns("editable", _frozen_names(language))
    found = []
    for path in tree.files:
        if language_of_file(path) == language and not path.endswith((".d.ts", ".d.mts", ".d.cts")):
            package, top = _place(path, packages)
            *folders, _ = path.split("/")
            if _FROZEN_FOLDERS.intersection(map(str.lower, folders)) or frozen.match_file(path):
                continue
            tops = [*package.split("/"), top] if top.endswith("/") else package.split("/")
            if not (any(_BESIDE_THE_CODE.fullmatch(name.rstrip("/")) for name in tops) or _TOOLING.fullmatch(top)):
                found.append(path)
    if language == "go":
        return found
    # Where a package keeps its code in src, its other folders hold something else.
    places = {path: _place(path, packages) for path in found}
    with_src = {package for package, top in places.values() if top == "src/"}
    others = {path for path, (package, top) in places.items() if package in with_src and top.endswith("/")}
    return [path for path in found if path not in others or places[path][1] in _CODE_FOLDERS]


def editable(tree: Tree, language: Language, sources: Sequence[str], packages: Collection[str] = ()) -> list[str]:
    """Patterns for these sources and new files beside them, less the tests and benchmarks that lie among them."""
    places = sorted({_place(path, packages) for path in sources})
    lines = [f"{_literal(posixpath.join(package, top))}**" for package, top in places if top.endswith("/")]
    for package in sorted({package for package, top in places if not top.endswith("/")}):
        lines += _loose(tree, language, package, [top for at, top in places if at == package and top[-1] != "/"])
    inside = list(patterns("editable", lines).match_files([*tree.files, *tree.links]))
    folders = {name for path in inside for name in path.split("/")[:-1] if name.lower() in _FROZEN_FOLDERS}
    # Only what matches a file may be named, and what an earlier line has frozen need not be.
    for line in (*(f"**/{name}/**" for name in sorted(folders)), *_frozen_names(language), *_BUILD_FILES.split()):
        if frozen := set(patterns("editable", [line]).match_files(inside)):
            inside = [path for path in inside if path not in frozen]
            lines.append(f"!{line}")
    return [*lines, *(f"!/{_literal(path)}" for path in inside if path in tree.links)]


def without(lines: list[str], files: Sequence[str]) -> list[str]:
    """These patterns, less these files."""
    named = {f"/{_literal(path)}" for path in files}
    lines = [line for line in lines if line not in named]
    return [*lines, *(f"!/{_literal(path)}" for path in patterns("editable", lines).match_files(sorted(set(files))))]


def _loose(tree: Tree, language: Language, package: str, names: list[str]) -> list[str]:
    """Patterns for the files that lie at the top of a package."""
    prefix = f"/{_literal(package)}/" if package else "/"
    if language != "go" and len(names) <= _MAX_LISTED:
        return [prefix + _literal(name) for name in names]
    suffixes = tuple(suffix for suffix in SUFFIXES[language] if any(name.endswith(suffix) for name in names))
    beside = [posixpath.basename(path) for path in tree.files if posixpath.dirname(path) == package]
    tooling = [name for name in beside if name.endswith(suffixes) and _TOOLING.fullmatch(name)]
    return [*(f"{prefix}*{suffix}" for suffix in suffixes), *(f"!{prefix}{_literal(name)}" for name in tooling)]


def _frozen_names(language: Language) -> list[str]:
    return [*_FROZEN_FILES[language].split(), *_BENCHMARKS.split()]


def _place(path: str, packages: Collection[str]) -> tuple[str, str]:
    """The innermost package that holds the file, and the entry at its top that leads to it; a folder ends in /."""
    package = posixpath.dirname(path)
    while package and package not in packages:
        package = posixpath.dirname(package)
    top, slash, _ = path.removeprefix(package).lstrip("/").partition("/")
    return package, top + slash


def _literal(path: str) -> str:
    return re.sub(r"[*?\[\]\\]|^[!#]", r"\\\g<0>", path)
