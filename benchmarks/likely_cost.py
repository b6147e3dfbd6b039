"""The plan's likely cost, against what the same run is billed by a loopback server.

    python benchmarks/likely_cost.py [prompt] [command] [skill] [kit]

The server counts tokens with GPT-2's tokenizer, caches a system prompt of 1,024 tokens or more, and adds hidden
reasoning. No hosted model is asked, so the amount of reasoning is set here: what the plan assumes, none, or three times
as much. The prompt studies use BANKING77 (PolyAI, 2020; CC BY 4.0), and the command study edits Python's textwrap.
It takes about six CPU-minutes, nearly all of them for the prompts.
"""

import csv
import json
import random
import re
import sys
import tempfile
import textwrap
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import kit, skills
from support.project import Project
from support.server import Say, Server
from support.tickets import as_csv
from tokenizers import Tokenizer

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "banking77"
MODEL = "gpt-6-luna"
RATES = {"plain": 0.10, "read": 0.01, "write": 0.125, "output": 0.50}
REASONING = {"low": 150, None: 400}
TOKENIZER = Tokenizer.from_pretrained("openai-community/gpt2")
PROSE = textwrap.TextWrapper.__doc__


class Vendor(Server):
    """Bills each answer of `script`."""

    def __init__(self, script, reasoning: float) -> None:
        super().__init__(lambda call: self.bill(call, script(call)))
        self.reasoning, self.cached, self.bills = reasoning, set(), []

    def bill(self, call, answer) -> Say:
        text = answer if isinstance(answer, str) else json.dumps(answer)
        parts = (call.system, call.user + json.dumps(call.schema or ""), text)
        system, user, output = (len(TOKENIZER.encode(part)) for part in parts)
        usual = REASONING[call.body.get("reasoning", {}).get("effort")] * (5 if is_edit(call) else 1)
        output += int(self.reasoning * usual * random.Random(call.n).uniform(0.3, 1.7))
        output = min(output, call.body["max_output_tokens"] - 1)
        prefix = system if system >= 1024 else 0
        read, write = (prefix, 0) if call.system in self.cached else (0, prefix)
        self.cached.add(call.system)
        tokens = {"plain": system + user - prefix, "read": read, "write": write, "output": output}
        self.bills.append(sum(RATES[kind] * count for kind, count in tokens.items()) / 1e6)
        details = {"cached_tokens": read, "cache_write_tokens": write}
        usage = {"input_tokens": system + user, "output_tokens": output, "input_tokens_details": details}
        return Say(text, patch={"usage": usage})


def is_edit(call) -> bool:
    return call.system.startswith("You improve")


def prompt_study(project: Project, intents: int, examples: int):
    with (DATA / "train.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    labels = sorted({row["category"] for row in rows})[:intents]
    rows = [row for row in rows if row["category"] in labels]
    random.Random(0).shuffle(rows)
    shown = "".join(f"\n{row['text']} -> {row['category']}" for row in rows[600 : 600 + examples])
    project.write({"cases.csv": as_csv(rows[:600]), "prompt.txt": f"Name the intent: {', '.join(labels)}.{shown}\n"})
    project.run("init", "--cases", "cases.csv", "--prompt", "prompt.txt")
    truth = {row["text"].strip(): row["category"] for row in rows}

    def script(call):
        """Half of the edits help a little, and every change to the prompt moves a few answers at random."""
        if is_edit(call):
            new = f"{random.Random(call.user).choice(['Rule', 'Note'])} {call.n}: {PROSE[:150]}"
            return {"diagnosis": PROSE[:600], "old": "", "new": new, "hypothesis": PROSE[:90], "ideas": [PROSE[:90]]}
        skill = 0.6 + 0.04 * call.system.count("Rule ") + random.Random(call.text).gauss(0, 0.03)
        right = random.Random(call.user).random() < skill
        return {"label": truth.get(call.user.strip(), labels[0]) if right else labels[0]}

    return script


def command_study(project: Project):
    project.write({"wrap.py": Path(textwrap.__file__).read_bytes()}).commit()
    flags = ["--command", "echo lines: $(wc -l < wrap.py)", "--metric", "lines", "--direction", "lower"]
    project.run("init", *flags, "--editable", "wrap.py", "--proposer", f"openai:{MODEL}", "--experiments", "10")
    old = "import re\n"
    return lambda call: (
        f"{PROSE[:900]}\nHYPOTHESIS: try {call.n}\n\nwrap.py\n"
        f"<<<<<<< SEARCH\n{old}=======\n{old}x = {call.n}\n>>>>>>> REPLACE\n"
    )


def skill_study(project: Project):
    steps = ["2. Be brief.", "2. Sign.", "3. Be kind.", "4. Be plain.", "5. Date."]
    world = skills.World(map(skills.add_step, steps))
    study = skills.study(experiments=5, measure=f'model = "openai:{MODEL}"', rest='proposer.kind = "model"')
    skill = f"{skills.HEAD}1. Greet.\n\n{PROSE}"
    project.write({"notes/SKILL.md": skill, "keepgain.plan.json": skills.plan(48), "keepgain.toml": study})
    return lambda call: world.script(call) + PROSE[:1200] if skills.role_of(call) == "target" else world.script(call)


def kit_study(project: Project):
    kit.write_kit(project, model=MODEL, resolvedModel=MODEL)
    return kit.answer


STUDIES = {
    "prompt, 6 labels": lambda project: prompt_study(project, 6, 0),
    "prompt, 30 labels and 90 examples": lambda project: prompt_study(project, 30, 90),
    "command, a model proposes": command_study,
    "skill": skill_study,
    "kit": kit_study,
}


def measure(name: str, reasoning: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        with Vendor(STUDIES[name](project), reasoning) as vendor:
            told = project.run("run", "--yes", env=vendor.env | {"OPENAI_API_KEY": "made-up-key"}, timeout=1800).text
        worst, likely = map(float, re.search(r"\$([\d.]+) at worst; likely about \$([\d.]+)", told).groups())
        bill, counted = sum(vendor.bills), project.status()["spend"]["usd"]
    figures = f"{len(vendor.bills):5} {worst:7.2f} {likely:7.3f} {bill:7.3f} {counted:7.3f} {likely / bill:6.2f}"
    print(f"{name:<34} {reasoning:8g}x {figures}", flush=True)


if __name__ == "__main__":
    print(f"{'study':<34} reasoning calls   worst  likely  billed counted  likely/billed")
    runs = [(name, 1) for name in STUDIES] + [("prompt, 30 labels and 90 examples", times) for times in (0, 3)]
    for name, reasoning in runs:
        if name.startswith(tuple(sys.argv[1:]) or ""):
            measure(name, reasoning)
