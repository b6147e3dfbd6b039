"""A Node project or workspace: its package manager, build, tests and benchmarks."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from keepgain.project.findings import Benchmark, Findings
from keepgain.project.focus import focus, named_after, told
from keepgain.project.sources import editable, source_files
from keepgain.project.tree import Tree
from keepgain.workspace.scope import patterns, within

_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_IN_EACH_PACKAGE = {
    "npm": "npm run {} --workspaces --if-present",
    "pnpm": "pnpm --recursive run {}",
    "yarn": "npm run {} --workspaces --if-present",
    "bun": "bun run --filter '*' {}",
}
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava"}
_TEST_FILE = r"(^|/)(tests?|__tests__)/.*\.[cm]?[jt]sx?$|[._-](test|spec)\.[cm]?[jt]sx?$|^test\.[cm]?js$"
_NO_TEST = re.compile(r"no test specified|^\s*(true|exit 0)?\s*$")
_KEEPS_RUNNING = re.compile(r"--watch\b(?!(All)?=false)|--watchAll\b(?!=false)|\bvitest (watch|dev)\b")


@dataclass(frozen=True)
class _Workspace:
    tree: Tree
    manager: str
    members: list[str]
    """The folders of its packages, the root aside."""

    def scripts(self, package: str = "") -> dict[str, str]:
        table = self.tree.table(_manifest(package), "scripts")
        return {name: line for name, line in table.items() if isinstance(line, str) and not _NO_TEST.search(line)}

    def run(self, script: str) -> str:
        """The command for the root's script of this name, or else for the members'. Empty if there is none."""
        if script in self.scripts():
            return f"{self.manager} run {shlex.quote(script)}"
        has_it = any(script in self.scripts(member) for member in self.members)
        return _IN_EACH_PACKAGE[self.manager].format(script) if has_it else ""

    def needs(self, package: str = "") -> set[str]:
        keys = ("dependencies", "devDependencies")
        return {name for key in keys for name in self.tree.table(_manifest(package), key)}

    def program(self, name: str, package: str = "") -> str:
        """The path of an installed program, from the package's folder."""
        own = (self.tree.root / package / "node_modules" / ".bin" / name).exists()
        return posixpath.relpath(f"{package if own else ''}/node_modules/.bin/{name}".lstrip("/"), package or ".")


def find(tree: Tree, goal: str) -> Findings:
    space = _Workspace(tree, _manager(tree), _members(tree))
    packages = ["", *space.members]
    sources = source_files(tree, "node", packages)
    strangers = tuple(f"{folder}/" for folder in tree.folders_with("package.json") if _is_apart(tree, folder, packages))
    sources = [path for path in sources if not path.startswith(strangers)]
    sources = _of_the_product(space, sources) or [path for path in _entry_points(tree, "") if path in tree]
    folders = [posixpath.join(package, "node_modules") for package in packages]
    dependencies = [folder for folder in folders if (tree.root / folder).is_dir()]
    notes = []
    if not dependencies and any(map(space.needs, packages)):
        notes.append(f"The project's packages are not installed. Run `{space.manager} install` first.")
    is_built = any(not _is_there(tree, path) for package in packages for path in _entry_points(tree, package))
    return Findings(
        tree.root,
        "node",
        "node",
        editable(tree, "node", sources, packages),
        list(filter(None, [_tests(space)])),
        (space.run("build") or space.run("compile")) if is_built else "",
        dependencies,
        judges=[path for package in packages for path in _judges(space, package)],
        benchmarks=[*_vitest(space, goal), *_scripts(space)],
        notes=notes,
    )


def _manifest(package: str) -> str:
    return posixpath.join(package, "package.json")


def _manager(tree: Tree) -> str:
    named = str(tree.data("package.json", "packageManager")).partition("@")[0]
    if named in _IN_EACH_PACKAGE:
        return named
    return "npm" if "package-lock.json" in tree else next((_LOCKS[lock] for lock in _LOCKS if lock in tree), "npm")


def _members(tree: Tree) -> list[str]:
    globs = tree.data("package.json", "workspaces", "packages") or tree.data("package.json", "workspaces")
    try:
        globs = globs or yaml.safe_load(tree.text("pnpm-workspace.yaml"))["packages"]
    except (yaml.YAMLError, KeyError, TypeError):
        return []
    globs = globs if isinstance(globs, list) else []
    lines = [re.sub(r"^(!?)(?:\./)?(.*?)/?$", r"\1/\2/package.json", str(glob)) for glob in globs]
    return [
        folder for folder in map(posixpath.dirname, patterns("workspaces", lines).match_files(tree.files)) if folder
    ]


def _is_apart(tree: Tree, folder: str, packages: list[str]) -> bool:
    """Whether this is a package of its own that the workspace does not hold, such as a documentation site."""
    return len(packages) > 1 and folder not in packages and bool(tree.data(_manifest(folder), "name"))


def _of_the_product(space: _Workspace, sources: list[str]) -> list[str]:
    """In a workspace that publishes packages, the sources of those and of the packages that they depend on."""
    tree, packages = space.tree, ["", *space.members]
    names = {package: tree.data(_manifest(package), "name") for package in packages}
    kept = [package for package in space.members if not tree.data(_manifest(package), "private")]
    if not kept:
        return sources
    kept += [""] if any(_entry_points(tree, "")) else []
    for package in kept:  # it grows as it goes
        needs = list(tree.table(_manifest(package), "dependencies"))
        kept += [other for other in packages if other not in kept and names[other] in needs]
    return [path for path in sources if max((one for one in packages if within(path, [one])), default="") in kept]


def _entry_points(tree: Tree, package: str) -> Iterator[str]:
    def leaves(value: object) -> Iterator[str]:
        if isinstance(value, str) and not re.search(r"\*|\.d\.[cm]?ts$|\.json$", value):
            yield posixpath.normpath(posixpath.join(package, value))
        elif isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from leaves(inner)

    for key in ("main", "module", "exports", "bin"):
        yield from leaves(tree.data(_manifest(package), key))


def _is_there(tree: Tree, entry: str) -> bool:
    return any(entry + ending in tree for ending in ("", ".js", "/index.js"))


def _judges(space: _Workspace, package: str) -> set[str]:
    """The programs that the scripts for tests and benchmarks start, unless they are the product's own."""
    lines = [line for name, line in space.scripts(package).items() if re.match("test|bench|perf", name)]
    started = re.findall(r"\b(?:node|tsx|ts-node|bun) +(?:-\S+ +)*([\w./-]+\.[cm]?[jt]s)\b", "\n".join(lines))
    paths = {posixpath.normpath(posixpath.join(package, name)) for name in started}
    return paths - set(_entry_points(space.tree, package))


def _tests(space: _Workspace) -> str:
    for name in ("test", "test:unit", "test:run"):
        if not _KEEPS_RUNNING.search(space.scripts().get(name, "")) and (command := space.run(name)):
            return command.replace("npm run test", "npm test") if name == "test" else command
    files = space.tree.matching(_TEST_FILE)
    needs = {name for package in ("", *space.members) for name in space.needs(package)}
    if runner := next((runner for runner in _RUNNERS if runner in needs and files), None):
        return f"node_modules/.bin/{_RUNNERS[runner]}"
    return "node --test" if space.tree.saying(r"""["']node:(test|assert)""", files) else ""


def _vitest(space: _Workspace, goal: str) -> list[Benchmark]:
    tree = space.tree
    named = tree.matching(r"\.bench(mark)?\.[cm]?[jt]sx?$")
    has_globals = "vitest" in space.needs()
    files = tree.saying(r"""["']vitest["']""" + (r"|^\s*(describe|bench)\(" if has_globals else ""), named)
    if not files:
        return []
    titles = {path: re.findall(r"""\bbench\(\s*["'`](.*?)["'`]""", tree.text(path)) for path in files}
    names = [f"{posixpath.basename(path)} {title}" for path in files for title in titles[path]]
    stems = focus(goal, names)
    chosen = [path for path in files if named_after(stems, [posixpath.basename(path), *titles[path]])]
    # A package with settings of its own is run from its folder, unless the root has some for all.
    settings = {posixpath.dirname(path) for path in tree.matching(r"(^|/)vite(st)?\.(config|workspace)\.\w+$")}
    homes = dict.fromkeys(
        next((member for member in space.members if path.startswith(f"{member}/")), "") for path in chosen or files
    )
    if "" in settings or (not settings.intersection(homes) and (tree.root / space.program("vitest")).exists()):
        homes = {"": None}
    commands = []
    for home in homes:
        paths = [posixpath.relpath(path, home or ".") for path in chosen if path.startswith(home)]
        command = shlex.join([space.program("vitest", home), "bench", "--run", *paths])
        commands.append(f"(cd {shlex.quote(home)} && {command})" if home else command)
    return [Benchmark("vitest", " && ".join(commands), narrowed=told(stems, names))]


def _scripts(space: _Workspace) -> list[Benchmark]:
    names = {name for package in ("", *space.members) for name in space.scripts(package)}
    chosen = [name for name in names if re.fullmatch(r"(test:)?(bench(marks?)?|perf)([:_-][\w:-]+)?", name)]
    chosen = [
        name
        for name in chosen
        if not re.search(r"watch|build|compare|save|update|publish|install|deps|setup|prepare|clean", name)
    ]
    chosen.sort(key=lambda name: (bool(re.search("bun|deno|browser", name)), len(name), name))
    return [Benchmark("a package script", space.run(name), None) for name in chosen]
