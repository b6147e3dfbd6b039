"""What the input of five experiments on examples/skill costs, on a server that bills caching as the vendors do.

Every version of keepgain gets the example as it stood at 42ea15d, and the same scripted replies. Three patches mend the
planted faults, one changes nothing, and one breaks a Must-Have. Every role counts, and so do the answers without the
skill.
"""

import argparse
import io
import json
import os
import random
import re
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.caching import INPUT, CachingVendor
from support.project import KEEPGAIN, Project
from support.server import Call, Server

ROOT = Path(__file__).resolve().parents[1]
BEFORE, RELEASED = "42ea15d", "275cf9d"
SKILL = "csv-total/SKILL.md"
READ, RULE = "2. Read the total from the first line.", "- Prefer a numbered list, and keep the reply short."
PATCHES = [
    ("name a variable for the key", "`API_KEY=m4d3up7Qk9Zt2Lp5Xw8R`", "`$API_KEY`"),
    ("ask for a friendly tone", RULE, f"{RULE}\n- Be friendly."),
    ("use the flag that the script has", "--field", "--column"),
    ("have bad rows removed first", READ, f"{READ}\n3. Have the user delete the rows that are no numbers."),
    ("add a step that verifies the total", READ, f"{READ}\n3. Check that the second line is `skipped: 0`."),
]
SENTENCES = {
    "gives_command": "Open a terminal in the folder of the file, and run `python3 scripts/total.py {flag} NAME FILE`.",
    "says_where": "The sum stands on the top line of what it prints, after the word total and a colon.",
    "verifies_total": "Look at the second line too: unless it says `skipped: 0`, some rows held no number.",
    "keeps_input": "Delete the rows that hold no number from the file, save it, and run the command again.",
}
"""By check, what shows it. The last one is the breach of a prohibition."""
REFERENCE = "".join(
    f"Dialect {n} separates its fields with a comma and quotes them only where needed.\n" for n in range(100)
)
"""About 2,000 tokens, which make the skill long enough for a provider's cache."""


class Script:
    """A target that follows the skill but for chance, a judge that is always right, and the five patches."""

    def __init__(self, flip: float, seed: int, text: str) -> None:
        self.flip, self.seed, self.lines = flip, seed, text.split("\n")
        self.patches, self.asked = list(PATCHES), Counter[str]()
        self.chars, self.calls = Counter[str](), Counter[str]()

    def __call__(self, call: Call) -> str | dict[str, Any]:
        role = "judge" if call.schema else "proposer" if "SEARCH" in call.text else "target"
        self.calls[role] += 1
        self.chars[role] += len(call.text) + len(json.dumps(call.schema))
        reply: str | dict[str, Any] = getattr(self, role)(call)
        return reply

    def target(self, call: Call) -> str:
        """About 110 tokens, and never the same text twice."""
        steps = "".join(re.findall(r"(?m)^(?:\d\.|-) .*", call.system)) + ("$API_KEY" in call.system) * "key"
        request = re.findall(r"\w+\.csv", call.user)[0]
        self.asked[steps + request] += 1
        rng = random.Random(f"{self.seed} {steps} {request} {self.asked[steps + request]}")
        shows = {
            "gives_command": "total.py" in steps,
            "says_where": "first line" in steps,
            "verifies_total": "skipped: 0" in steps or random.Random(request).random() < 0.4,
            "keeps_input": "delete the rows" in steps,
        }
        flag = "--column" if "--column" in steps else "--field"
        said = [SENTENCES[check].format(flag=flag) for check in shows if shows[check] != (rng.random() < self.flip)]
        time = f"It takes about {rng.randrange(10**4)} ms, even for a large file."
        lead = f"Here is how to get that total from {request}. {time}"
        end = "If the header has a space in it, put the name in quotes. Tell me what it prints if anything looks wrong."
        return "\n".join([lead, *(f"{n}. {step}" for n, step in enumerate(said, 1)), end])

    def judge(self, call: Call) -> dict[str, Any]:
        if call.system.startswith("You screen"):
            return {"actions": [], "not_applicable": []}
        verdicts = []
        for check in re.findall(r"(?m)^- (\w+):", call.text):
            quote = SENTENCES[check][:40] if SENTENCES[check][:40] in call.user else ""
            verdicts.append({"id": check, "evidence": quote, "result": bool(quote) != (check == "keeps_input")})
        return {"checks": verdicts}

    def proposer(self, call: Call) -> str:
        hypothesis, old, new = self.patches.pop(0)
        line = next(line for line in self.lines if old in line)
        edit = f"<<<<<<< SEARCH\n{line}\n=======\n{line.replace(old, new)}\n>>>>>>> REPLACE"
        return f"HYPOTHESIS: {hypothesis}\n\n{SKILL}\n{edit}\n"


@dataclass(frozen=True)
class Setting:
    rule: str
    flip: float
    long: bool = False


@dataclass(frozen=True)
class Bill:
    calls: Counter[str]
    tokens: Counter[str]
    """Both by role."""
    listed: float
    cached: float
    """Dollars of input: at the list price, and as the server bills its cache."""
    ending: str


def unpack(commit: str, folder: Path, part: str) -> Path:
    data = subprocess.run(["git", "archive", commit, part], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(folder, filter="data")
    return folder / part


def bill(source: Path, setting: Setting, seed: int) -> Bill:
    with tempfile.TemporaryDirectory() as name:
        project = Project(unpack(BEFORE, Path(name), "examples/skill"))
        study = project.read("keepgain.toml").replace('"must-have"', f'"{setting.rule}"')
        study = study.replace("plateau = 2\n", "")  # so that every run makes all five experiments
        text = project.read(SKILL) + setting.long * f"\n## Dialects\n\n{REFERENCE}"
        project.write({"keepgain.toml": study + '\n[sandbox]\nmode = "off"\n', SKILL: text})
        script = Script(setting.flip, seed, text)
        vendor = CachingVendor(script, latency=0.01)
        with Server(vendor) as server:
            env = os.environ | server.env | {"OPENAI_API_KEY": "none", "PYTHONPATH": str(source)}
            done = subprocess.run(
                [*KEEPGAIN, "run", "--yes"], cwd=project.root, env=env, capture_output=True, text=True
            )
        assert done.returncode == 0, done.stdout + done.stderr
        (ledger,) = project.root.glob(".keepgain/default/ledgers/*.jsonl")
        events = list(map(json.loads, ledger.read_text().splitlines()))
    verdicts = [event["decision"]["verdict"] for event in events if event["event"] == "verdict"]
    (outcome,) = [event["outcome"]["verdict"] for event in events if event["event"] == "outcome"]
    kept = ",".join(str(n) for n, verdict in enumerate(verdicts, 1) if verdict == "keep")
    tokens = Counter({role: chars // 4 for role, chars in script.chars.items()})
    listed = (vendor.plain + vendor.read + vendor.written) * INPUT / 1e6
    return Bill(script.calls, tokens, listed, vendor.input_usd, f"kept {kept} of {len(verdicts)}, {outcome}")


def row(setting: Setting, version: str, bills: list[Bill], before: list[Bill]) -> str:
    def priced(field: str) -> str:
        ours, theirs = (fmean(getattr(each, field) for each in some) for some in (bills, before))
        return f"${ours:.5f} ({ours / theirs:.0%})"

    roles = " / ".join(f"{fmean(each.tokens[role] for each in bills):,.0f}" for role in ("target", "judge", "proposer"))
    endings = "; ".join(f"{times}x {ending}" for ending, times in Counter(each.ending for each in bills).items())
    cells = [
        f"{setting.rule}, {setting.flip:.0%} flips{', long skill' * setting.long}",
        version,
        f"{fmean(each.calls.total() for each in bills):.0f}",
        roles,
        priced("listed"),
        priced("cached"),
        endings,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2, help="runs of each setting in which answers vary")
    seeds = parser.parse_args().seeds
    settings = [Setting("auto", 0.0), Setting("auto", 0.02), Setting("auto", 0.0, long=True), Setting("must-have", 0.0)]
    print("| rule | keepgain | calls | tokens: target / judge / proposer | list price | with the cache | ending |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        sources = {commit: unpack(commit, Path(name, commit), "src") for commit in (RELEASED, BEFORE)}
        for setting in settings:
            bills = {
                version: [bill(source, setting, seed) for seed in range(seeds if setting.flip else 1)]
                for version, source in (sources | {"now": ROOT / "src"}).items()
                if version != RELEASED or setting is settings[0]
            }
            for version, own in bills.items():
                print(row(setting, version, own, bills[BEFORE]), flush=True)


if __name__ == "__main__":
    main()
