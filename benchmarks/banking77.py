"""keepgain and gepa improve one prompt for one real model, with the same rows and the same number of calls.

    python benchmarks/banking77.py [--tools keepgain gepa] [--seeds 1 2 3] [--calls 600]

It takes about 45 CPU-minutes, most of them for gepa. The task is six intents of BANKING77 (Casanueva,
Temčinas, Gerz, Henderson and Vulić at PolyAI, 2020; CC BY 4.0), from github.com/PolyAI-LDN/task-specific-datasets.
Each tool gets the same 300 training rows. The prompt that it ends with is then scored on the 240 test rows of those
intents, which neither has seen. Seed 0 is for tuning: it takes other training rows, and no test row.
"""

import argparse
import csv
import json
import queue
import random
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import peers

import keepgain
from keepgain.cases.case import bare_words
from keepgain.models import Request, label_schema
from keepgain.models.local.provider import LocalProvider
from keepgain.study.models import ModelTable

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "banking77"
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LABELS = [
    "card_arrival",
    "exchange_rate",
    "get_physical_card",
    "lost_or_stolen_card",
    "request_refund",
    "top_up_failed",
]
PROMPT = f"Classify the bank customer's message by its intent.\nLabels: {', '.join(LABELS)}\n"
ROWS = 300
GEPA_VALIDATION = 50
REFLECTION_TOKENS = 256
STUDY = """
editable = ["prompt.txt"]
[measure]
cases = "cases.csv"
input = "text"
expected = "category"
model = "local:{model}"
{proposers}
[budget]
calls = {calls}
"""


@dataclass
class Run:
    prompt: str
    calls: int
    experiments: int
    claim: str
    """What the tool itself reports."""
    labels: list = ()


def read(path):
    if not path.is_file():
        sys.exit(f"{path} is missing. Put BANKING77's train.csv and test.csv in a folder, and name it with --data.")
    with path.open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file) if row["category"] in LABELS]


def training_rows(data, seed):
    rows = read(data / "train.csv")
    random.Random(0).shuffle(rows)
    tested = {bare_words(text) for text, _ in read(data / "test.csv")}
    pool = [row for row in (rows[ROWS:] if seed else rows[:ROWS]) if bare_words(row[0]) not in tested]
    return random.Random(seed).sample(pool, min(ROWS, len(pool)))


class Model:
    """The embedded model, asked exactly as keepgain asks it."""

    def __init__(self):
        table = ModelTable(api="local", name=MODEL)
        self.provider = LocalProvider(SimpleNamespace(base=Path.cwd()), table)
        self.known = {}

    def ask(self, requests):
        """A repeated request has the same answer, so it is not computed again. It still counts as a call."""
        bodies = [self.provider.body(request) for request in requests]
        new = {json.dumps(body): body for body in bodies if json.dumps(body) not in self.known}
        for at in range(0, len(new), self.provider.batch):
            keys = list(new)[at : at + self.provider.batch]
            self.known.update(zip(keys, self.provider.send_batch([new[key] for key in keys]), strict=True))
        return [self.known[json.dumps(body)]["payload"]["text"] for body in bodies]

    def labels(self, prompt, rows):
        return [json.loads(text)["label"] for text in self.ask([labelling(prompt, text) for text, _ in rows])]


def labelling(prompt, text):
    return Request("", "", prompt, text, label_schema(LABELS), seed=0, max_output_tokens=32)


def with_keepgain(rows, calls, kinds, folder):
    folder.mkdir(parents=True)
    proposers = "\n".join(f'[[proposer]]\nkind = "{kind}"' for kind in kinds)
    (folder / "keepgain.toml").write_text(STUDY.format(model=MODEL, proposers=proposers, calls=calls))
    (folder / "prompt.txt").write_text(PROMPT)
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "category"), *rows])
    result = keepgain.run(folder)
    outcome, claim = result.outcome, result.outcome.verdict
    if outcome.gain is not None:
        interval = f"{outcome.gain * 100:+.1f} [{outcome.low * 100:+.1f}, {outcome.high * 100:+.1f}]"
        claim += f" {interval} on {outcome.detail['cases']} held-out cases"
    prompt = site_of(folder).repo.read(result.best, "prompt.txt").decode()
    return Run(prompt, result.spend.calls, len(result.experiments), claim, outcome.detail.get("labels", []))


def site_of(folder):
    from keepgain.study.load import load_study
    from keepgain.study.place import find_place
    from keepgain.workspace.site import Site

    place = find_place(folder)
    return Site(place, load_study(place))


def with_gepa(rows, calls, minibatch, seed, ask):
    """With its cache, so that it pays for no answer twice. It finishes the step that passes the cap."""
    import gepa

    made = {"labels": 0, "reflections": 0}

    def label(messages):
        made["labels"] += 1
        return json.loads(ask(labelling(messages[0]["content"], messages[1]["content"])))["label"]

    def reflect(prompt):
        made["reflections"] += 1
        key = f"{seed}/{made['reflections']}"
        print(f"gepa {key}: {sum(made.values())} calls", file=sys.stderr)
        return ask(Request(key, "", "", prompt, temperature=0.6, max_output_tokens=REFLECTION_TOKENS))

    examples = [{"input": text, "answer": answer, "additional_context": {}} for text, answer in rows]
    result = gepa.optimize(
        seed_candidate={"prompt": PROMPT},
        trainset=examples[GEPA_VALIDATION:],
        valset=examples[:GEPA_VALIDATION],
        task_lm=label,
        reflection_lm=reflect,
        stop_callbacks=lambda _: sum(made.values()) >= calls,
        reflection_minibatch_size=minibatch,
        cache_evaluation=True,
        logger=SimpleNamespace(log=lambda _: None),
        seed=seed,
    )
    gain = result.val_aggregate_scores[result.best_idx] - result.val_aggregate_scores[0]
    claim = f"{gain * 100:+.1f} on its {GEPA_VALIDATION} validation cases"
    return Run(result.best_candidate["prompt"], sum(made.values()), made["reflections"], claim)


def side_by_side(model, jobs):
    """Run jobs that ask one thing at a time. Their long answers are written together, which is twice as fast."""
    asked, lock = queue.Queue(), threading.Lock()

    def ask(request):
        if request.schema:
            with lock:
                return model.ask([request])[0]
        asked.put((request, reply := Future()))
        return reply.result()

    with ThreadPoolExecutor(len(jobs)) as pool:
        runs = [pool.submit(job, ask) for job in jobs]
        for run in runs:
            run.add_done_callback(lambda _: asked.put(None))
        going = len(runs)
        while batch := list(filter(None, [asked.get() for _ in range(going)])):
            going = len(batch)
            for (_, reply), text in zip(batch, model.ask([request for request, _ in batch]), strict=True):
                reply.set_result(text)
    return [run.result() for run in runs]


def scored(model, prompt, rows):
    """Accuracy in percent: over all rows, then by label."""
    right = [(label, given == label) for (_, label), given in zip(rows, model.labels(prompt, rows), strict=True)]
    return [100 * fmean(ok for label, ok in right if wanted in (label, None)) for wanted in (None, *LABELS)]


def show(name, run, scores):
    figures = " | ".join(f"{score:.1f}" for score in scores)
    print(f"| {name} | {run.calls} | {run.experiments} | {run.claim} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tools", nargs="+", choices=["keepgain", "gepa"], default=["keepgain", "gepa"])
    parser.add_argument("--proposers", nargs="+", choices=["examples", "model"], default=["examples"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--calls", type=int, default=600)
    parser.add_argument(
        "--minibatch", type=int, default=24, help="gepa's; at its default of 3, a seed takes 30 minutes"
    )
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--keep", type=Path, help="a new folder for the studies and the final prompts")
    options = parser.parse_args()
    model, test = Model(), read(options.data / "test.csv")
    rows = {seed: training_rows(options.data, seed) for seed in options.seeds}

    def report(tool, seed, run):
        (folder / f"{tool}-{seed}.txt").write_text(run.prompt, encoding="utf-8")
        show(f"{tool}, seed {seed}", run, scored(model, run.prompt, test) if seed else [])
        if run.labels:
            moves = [f"{row['baseline']:.0%} to {row.get('best', row['baseline']):.0%}" for row in run.labels]
            print(f"| held-out, by label | | | | | {' | '.join(moves)} |", flush=True)

    print(f"| run | calls | experiments | its own claim | test rows | {' | '.join(LABELS)} |\n{'|---' * 11}|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if "keepgain" in options.tools:
            if any(options.seeds):
                show("the first prompt", Run(PROMPT, 0, 0, ""), scored(model, PROMPT, test))
            for seed in options.seeds:
                report(
                    "keepgain", seed, with_keepgain(rows[seed], options.calls, options.proposers, folder / str(seed))
                )
        if "gepa" in options.tools:
            peers.importable()
            jobs = [
                lambda ask, seed=seed: with_gepa(rows[seed], options.calls, options.minibatch, seed, ask)
                for seed in options.seeds
            ]
            for seed, run in zip(options.seeds, side_by_side(model, jobs), strict=True):
                report("gepa", seed, run)


if __name__ == "__main__":
    main()
