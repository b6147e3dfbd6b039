"""Whether a published training run would have been ended early, and how soon a diverging one is.

The published runs are those of modded-nanogpt in ../shared. With --torch, a small transformer is also trained on
Python's own source at several learning rates, and its output is watched as a candidate's would be.
"""

import argparse
import json
import math
import random
from pathlib import Path

from keepgain.measures.command.training import Training
from keepgain.store.terms import CommandTerms
from keepgain.study.command import CommandTable

CURVES = Path(__file__).resolve().parents[2] / "shared/data/nanogpt-curves/curves.jsonl"
TABLE = CommandTable(command="train", metric="val_loss", direction="lower", pick="last")
STEPS = 200


def watching(baseline):
    progress = Training(TABLE, CommandTerms()).progress("".join(baseline))
    return Training(TABLE, CommandTerms(samples=[{"progress": progress}]))


def ended(training, lines):
    """The index of the line at which the run is ended, and why."""
    watch = training.watch()
    return next(
        ((n, watch.reason.partition(":")[0]) for n, line in enumerate(lines) if watch(b"o", line.encode())), None
    )


def published(path):
    runs = [json.loads(line) for line in path.read_text().splitlines()]
    logs = [
        [
            f"step:{n}/{run['total_steps']} val_loss:{loss}\n"
            for n, loss in zip(run["step"], run["val_loss"], strict=True)
        ]
        for run in runs
    ]
    baselines, draw = list(map(watching, logs)), random.Random(0)
    for finished in (True, False):
        chosen = [n for n, run in enumerate(runs) if (run["step"][-1] >= run["total_steps"]) == finished]
        stopped = [n for n in chosen if any(ended(one, logs[n]) for one in [baselines[n], *draw.sample(baselines, 10)])]
        kind = "finished" if finished else "unfinished"
        print(
            f"Ended early, with itself or any of 10 others as the baseline: {len(stopped)} of {len(chosen)} {kind} runs"
        )


def train(optimiser, rate):
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_num_threads(1)
    text = torch.tensor(list(Path(argparse.__file__).read_bytes())) % 128
    embed, head = nn.Embedding(128, 32), nn.Linear(32, 128)
    layer = nn.TransformerEncoderLayer(32, 2, 64, dropout=0.0, batch_first=True, norm_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(32)
    step = getattr(torch.optim, optimiser)(nn.ModuleList([embed, layer, head]).parameters(), lr=rate)

    def loss_at(starts):
        batch = text[starts[:, None] + torch.arange(33)]
        logits = head(layer(embed(batch[:, :-1]), mask))
        return nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())

    lines = []
    for n in range(STEPS + 1):
        loss = loss_at(torch.randint(len(text) - 5000, (16,)))
        line = f"step {n}: loss {loss.item():.4f}"
        if n % 20 == 0:
            line += f" val_loss {loss_at(torch.arange(len(text) - 4000, len(text) - 40, 100)).item():.4f}"
        lines.append(line + "\n")
        step.zero_grad()
        loss.backward()
        step.step()
    return lines


def trained():
    print(f"\n| optimiser | learning rate | final val_loss | ended at step, of {STEPS} |\n|---|---|---|---|")
    for optimiser, rates in (("AdamW", (0.01, 0.001, 0.1, 0.3, 1, 3, 30)), ("SGD", (0.3, 1, 3, 10, 100))):
        logs = [train(optimiser, rate) for rate in rates]
        for rate, lines in zip(rates, logs, strict=True):
            final, end = float(lines[-1].split()[-1]), ended(watching(logs[0]), lines)
            when = f"{end[0]}: {end[1]}" if end else "not ended"
            print(f"| {optimiser} | {rate} | {final:.3g} | {when} |".replace(str(math.nan), "NaN"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=Path, default=CURVES)
    parser.add_argument("--torch", action="store_true")
    options = parser.parse_args()
    if options.curves.exists():
        published(options.curves)
    if options.torch:
        trained()
