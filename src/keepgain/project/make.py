"""The targets of a Makefile that test a project or benchmark it."""

import re

from keepgain.project.findings import Benchmark
from keepgain.project.tree import Tree


def made_tests(tree: Tree) -> list[str]:
    for name in ("test", "check", "tests"):
        if rule := _rule(tree, name):
            return [f"make {name} && ./{name}" if _only_compiles(name, rule) else f"make {name}"]
    return []


def made_benchmarks(tree: Tree) -> list[Benchmark]:
    for name in ("bench", "benchmark", "benchmarks", "perf"):
        if rule := _rule(tree, name):
            if _only_compiles(name, rule):
                return [Benchmark("a make target", f"./{name}", None, build=f"make {name}")]
            # What it needs is built beforehand, so that no measurement times the compiler.
            needed = [word for word in rule["needs"].split() if "$" not in word and _rule(tree, word)]
            return [
                Benchmark("a make target", f"make {name}", None, build=f"make {' '.join(needed)}" if needed else "")
            ]
    return []


def _rule(tree: Tree, name: str) -> re.Match[str] | None:
    pattern = rf"^(?:[\w./-]+ +)*{re.escape(name)}(?: +[\w./-]+)* *::?(?!=)(?P<needs>[^#\n]*).*(?P<recipe>(?:\n\t.*)*)"
    return re.search(pattern, tree.text("GNUmakefile", "Makefile", "makefile"), re.MULTILINE)


def _only_compiles(name: str, rule: re.Match[str]) -> bool:
    """Whether the rule makes a program of the target's name, and does not run it."""
    target = rf"(\$@|{name})(?![\w.-])"
    return bool(re.search(rf"-o *{target}", rule["recipe"])) and not re.search(rf"\./{target}", rule["recipe"])
