"""How long the report of a large run takes to write and to open in Chromium, and how long `status` takes on it.

The ledgers are made up, since only their size matters here. Give a folder to keep the pages in it.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from keepgain.store.layout import StateFolder
from keepgain.store.ledger import Ledger
from keepgain.store.records import Decision, Outcome, Sample
from keepgain.study.load import load_study
from keepgain.study.place import find_place

LABELS = ["refund", "card_lost", "transfer", "top_up", "fees", "exchange_rate"]
COMMAND = 'goal = "Parse faster"\neditable = ["a.txt"]\n[measure]\ncommand = "true"\n'
CASES = """editable = ["a.txt"]
[measure]
cases = "cases.csv"
id = "id"
input = "text"
expected = "label"
model = "openai:x"
"""
QUIET = ["--disable-background-networking"]


class Buffered(Ledger):
    """Skips the flush after each event."""

    def _write(self, line: bytes) -> None:
        with self.path.open("ab") as handle:
            handle.write(line)


def begin(folder: Path, study: str, setup: dict, count: int) -> tuple[Ledger, list[str]]:
    """A repository with a commit per experiment, each 40 changed lines from any other, and an open run."""
    folder.mkdir(parents=True)
    (folder / "keepgain.toml").write_text(study)
    subprocess.run(["git", "init", "-q", "-b", "all"], cwd=folder, check=True)
    texts = ("".join(f"setting_{line} = {n * (line % 5 == 0)}\n" for line in range(100)) for n in range(count + 1))
    header = "commit refs/heads/all\ncommitter A <a@example.com> 0 +0000\ndata 0\nM 644 inline a.txt\n"
    script = "".join(f"{header}data {len(text)}\n{text}\n" for text in texts)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=script.encode(), check=True)
    commits = subprocess.check_output(["git", "rev-list", "--reverse", "all"], cwd=folder, text=True).split()
    subprocess.run(["git", "checkout", "-q", "-f", "-b", "main", commits[0]], cwd=folder, check=True)
    place = find_place(folder)
    ledger = Buffered(StateFolder(place.state_path).ledger("1"))
    ledger.path.parent.mkdir(parents=True)
    fixed = {"seed": 1, "branch": "autoresearch/dec25", "driver": "proposer", "unprotected": [], "trees": []}
    study_json = load_study(place).model_dump(mode="json")
    ledger.append(
        "start",
        id="1",
        study=study_json,
        setup=setup,
        baseline=commits[0],
        origin=commits[0],
        identity={},
        binding={},
        **fixed,
    )
    return ledger, commits


def experiment(ledger: Ledger, commit: str, rounds: list[list[Sample]], decision: Decision) -> None:
    n, parent = len(ledger.state.experiments) + 1, ledger.state.best
    ledger.append("open", n=n, parent=parent, proposer="command")
    change = {"added": 20, "removed": 20, "removes_code": False, "data": {}, "tree": commit, "commit": commit}
    ledger.append("candidate", n=n, parent=parent, hypothesis=f"try the idea numbered {n}", **change)
    for samples in rounds:
        ledger.append("samples", n=n, stage="search", samples=[asdict(sample) for sample in samples])
    ledger.append("verdict", n=n, stage="search", decision=asdict(decision))
    log = StateFolder(ledger.path.parents[1]).log("1", n)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("a line of the benchmark's output\n" * 50)


def finish(ledger: Ledger, outcome: Outcome) -> None:
    ledger.append("stop", stop="experiments", detail="the budget of experiments is spent")
    ledger.append("outcome", outcome=asdict(outcome))


def many_experiments(folder: Path, rng: random.Random, count: int = 1000) -> None:
    setup = {"rule": "sequential", "metric": "parse", "direction": "lower", "unit": "ms", "relative": True}
    ledger, commits = begin(folder, COMMAND, setup | {"score": 200.0, "min_gain": 0.02}, count)
    best = 200.0
    for commit in commits[1:]:
        gain = rng.uniform(0.02, 0.08) if rng.random() < 20 / count else min(0.005, rng.gauss(-0.02, 0.04))
        verdict = "crash" if rng.random() < 0.03 else "keep" if gain > 0.01 else "noise" if gain > -0.03 else "discard"
        sides = (("best", ledger.state.best, best), ("candidate", commit, best * (1 - gain)))
        rounds = [[Sample(side, at, rng.gauss(value, 2)) for side, at, value in sides] for _ in range(6)]
        measured = () if verdict == "crash" else (best * (1 - gain), gain, gain - 0.02, gain + 0.02)
        experiment(ledger, commit, rounds, Decision(verdict, "made up", *measured))
        best *= 1 - gain * (verdict == "keep")
    gain = 1 - best / 200
    finish(ledger, Outcome("confirmed", "made up", gain, gain - 0.01, gain + 0.01, 200.0, best))


def many_cases(folder: Path, rng: random.Random, count: int = 10_000, experiments: int = 20) -> None:
    """Of the cases, 6,000 are asked of each of four bests, 600 of each candidate, and 4,000 are held out.

    Each input has 1,000 characters."""
    every = [f"case-{n}" for n in range(count)]
    ids, held_out = every[: count * 6 // 10], every[count * 6 // 10 :]
    known = {case: {"split": "development", "unit": case, "input": f"The message in {case}"} for case in ids}
    known |= {case: {"split": "heldout", "unit": case} for case in held_out}
    setup = {"rule": "paired", "metric": "accuracy", "direction": "higher", "points": True, "cases": known}
    ledger, commits = begin(folder, CASES, setup, experiments)
    texts = (" ".join(f"word{rng.randrange(9000)}" for _ in range(110)) for _ in every)
    rows = (f"{case},{text},{rng.choice(LABELS)}\n" for case, text in zip(every, texts, strict=True))
    (folder / "cases.csv").write_text("id,text,label\n" + "".join(rows))
    hardness = {case: rng.random() for case in every}

    def ask(side: str, commit: str, cases: list[str], skill: float) -> list[Sample]:
        right = {case: hardness[case] + rng.gauss(0, 0.05) < skill for case in cases}
        answer = {"expected": "fees", "feedback": ""}
        return [
            Sample(side, commit, float(ok), case=case, detail=answer | {"answer": "fees" if ok else "refund"})
            for case, ok in right.items()
        ]

    skill = 0.6
    for n, commit in enumerate(commits[1:], 1):
        if ledger.state.best not in ledger.state.of_best:
            ledger.append(
                "samples", stage="best", samples=list(map(asdict, ask("best", ledger.state.best, ids, skill)))
            )
        gain = 0.05 if n % 6 == 0 else rng.uniform(-0.06, 0.01)
        decision = Decision("keep" if n % 6 == 0 else "noise", "made up", skill + gain, gain, gain - 0.03, gain + 0.03)
        experiment(ledger, commit, [ask("candidate", commit, ids[: count * 6 // 100], skill + gain)], decision)
        skill += gain * (n % 6 == 0)
    for side in ("best", "candidate"):
        ledger.append("samples", stage="confirm", samples=list(map(asdict, ask(side, "", held_out, 0.7))))
    moved = [
        {"id": case, "input": "", "expected": "fees", "before": "refund", "after": "fees"} | {"baseline": 0, "best": 1}
        for case in held_out[: count // 10]
    ]
    confusion = {
        side: {
            label: {answer: right if answer == label else rng.randrange(40) for answer in LABELS} for label in LABELS
        }
        for side, right in (("baseline", 400), ("best", 500))
    }
    finish(
        ledger,
        Outcome("confirmed", "made up", 0.14, 0.12, 0.16, 0.6, 0.74, [], {"moved": moved, "confusion": confusion}),
    )


def timed(folder: Path, *arguments: str) -> float:
    """The CPU time of a command."""
    before = os.times()
    subprocess.run([sys.executable, "-m", "keepgain", *arguments], cwd=folder, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def time_to_open(page: Path) -> tuple[float, float]:
    """Until the page is drawn: the time that passed, and the CPU time of its main thread, which load changes little."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        began = time.perf_counter()
        tab.goto(page.as_uri(), timeout=0)
        tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        seconds = time.perf_counter() - began
        metrics = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
        return seconds, metrics["TaskDuration"]


def main(root: Path) -> None:
    print("| run | page | `keepgain report` | opens in Chromium (CPU) | `keepgain status` |\n|---|---|---|---|---|")
    for name, make in (("1,000 experiments", many_experiments), ("10,000 cases", many_cases)):
        folder = root / make.__name__
        make(folder, random.Random(1))
        page = folder / "report.html"
        writing, status = timed(folder, "report", "--output", str(page)), min(timed(folder, "status") for _ in range(3))
        opening = "{:.2f} s ({:.2f} s)".format(*time_to_open(page)) if shutil.which("chromium") else "no Chromium here"
        print(f"| {name} | {page.stat().st_size / 1e6:.1f} MB | {writing:.2f} s | {opening} | {status:.2f} s |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve())
