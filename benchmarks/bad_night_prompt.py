"""Whether a prompt study, as `init` writes it, lasts a bad night unattended and within its cap.

The real command runs against a loopback provider. It answers 2% of calls with a 500 or 503, cuts 0.2% off in
mid-body, and is down once for a minute; the seed picks how and when. It bills every request that reaches it, errors
included, which no vendor does.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from genai_prices import Usage, calc_price

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.server import Drop, Fail, Raw, Say, Server

CASES = 165
TOPICS = 12
LABELS = ("billing", "bug", "account")
OUTPUT_TOKENS = 200
OUTAGE_SECONDS = 60
OUTAGES = {
    "503": Fail(503, "server_is_overloaded"),
    "refused": Drop(),  # for the connections that were open
    "HTML 502": Raw(502, "<html><h1>Bad Gateway</h1></html>"),
    "cut": Drop(),
}


class BadProvider:
    """Its model guesses, but on the topics for which the prompt has a rule. As a proposer, it adds the next rule."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.outage = list(OUTAGES)[seed % len(OUTAGES)]
        self.outage_at = self.random.randrange(20, 1700)
        self.down = False
        self.topics = itertools.cycle(range(TOPICS))
        self.server = Server(self.reply, latency=0.02)

    def reply(self, call):
        if call.n == self.outage_at:
            self.down = True
            threading.Thread(target=self.stay_down, daemon=True).start()
        call.usage = (len(call.text) // 4 + 1, OUTPUT_TOKENS)
        if self.down:
            return OUTAGES[self.outage]
        luck = self.random.random()
        if luck < 0.02:
            return Fail(self.random.choice((500, 503)), "server_error")
        return Say(self.label(call) if call.labels else self.edit(call), usage=call.usage, torn=luck > 0.998)

    def stay_down(self) -> None:
        with self.server.refusing() if self.outage == "refused" else nullcontext():
            time.sleep(OUTAGE_SECONDS)
            self.down = False

    def label(self, call) -> dict:
        number = int(call.user.split()[1])
        knows = f"Rule {number // 3 % TOPICS}." in call.system or random.Random(number).random() < 0.3
        return {"label": LABELS[(number + (not knows)) % 3]}

    def edit(self, call) -> dict:
        topic = next(self.topics)
        blank = {name: [] if kind["type"] == "array" else "" for name, kind in call.schema["properties"].items()}
        return blank | {"old": "Classify.", "new": f"Classify. Rule {topic}.", "hypothesis": f"cover topic {topic}"}

    def bill(self) -> float:
        read, written = map(sum, zip(*(call.usage for call in self.server.calls), strict=True))
        model, count = self.server.calls[0].body["model"], len(self.server.calls)
        # Priced as that many calls of the mean size, since a long prompt has a dearer rate.
        mean = Usage(input_tokens=-(-read // count), output_tokens=written // count)
        return count * float(calc_price(mean, model).total_price)


@dataclass(frozen=True)
class Night:
    seed: int
    outage: str
    ending: str
    finished: bool
    requests: int
    uncertain: int
    bill: float
    counted: float
    cap: float


def run_night(program: str, usd: float | None, seed: int) -> Night:
    provider = BadProvider(seed)
    with tempfile.TemporaryDirectory() as name, provider.server as server:
        root = Path(name, "study")
        root.mkdir()
        env = {"PATH": os.environ["PATH"], "HOME": name, "TMPDIR": name, "OPENAI_API_KEY": "sk-made-up-0123456789"}
        keepgain = partial(subprocess.run, cwd=root, env=env | server.env, input="", capture_output=True, text=True)
        rows = "".join(f"Ticket {n} about order {n * 7919},{LABELS[n % 3]}\n" for n in range(CASES))
        (root / "cases.csv").write_text(f"text,category\n{rows}")
        (root / "prompt.txt").write_text("Classify.\n")
        keepgain([program, "init", "--prompt", "prompt.txt", "--cases", "cases.csv", "--yes"], check=True)
        study = root / "keepgain.toml"
        cap = tomllib.loads(study.read_text())["budget"]["usd"]
        if usd is not None:
            study.write_text(study.read_text().replace(f"\nusd = {cap}", f"\nusd = {usd}"))
            cap = tomllib.loads(study.read_text())["budget"]["usd"]
        done = keepgain([program, "run", "--yes"])
        status = json.loads(keepgain([program, "status", "--json"], check=True).stdout)
    finished = done.returncode == 0 and status["state"] == "finished"
    night = Night(
        seed=seed,
        outage=f"{provider.outage} at {provider.outage_at}" if len(server.calls) >= provider.outage_at else "not met",
        ending=f"{status['outcome']['verdict']} ({status['stop']})" if finished else f"exit {done.returncode}",
        finished=finished,
        requests=len(server.calls),
        uncertain=status["spend"]["uncertain"],
        bill=provider.bill(),
        counted=status["spend"]["usd_at_most"],
        cap=cap,
    )
    if not finished:
        print(f"Seed {seed}: {done.stderr.strip().splitlines()[-1]}", file=sys.stderr)
    return night


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keepgain", default=str(Path(sys.executable).with_name("keepgain")), help="the program")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--at-once", type=int, default=10, help="nights that run side by side")
    parser.add_argument("--usd", type=float, help="a cap in place of the one that `init` writes")
    options = parser.parse_args()
    print("| seed | outage, at call | ending | requests | uncertain | server's bill | counted | cap |")
    print("|---" * 8 + "|")
    nights = []
    with ProcessPoolExecutor(options.at_once) as pool:
        for night in pool.map(partial(run_night, options.keepgain, options.usd), range(options.seeds)):
            nights.append(night)
            dollars = " | ".join(f"${amount:.2f}" for amount in (night.bill, night.counted, night.cap))
            counts = f"{night.requests:,} | {night.uncertain}"
            print(f"| {night.seed} | {night.outage} | {night.ending} | {counts} | {dollars} |", flush=True)
    finished, over = sum(night.finished for night in nights), sum(night.bill > night.cap for night in nights)
    print(f"\n{finished} of {len(nights)} finished unattended, and {over} passed their cap.")


if __name__ == "__main__":
    main()
