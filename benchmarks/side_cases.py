"""keepgain and gepa on one prompt: 300 labelled cases, and a scripted model on the loopback interface.

The baseline is right on 70% of cases, and 3% of answers flip. An edit adds a line that fixes some cases and breaks
others, the same ones for either tool. The server counts the calls.
"""

import csv
import json
import random
import re
import sys
import urllib.request
from pathlib import Path

import peers

import keepgain

CASES, POPULATION = 300, 3000
BASELINE, FLIP = 0.7, 0.03
MIX = [(3, 3)] * 25 + [(2, 12)] * 15 + [(7, 2)] * 6 + [(16, 1)] * 4
"""The points that an edit fixes and breaks, at the baseline."""
PROMPT = "Say whether the ticket is odd or even.\n"
LABELS = ("even", "odd")
STUDY = """editable = ["prompt.txt"]
[measure]
cases = "cases.csv"
input = "text"
expected = "label"
model = "target"
[budget]
experiments = {experiments}
calls = {calls}
uncertain = 16
[sandbox]
mode = "off"
[models.target]
api = "chat"
name = "scripted"
base_url = "{url}"
concurrency = {concurrency}
"""


class Task:
    def __init__(self, home):
        self.home = Path(home)
        vars(self).update(json.loads((self.home / "plan.json").read_text()))
        self.flips = random.Random(self.seed)

    def edited(self, prompt, n):
        return f"{prompt}Apply rule {n}.\n"

    def passes(self, prompt, case):
        right = random.Random(f"{self.seed} {case}").random() < BASELINE
        for n in map(int, re.findall(r"rule (\d+)", prompt)):
            fixes, breaks = self.edits[n]
            chance = breaks / BASELINE if right else fixes / (1 - BASELINE)
            right ^= random.Random(f"{self.seed} {case} {n}").random() < chance / 100
        return right

    def answer(self, call):
        """The server's script."""
        case = int(re.search(r"\d+", call.user)[0])
        right = self.passes(call.system, case) ^ (self.flips.random() < FLIP)
        return {"label": LABELS[(case + (not right)) % 2]}

    def true_gain(self, prompt):
        """On cases that neither tool has."""
        unseen = range(CASES, CASES + POPULATION)
        return (
            sum(self.passes(prompt, case) - self.passes(PROMPT, case) for case in unseen) / POPULATION * (1 - 2 * FLIP)
        )


def with_keepgain(task):
    """Each tool returns the true gain of its best prompt, the gain that it claims, and the answers that it has used."""
    from keepgain.store.layout import StateFolder

    prompts = {}

    def propose(turn):
        path = turn.workdir / "prompt.txt"
        path.write_text(prompts.setdefault(turn.n, task.edited(path.read_text(), turn.n - 1)))
        return f"edit {turn.n}"

    study = task.home / "study"
    if begun := any(study.glob(".keepgain/*/ledgers/*.jsonl")):
        result = keepgain.resume(study, proposer=propose)
    else:
        study.mkdir(exist_ok=True)
        with (study / "cases.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *((f"ticket {n}", LABELS[n % 2]) for n in range(CASES))])
        (study / "prompt.txt").write_text(PROMPT)
        settings = {"experiments": len(task.edits), "calls": task.calls, "url": task.url, "concurrency": 4}
        (study / "keepgain.toml").write_text(STUDY.format(**settings))
        result = keepgain.run(study, proposer=propose)
    state = StateFolder(study / ".keepgain" / "default").open().state
    taken = [*state.of_best.values(), *state.confirmation, *(each.samples for each in state.experiments)]
    best = prompts[state.kept[-1].n] if state.kept and not begun else PROMPT
    return (
        task.true_gain(best),
        result.outcome.gain if result.outcome.verdict == "confirmed" else 0.0,
        sum(map(len, taken)),
    )


def with_gepa(task):
    """Its defaults, with half of the cases to reflect on and half to validate."""
    peers.importable()
    import gepa

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    turn = [0]

    def ask(messages):
        body = json.dumps({"model": "scripted", "messages": messages}).encode()
        request = urllib.request.Request(f"{task.url}/chat/completions", body, {"Content-Type": "application/json"})
        with opener.open(request) as response:
            return json.load(response)["choices"][0]["message"]["content"]

    def propose(candidate, reflective_dataset, components_to_update):
        # gepa skips a turn whose minibatch is perfect, and that must not cost it an edit.
        done = task.home / "gepa" / "proposals"
        turn[0] = int(done.read_text()) + 1 if done.exists() else 1
        done.write_text(str(turn[0]))
        return {"prompt": task.edited(candidate["prompt"], (turn[0] - 1) % len(task.edits))}

    cases = [{"input": f"ticket {n}", "answer": f'"{LABELS[n % 2]}"', "additional_context": {}} for n in range(CASES)]
    validation = cases[CASES // 2 :]
    result = gepa.optimize(
        {"prompt": PROMPT},
        cases[: CASES // 2],
        validation,
        task_lm=ask,
        custom_candidate_proposer=propose,
        # It finishes the turn that passes its limit, so the limit is lowered by half a validation.
        max_metric_calls=task.calls - len(validation) // 2,
        stop_callbacks=lambda state: turn[0] >= len(task.edits),
        run_dir=str(task.home / "gepa"),
        logger=peers.Quiet(),
        seed=task.seed,
    )
    scores = result.val_aggregate_scores
    return (
        task.true_gain(result.best_candidate["prompt"]),
        scores[result.best_idx] - scores[0],
        result.total_metric_calls,
    )


TOOLS = {"keepgain": with_keepgain, "gepa": with_gepa}
TRIALS = {
    "placebo": lambda rng: ([(0, 0)] * 20, 2000),
    "calls": lambda rng: (rng.choices(MIX, k=50), 2000),
    "kill": lambda rng: ([(16, 1)] * 4, 2000),
}


def create(home, trial, seed, url):
    edits, calls = TRIALS[trial](random.Random(seed))
    home.mkdir()
    (home / "plan.json").write_text(json.dumps({"seed": seed, "edits": edits, "calls": calls, "url": url}))
    return Task(home)


if __name__ == "__main__":
    print(TOOLS[sys.argv[1]](Task(sys.argv[2]))[2])
