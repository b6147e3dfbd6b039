"""What the `same_output` check of examples/markdown rejects: mutants that change some HTML, and edits that change none.

    python benchmarks/same_output.py [FOLDER] [SEED]

FOLDER is made by examples/markdown/set_up.sh if it does not exist. A mutant changes one operator, constant or
statement on a line that runs. It counts if `markdown_oracle.py` finds a page that it changes, in a corpus that the
check does not see. Each version is compared on the fewest seeds; a real run uses more while they are quick.
"""

import ast
import json
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from keepgain.measures.base import Failure, Reference
from keepgain.measures.checks import BEFORE_KEEPING, BEFORE_MEASURING, IN_CONFIRMATION, lone_checks
from keepgain.store.ledger import Ledger
from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.site import Site

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parent / "examples" / "markdown"
MUTANTS, HARMLESS = 100, 20
TO_KEEP = BEFORE_MEASURING.fewest + BEFORE_KEEPING.fewest
TO_CONFIRM = TO_KEEP + IN_CONFIRMATION.fewest
SWAPS = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
SWAPS |= {ast.In: ast.NotIn, ast.NotIn: ast.In, ast.Is: ast.IsNot, ast.IsNot: ast.Is}
SWAPS |= {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.And: ast.Or, ast.Or: ast.And}


def mutated(node):
    """The node with a small fault in it, or None."""
    match node:
        case ast.Compare(ops=[operator]) if type(operator) in SWAPS:
            return ast.Compare(node.left, [SWAPS[type(operator)]()], node.comparators)
        case ast.BinOp(op=operator) if type(operator) in SWAPS:
            return ast.BinOp(node.left, SWAPS[type(operator)](), node.right)
        case ast.BoolOp(op=operator):
            return ast.BoolOp(SWAPS[type(operator)](), node.values)
        case ast.UnaryOp(op=ast.Not()):
            return node.operand
        case ast.Constant(value=bool(value)):
            return ast.Constant(not value)
        case ast.Constant(value=int(value)):
            return ast.Constant(value + 1)
        case ast.Constant(value=str(value)) if len(value) < 20:
            return ast.Constant(value + "x")
        case ast.Call(func=ast.Attribute(attr="strip" | "lstrip" | "rstrip" | "lower" | "replace")):
            return node.func.value
        case ast.Expr(value=ast.Call()) | ast.AugAssign() | ast.Break() | ast.Continue():
            return ast.Pass()
    return None


def rewritten(node):
    """The node in other words with the same meaning, or None."""
    match node:
        case ast.If(orelse=[_, *_]):
            return ast.If(ast.UnaryOp(ast.Not(), node.test), node.orelse, node.body)
        case ast.If(test=ast.BoolOp(op=ast.And(), values=[first, second]), orelse=[]):
            return ast.If(first, [ast.If(second, node.body, [])], [])
        case ast.Compare(ops=[ast.NotIn() | ast.IsNot() | ast.NotEq()]):
            return ast.UnaryOp(ast.Not(), mutated(node))
        case ast.Return(value=ast.Call()):
            return ast.Return(ast.NamedExpr(ast.Name("returned", ast.Store()), node.value))
    return None


def edits(folder, lines, change, chance):
    """Each place where `change` applies on a line that runs, in random order: its file and line, and the new text."""
    sources = {path: (folder / path).read_text(encoding="utf-8") for path in sorted({path for path, _ in lines})}
    places = [
        (path, index)
        for path, source in sources.items()
        for index, node in enumerate(ast.walk(ast.parse(source)))
        if (path, getattr(node, "lineno", 0)) in lines and change(node)
    ]
    for path, index in chance.sample(places, len(places)):
        tree = ast.parse(sources[path])
        target = list(ast.walk(tree))[index]

        class Swap(ast.NodeTransformer):
            def visit(self, node, target=target):
                return change(node) if node is target else self.generic_visit(node)

        yield f"{path}:{target.lineno}", {path: ast.unparse(ast.fix_missing_locations(Swap().visit(tree)))}


def rebuilt_keeps(folder):
    numbers = [experiment.n for experiment in Ledger(EXAMPLE / "ledger.jsonl").state.kept]
    start, keeps = (folder / "markdown/__init__.py").read_text(), (HERE / "markdown_keeps.py").read_text()
    for count, number in enumerate(numbers, 1):
        applied = f"{start}\nfrom markdown import keeps\nkeeps.apply({numbers[:count]})\n"
        yield f"keep {number}", {"markdown/__init__.py": applied, "markdown/keeps.py": keeps}


class Oracle:
    def __init__(self, folder, scratch):
        self.copy, self.pages = Path(shutil.copytree(folder, scratch / "copy")), scratch / "pages"
        recorded = json.loads(self._run("record", 600))
        self.count, self.lines = recorded["pages"], set(map(tuple, recorded["lines"]))

    def verdict(self, place, files):
        originals = {path: (self.copy / path).read_bytes() for path in files}
        try:
            for path, text in files.items():
                self._write(path, text.encode())
            return self._run("compare", 15, *place.split(":")) or "died or hung"
        finally:
            for path, data in originals.items():
                self._write(path, data)

    def _write(self, path, data):
        file = self.copy / path
        file.write_bytes(data)
        for cached in file.parent.glob(f"__pycache__/{file.stem}.*"):
            cached.unlink()

    def _run(self, step, seconds, *arguments):
        limited = ["sh", "-c", f'ulimit -v 2000000; ulimit -t {seconds}; exec "$@"', "sh"]  # a mutant may never end
        command = [*limited, sys.executable, HERE / "markdown_oracle.py", step, self.pages, *arguments]
        return subprocess.run(command, cwd=self.copy, capture_output=True, text=True).stdout.strip()


def seeds_to_reject(site, checks, files, most):
    """On which of `most` fresh seeds the version is first rejected, or None."""
    repo, baseline = site.repo, site.repo.resolve("HEAD")
    blobs = {
        path: ("100644", repo.text("hash-object", "-w", "--stdin", data=text.encode())) for path, text in files.items()
    }
    commit = repo.commit(repo.edited(baseline, blobs), "an edit", baseline)
    for count in range(1, most + 1):
        try:
            checks.run(commit, keeping=True, against=Reference(baseline, secrets.randbits(31)))
        except Failure as failure:
            assert failure.commit == commit, failure.reason
            return count
    return None


def main(folder, seed, scratch):
    if not folder.exists():
        subprocess.run([EXAMPLE / "set_up.sh", folder], check=True)
    place, chance, oracle = find_place(folder), random.Random(seed), Oracle(folder, scratch)
    print(f"The oracle has {oracle.count:,} pages, for which {len(oracle.lines):,} lines run.", flush=True)
    with closing(Site(place, load_study(place))) as site:
        site.adopt(site.repo.resolve("HEAD"))
        with lone_checks(site) as checks:
            drawn, found = Counter(), []
            for name, files in edits(folder, oracle.lines, mutated, chance):
                drawn[verdict := oracle.verdict(name, files)] += 1
                if verdict == "changed":
                    found.append(seeds_to_reject(site, checks, files, TO_CONFIRM))
                    if found[-1] is None:
                        print(f"  missed: {name}", flush=True)
                if len(found) == MUTANTS:
                    break
            print(f"Mutants drawn: {dict(drawn)}. Of the {len(found)} that changed a page, it rejected")
            for label, most in (
                ("on the first seed", 1),
                ("before a keep", TO_KEEP),
                ("by the confirmation", TO_CONFIRM),
            ):
                print(f"  {sum(count is not None and count <= most for count in found)} {label} ({most})", flush=True)
            harmless = [
                edit for edit, _ in zip(edits(folder, oracle.lines, rewritten, chance), range(HARMLESS), strict=False)
            ]
            for label, versions in (
                ("edits that change no output", harmless),
                ("rebuilt keeps", list(rebuilt_keeps(folder))),
            ):
                rejected = [name for name, files in versions if seeds_to_reject(site, checks, files, TO_KEEP)]
                print(f"Of {len(versions)} {label}, it rejected {len(rejected)}. {', '.join(rejected)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        given = Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(temporary, "markdown")
        main(given, int(sys.argv[2]) if sys.argv[2:] else 0, Path(temporary))
