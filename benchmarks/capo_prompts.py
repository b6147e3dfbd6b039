"""How much of the gain among real prompts a search finds, with keepgain's rules and with gepa.

    python benchmarks/capo_prompts.py [--shuffles 100] [--methods ...] [--seeds 42 43 44]
    python benchmarks/capo_prompts.py command      # real runs on two pools, beside their simulation

The data are the per-case results of CAPO's runs (Zehle, Schlager, Heiß and Feurer, 2025; Apache-2.0), from
github.com/finitearth/capo. A pool is the prompts of one main run that have all 300 cases and a test score, if there are
20 or more. It is shuffled: the first prompt is the baseline, and the others are proposed in turn. The gain is the test
score of the chosen prompt, on 500 other cases, less the pool's mean, which is what a shuffled baseline scores.
"""

import argparse
import csv
import gzip
import json
import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, variance

import peers
from simulated_search import HELD_OUT, SEARCHED, Search, planned

from keepgain.measures.cases.layout import Layout
from keepgain.store.layout import StateFolder

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data" / "capo-prompts"
STUDY = """editable = ["prompt.txt"]
[measure]
cases = "cases.csv"
id = "id"
split = "split"
input = "text"
expected = "label"
model = "target"
[proposer]
kind = "command"
command = "echo prompt $KEEPGAIN_EXPERIMENT | tee prompt.txt"
[budget]
calls = {calls}
experiments = {experiments}
[sandbox]
mode = "off"
"""


def read_pools(folder):
    """By task, model and seed: each prompt's results and test score."""
    if not (path := folder / "outcomes.csv.gz").is_file():
        sys.exit(f"{path} is missing. Name the folder that holds it with --data.")
    pools = {}
    with gzip.open(path, "rt", newline="") as file:
        for row in csv.DictReader(file):
            if row["run"] == "CAPO" and row["test"] and "." not in row["correct"]:
                pools.setdefault((row["task"], row["model"], row["seed"]), []).append(
                    (row["correct"], float(row["test"]))
                )
    return {name: pool for name, pool in sorted(pools.items()) if len(pool) >= 20}


class Replay:
    """A shuffled pool as a world. A version is a prompt's place in it."""

    proposal_calls = 0

    def __init__(self, pool, rng):
        self.prompts, self.proposed = rng.sample(pool, len(pool)), 0
        self.columns = {str(n): column for n, column in enumerate(rng.sample(range(SEARCHED), SEARCHED))}

    def propose(self, best):
        self.proposed += 1
        return str(self.proposed) if self.proposed < len(self.prompts) else None

    def carry(self, version, best):
        """Whole prompts do not add up."""

    def answer(self, version, case):
        return float(self.prompts[int(version)][0][self.columns[case]] == "1")

    def gain(self, version):
        return 100 * (self.prompts[int(version)][1] - fmean(test for _, test in self.prompts))


def with_keepgain(batch):
    def choose(world, calls, seed):
        experiments = len(world.prompts) - 1
        search = Search(world, planned(calls, experiments, batch), seed, calls, experiments)
        return search.run(), search.calls

    return choose


def with_gepa(world, calls, seed):
    """Its defaults, with half of the cases to reflect on and half to validate."""
    peers.importable()
    import gepa

    class Adapter:
        def evaluate(self, batch, candidate, capture_traces=False):
            found = [world.answer(candidate["prompt"], case) for case in batch]
            return gepa.EvaluationBatch(found, found, found if capture_traces else None)

        def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
            return {"prompt": [{}]}

        def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
            return {"prompt": world.propose(candidate["prompt"])}

    cases = list(world.columns)
    result = gepa.optimize(
        {"prompt": "0"},
        cases[: SEARCHED // 2],
        cases[SEARCHED // 2 :],
        adapter=Adapter(),
        # It finishes the turn that passes its limit, so the limit is lowered by half a validation.
        max_metric_calls=calls - SEARCHED // 4,
        stop_callbacks=lambda state: world.proposed >= len(world.prompts) - 1,
        logger=peers.Quiet(),
        seed=seed,
    )
    return result.best_candidate["prompt"], result.total_metric_calls


def with_every_answer(world, calls, seed):
    totals = [correct.count("1") for correct, _ in world.prompts]
    return totals.index(max(totals)), SEARCHED * len(totals)


METHODS = {
    "batches": with_keepgain(None),
    "one-at-a-time": with_keepgain(1),
    "race": with_keepgain(0),
    "gepa": with_gepa,
    "every-answer": with_every_answer,
}


def row(method, pools, calls, shuffles):
    """The mean gain by seed and over all pools, with the standard error that is due to the shuffles."""
    gains, spent = {}, []
    for name, pool in pools.items():
        for shuffle in range(shuffles):
            rng = random.Random(f"{name} {shuffle}")
            world = Replay(pool, rng)
            chosen, made = METHODS[method](world, calls, rng.getrandbits(30))
            gains.setdefault(name, []).append(world.gain(chosen))
            spent.append(made)
    seeds = sorted({name[2] for name in pools})
    by_seed = [fmean(fmean(each) for name, each in gains.items() if name[2] == seed) for seed in seeds]
    error = math.sqrt(sum(map(variance, gains.values())) / shuffles) / len(gains)
    figures = [f"{fmean(map(fmean, gains.values())):.2f} ± {error:.2f}", *(f"{gain:.2f}" for gain in by_seed)]
    print(f"| {calls:,} | {method} | {' | '.join(figures)} | {fmean(spent):,.0f} |", flush=True)


def through_the_command(name, pool, calls, folder):
    """Run a pool for real, against a loopback model. Then simulate it with that run's splits and seed."""
    sys.path.insert(0, str(ROOT / "tests"))
    from support.server import Server

    world = Replay(pool, random.Random(str(name)))

    def reply(call):
        case = int(call.user.split()[1]) % SEARCHED  # held-out cases repeat the others: only the search matters here
        return {"label": ("odd", "even")[(case + int(world.answer(call.system.split()[1], str(case)))) % 2]}

    folder.mkdir()
    (folder / "prompt.txt").write_text("prompt 0\n")
    splits = ["train"] * SEARCHED + ["heldout"] * HELD_OUT
    lines = [f"{n},case {n},{('even', 'odd')[n % 2]},{split}\n" for n, split in enumerate(splits)]
    (folder / "cases.csv").write_text("".join(["id,text,label,split\n", *lines]))
    with Server(reply) as server:
        study = STUDY.format(calls=calls + 2 * HELD_OUT, experiments=len(pool) - 1)
        (folder / "keepgain.toml").write_text(study + server.table(more="concurrency = 16"))
        for command in (["run", "--yes"], ["verify"]):
            done = subprocess.run(
                [sys.executable, "-m", "keepgain", *command], cwd=folder, capture_output=True, text=True
            )
            if done.returncode not in (0, 2) or (done.returncode and command == ["verify"]):
                sys.exit(done.stdout + done.stderr)
    real = StateFolder(folder / ".keepgain" / "default").open().state
    layout, plan = Layout.of(real), planned(calls, len(pool) - 1, None)
    search = Search(world, (real.setup, layout), real.seed, calls, len(pool) - 1)
    search.run()
    for source, state, (setup, cases) in (("command", real, (real.setup, layout)), ("simulation", search.state, plan)):
        sizes = f"{len(cases.ids('development'))} / {len(cases.deciding)}, batches of {setup['batch']}"
        answers = sum(each.measurements or len(each.samples) for each in state.experiments)
        kept = json.dumps([each.n for each in state.kept])
        print(f"| {' '.join(name)} | {calls:,} | {source} | {sizes} | {len(state.experiments)} | {answers} | {kept} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["command"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--calls", nargs="+", type=int, default=[1400, 4000])
    parser.add_argument("--seeds", nargs="+", default=["42", "43", "44"])
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    pools = {name: pool for name, pool in read_pools(options.data).items() if name[2] in options.seeds}
    if options.part == "command":
        print(f"| pool | calls | by | splits | experiments | their answers | kept |\n{'|---' * 7}|")
        with tempfile.TemporaryDirectory() as scratch:
            for name, calls in zip([name for name in pools if name[0] == "subj"][::-1], options.calls, strict=False):
                through_the_command(name, pools[name], calls, Path(scratch) / str(calls))
        return
    print(f"Points gained on {len(pools)} pools, each shuffled {options.shuffles} times")
    seeds = " | ".join(f"seed {seed}" for seed in sorted(options.seeds))
    print(f"| search calls | method | all | {seeds} | calls made |\n{'|---' * (4 + len(options.seeds))}|")
    for calls in options.calls:
        for method in options.methods:
            row(method, pools, calls, options.shuffles)


if __name__ == "__main__":
    main()
