"""What the input of a prompt study costs, with a 2,000-token prompt, on a server that bills caching as the vendors do.

It exits with 1 if keepgain's figure differs from the server's bill, or the input costs over a quarter of the other's.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.caching import INPUT, MODELS, CachingVendor
from support.project import KEEPGAIN, Project
from support.server import Server
from support.tickets import as_csv, classify, tickets

PROMPT = ("Classify the ticket by what its writer needs from the support team.\n" * 200)[:8000]
STUDY = """
editable = ["prompt.txt"]
[measure]
cases = "cases.csv"
input = "text"
expected = "label"
model = "target"
[models.target]
api = "{api}"
name = "{model}"
[proposer]
kind = "command"
command = "sh propose.sh"
[budget]
experiments = 3
usd = 5
[sandbox]
mode = "off"
"""
PROPOSE = """
case $KEEPGAIN_EXPERIMENT in 1) line="RULE billing";; 2) line="Be brief.";; *) line="RULE delivery";; esac
echo "$line" >> prompt.txt
echo "Add: $line"
"""


@dataclass(frozen=True)
class Bill:
    calls: int
    vendor: CachingVendor
    own_usd: float
    """What keepgain says that it spent."""


def bill(program: list[str], api: str, folder: Path) -> Bill:
    files = {"prompt.txt": PROMPT + "\n", "cases.csv": as_csv(tickets(150)), "propose.sh": PROPOSE}
    Project(folder).write(files | {"keepgain.toml": STUDY.format(api=api, model=MODELS[api])}).commit()
    vendor = CachingVendor(classify)
    with Server(vendor) as server:
        env = os.environ | server.env | {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
        for arguments in (["run", "--yes"], ["status", "--json"]):
            done = subprocess.run([*program, *arguments], cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
    status = json.loads(done.stdout)
    assert status["outcome"]["verdict"] == "confirmed", status["outcome"]
    return Bill(len(server.calls), vendor, status["spend"]["usd"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", metavar="PROGRAM", help="a keepgain to compare with; by default, the list price")
    released = parser.parse_args().released
    other = "released" if released else "list price"
    print(f"| API, model | calls | input | {other} | share | read from cache | server's bill | keepgain's figure |")
    print("|---|---|---|---|---|---|---|---|")
    passed = True
    for api, model in MODELS.items():
        with tempfile.TemporaryDirectory() as name:
            ours = bill(KEEPGAIN, api, Path(name, "ours"))
            theirs = bill([released], api, Path(name, "theirs")) if released else None
        vendor = ours.vendor
        tokens = vendor.plain + vendor.read + vendor.written
        other_usd = theirs.vendor.input_usd if theirs else tokens * INPUT / 1e6
        calls = f"{ours.calls} (released: {theirs.calls})" if theirs else ours.calls
        share = vendor.input_usd / other_usd
        print(
            f"| `{api}`, {model} | {calls} | ${vendor.input_usd:.4f} | ${other_usd:.4f} | {share:.1%} "
            f"| {vendor.read / tokens:.1%} | ${vendor.usd:.6f} | ${ours.own_usd:.6f} |"
        )
        passed &= share <= 0.25 and math.isclose(ours.own_usd, vendor.usd, abs_tol=1e-6)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
