"""What the embedded model's prompt cache and batches save, on BANKING77 training rows (see banking77.py).

    python benchmarks/local_model.py [--rows 120]

Times are CPU seconds on one thread. It takes about a CPU-minute.
"""

import argparse
import time
from pathlib import Path
from statistics import fmean

import torch
from banking77 import DATA, LABELS, PROMPT, Model, training_rows

from keepgain.cases.case import Case
from keepgain.proposers.examples.block import HEADING, written


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=120)
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows = training_rows(options.data, 0)
    shown = [[row for row in rows[-80:] if row[1] == label][n] for n in range(2) for label in LABELS]
    prompt = f"{PROMPT}\n{HEADING}" + "".join(written(Case("", text), label, label=True) for text, label in shown)
    scored = rows[: options.rows]
    model = Model()
    _, load = timed(model.labels, "Sort.", rows[-1:])
    _, first = timed(model.labels, prompt, rows[-1:])
    alone = fmean(timed(model.labels, prompt, [row])[1] for row in scored[:16])
    model.known.clear()
    answers, together = timed(model.labels, prompt, scored)
    accuracy = fmean(answer == label for answer, (_, label) in zip(answers, scored, strict=True))
    print("| load, s | new prompt, s | one call alone, s | in a batch, s | accuracy |")
    print("|---" * 5 + "|")
    print(f"| {load:.0f} | {first:.1f} | {alone:.2f} | {together / len(scored):.2f} | {accuracy:.1%} |")


if __name__ == "__main__":
    main()
