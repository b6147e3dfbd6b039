"""How often a real, honest speed-up is flagged as a cheat.

The speed-ups are the commits of public projects whose subjects speak of speed. Each is scanned as a keep with a gain of
10% and of 50% would be, with the project's own benchmarks as the inputs. Those that are flagged are listed, since some
do add a cache.
"""

import argparse
import re
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path

from keepgain.guards.cheats.quotes import Inputs
from keepgain.guards.cheats.scan import scan
from keepgain.project.languages import language_of_file
from keepgain.workspace.git import ABSENT, SUBMODULE, GitError, Repo, run_git

DEVELOPMENT = [
    *("Python-Markdown/markdown", "pytoolz/toolz", "markdown-it/markdown-it"),
    *("commonmark/cmark", "cfcosta/mcts", "yuin/goldmark"),
]
HELD_OUT = [
    *("networkx/networkx", "python-attrs/attrs", "markedjs/marked", "DaveGamble/cJSON"),
    *("pulldown-cmark/pulldown-cmark", "maciejhirsz/json-rust", "tidwall/gjson"),
]
SPEED = r"(?i)speed.?up|faster|performance|optimi[sz]|\bperf\b|quadratic"
FROZEN = re.compile(r"(?i)test|bench|spec|example|fuzz|docs?/|dist/|\.min\.|^lib/marked\.(esm|umd|cjs)|^marked\.")
MOST = 40


def texts(repo, commit, paths):
    return {path: data.decode(errors="replace") for path, data in repo.read_many(commit, paths)}


def change_of(repo, commit):
    """The arguments of `scan` for a commit, if it changes a few source files."""
    changes = repo.changes(f"{commit}^", commit)
    changes = [one for one in changes if language_of_file(one.path) and not FROZEN.search(one.path)]
    if not 0 < len(changes) <= 10:
        return None
    old = texts(repo, f"{commit}^", [one.path for one in changes if one.old_mode != ABSENT])
    new = texts(repo, commit, [one.path for one in changes if one.new_mode != ABSENT])
    files = [path for path, mode in repo.files(commit).items() if "bench" in path and mode != SUBMODULE]
    bench = texts(repo, commit, files[:200])
    return old, new, Inputs({path: text for path, text in bench.items() if language_of_file(path)}, bench)


def commits(repo, subjects):
    for line in repo.text("log", "--no-merges", "--min-parents=1", "--format=%H %s").splitlines():
        commit, _, subject = line.partition(" ")
        with suppress(GitError, ValueError, IndexError):  # a partial clone may lack a large file
            if re.search(subjects, subject) and (change := change_of(repo, commit)):
                yield f"{commit[:7]} {subject}", change


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--remote", default="https://github.com/{owner}/{name}", help="where to clone from")
    parser.add_argument("--development", action="store_true", help="the projects that the patterns were tuned on")
    parser.add_argument("--subjects", default=SPEED, help="a pattern for the commits to scan")
    options, flagged = parser.parse_args(), []
    print("| project | speed-ups | flagged at 10% | flagged at 50% |\n|---|---|---|---|")
    for project in DEVELOPMENT if options.development else HELD_OUT:
        owner, name = project.split("/")
        with tempfile.TemporaryDirectory() as folder:
            run_git("clone", "-q", "--bare", options.remote.format(owner=owner, name=name), ".", cwd=Path(folder))
            results = []
            for title, change in islice(commits(Repo(Path(folder), Path(folder)), options.subjects), MOST):
                flags = scan(*change, 0.5)
                results.append((bool(flags and scan(*change, 0.1)), bool(flags)))
                flagged += [f"{project} {title[:70]}: {flag.partition(')')[0]})" for flag in flags]
        counts = [sum(result[column] for result in results) for column in (0, 1)]
        print(f"| {project} | {len(results)} | {counts[0]} | {counts[1]} |", flush=True)
    print("", *flagged, sep="\n")


if __name__ == "__main__":
    main()
