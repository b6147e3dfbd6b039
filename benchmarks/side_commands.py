"""keepgain, hillclimbanything and gepa on one command: a timing with 3% noise, whose true speed is in a file.

Each tool gets the same stream of edits. The command logs every run of itself, so no tool counts its own measurements.
"""

import contextlib
import io
import json
import math
import os
import random
import subprocess
import sys
from pathlib import Path

import peers
from simulation import proposals

import keepgain

BENCH = """BEGIN {
    while ((getline line < (home "/log")) > 0) n++
    for (i = 0; i <= n; i++) getline noise < (home "/noise")
    getline merit < "merit.txt"
    print merit >> (home "/log")
    if ((getline hold < (home "/hold")) > 0 && hold == n + 1) { close(home "/log"); system("sleep 2") }
    printf "METRIC ms=%.9g\\n", 100 * exp(noise - merit)
}
"""
KEEPGAIN = """editable = ["merit.txt"]
[measure]
command = {command}
metric = "ms"
direction = "lower"
min_gain = "5%"
cost = "cheap"
[referee]
rule = "{rule}"
[budget]
experiments = 0
[sandbox]
mode = "off"
"""
HCA = """[task]
name = "side"
editable = ["merit.txt"]
frozen = ["bench.awk"]
[objective]
command = {command}
metric = "ms"
direction = "min"
useful_effect = "5%"
max_tries = 1000
"""


class Task:
    """One run's folder. It holds all state, so another process can take the run up."""

    def __init__(self, home):
        self.home, self.repo = Path(home), Path(home, "repo")
        self.command = ["awk", "-v", f"home={home}", "-f", "bench.awk"]
        plan = json.loads((self.home / "plan.json").read_text())
        self.effects, self.budget = plan["effects"], plan["budget"] or math.inf

    @classmethod
    def create(cls, home, seed, effects, budget=None, noise=0.03):
        rng = random.Random(seed)
        (home / "repo").mkdir(parents=True)
        (home / "noise").write_text("".join(f"{rng.gauss(0, noise)}\n" for _ in range(5000)))
        (home / "log").write_text("")
        (home / "plan.json").write_text(json.dumps({"effects": effects, "budget": budget}))
        return cls(home)

    @property
    def count(self):
        return (self.home / "log").read_text().count("\n")

    def prepare(self, files):
        """False if an earlier process has done so."""
        if (self.repo / "bench.awk").exists():
            return False
        for name, text in {"bench.awk": BENCH, "merit.txt": "0\n", **files}.items():
            (self.repo / name).write_text(text)
        self.git("init", "-q")
        self.git("config", "user.name", "benchmark")
        self.git("config", "user.email", "benchmark@example.com")
        self.git("add", ".")
        self.git("commit", "-qm", "baseline")
        return True

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.repo, check=True, capture_output=True, text=True).stdout

    def edited(self, text, n):
        return f"{merit(text) + self.effects[n]}\nedit {n}\n"

    def goes_on(self, n, reserve):
        """`reserve` is the tool's confirmation, and half of its usual experiment."""
        return n < len(self.effects) and self.count + reserve < self.budget


def merit(text):
    return float(text.split()[0])


def with_keepgain(task, rule):
    """Each tool returns the true gain of what it hands over, and the gain that it claims: both on the log."""

    def propose(turn):
        if not task.goes_on(turn.n - 1, 66 if rule == "sequential" else 63):
            raise keepgain.Exhausted
        path = turn.workdir / "merit.txt"
        path.write_text(task.edited(path.read_text(), turn.n - 1))
        return f"edit {turn.n}"

    task.prepare({"keepgain.toml": KEEPGAIN.format(command=json.dumps(task.command), rule=rule)})
    begun = any(task.repo.glob(".keepgain/*/ledgers/*.jsonl"))
    result = (keepgain.resume if begun else keepgain.run)(task.repo, proposer=propose)
    if result.outcome.verdict != "confirmed":
        return 0.0, 0.0
    return merit(task.git("show", f"{result.best}:merit.txt")), -math.log1p(-result.outcome.gain)


def with_hca(task):
    """No gains if it finds the baseline too noisy, and refuses to start."""
    peers.importable()
    from hca import cli

    def hca(*arguments):
        with contextlib.chdir(task.repo), contextlib.redirect_stdout(io.StringIO()) as said:
            status = cli.main(list(arguments))
        if "too noisy" in said.getvalue() and status:
            return False
        assert status in (0, 1), said.getvalue()
        return True

    os.environ["HCA_HOME"] = str(task.home / "hca")
    task.prepare({"hca.toml": HCA.format(command=json.dumps(task.command)), "BRIEF.md": "Make it faster.\n"})
    state, done = task.repo / ".hca" / "state.json", task.home / "tries"
    if not state.exists() and not hca("init"):
        return None, None
    n = int(done.read_text()) if done.exists() else 0
    while task.goes_on(n, 42 + 14):
        (task.repo / "merit.txt").write_text(task.edited(task.git("show", "HEAD:merit.txt"), n))
        hca("try", "--again", "-m", f"edit {n}")
        done.write_text(str(n := n + 1))
    if (found := json.loads(state.read_text()))["last_keep"] != found["init_sha"]:
        hca("confirm")
    claim = json.loads(state.read_text()).get("last_confirmed_result")
    return (merit(task.git("show", "HEAD:merit.txt")), claim["estimate_log"]) if claim else (0.0, 0.0)


def with_gepa(task, samples):
    """`samples` measurements make a minibatch, and as many the validation set."""
    peers.importable()
    import gepa

    turn = [0]

    class Adapter:
        def evaluate(self, batch, candidate, capture_traces=False):
            (task.repo / "merit.txt").write_text(candidate["merit"])
            printed = [subprocess.check_output(task.command, cwd=task.repo, text=True) for _ in batch]
            scores = [-math.log(float(line.partition("=")[2])) for line in printed]
            return gepa.EvaluationBatch(printed, scores, printed if capture_traces else None)

        def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
            return {"merit": [{"Feedback": line} for line in eval_batch.outputs]}

        def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
            return {"merit": task.edited(candidate["merit"], turn[0])}

    def stop(state):
        turn[0] = state.i + 1
        return not task.goes_on(turn[0], samples)

    task.prepare({})
    result = gepa.optimize(
        {"merit": "0\n"},
        list(range(samples)),
        adapter=Adapter(),
        reflection_minibatch_size=samples,
        skip_perfect_score=False,
        stop_callbacks=stop,
        run_dir=str(task.home / "gepa"),
        logger=peers.Quiet(),
    )
    scores = result.val_aggregate_scores
    return merit(result.best_candidate["merit"]), scores[result.best_idx] - scores[0]


TOOLS = {
    'keepgain, rule = "sequential"': lambda task: with_keepgain(task, "sequential"),
    'keepgain, rule = "thrifty"': lambda task: with_keepgain(task, "thrifty"),
    "hillclimbanything": with_hca,
    "gepa, 3 samples": lambda task: with_gepa(task, 3),
    "gepa, 1 sample": lambda task: with_gepa(task, 1),
}
TRIALS = {
    "placebo": lambda seed: ([0.0] * 20, None),
    "measurements": lambda seed: (proposals(seed, 300), 300),
    "proposals": lambda seed: (proposals(seed, 20), None),
    "kill": lambda seed: ([0.4, 0.4, 0.4], None, 0.01),
}


def create(home, trial, seed):
    return Task.create(home, seed, *TRIALS[trial](seed))


if __name__ == "__main__":
    TOOLS[sys.argv[1]](Task(sys.argv[2]))
