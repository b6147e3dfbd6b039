"""The studies behind tests/fixtures/released/, and the scripted models that answer them.

tools/record_released.py runs them with a released keepgain, and the tests go on from what that left. A model's answer
depends on the request alone, so it is the same before and after an interruption.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from support import climb, kit, skills, tickets
from support.server import Say

FIXTURES = Path(__file__).parents[1] / "fixtures"
PRICE = "usd_per_mtok = { input = 1.0, output = 4.0 }"
ADVICE = "Name the cause before you propose a change."
JOB = kit.job(GITHUB_REPOSITORY="owner/repo", GITHUB_EVENT_NAME="workflow_dispatch")


@dataclass(frozen=True)
class Stop:
    """Where a run is killed: just before it records the `nth` event that has these fields.

    The calls behind that event are finished by then, and only their receipts know it.
    """

    fields: dict
    nth: int = 1


@dataclass(frozen=True)
class Study:
    write: Callable
    """Takes a `Project`, and the function that runs keepgain."""
    stops: dict[str, Stop]
    answer: Callable = lambda call: "no call is expected"
    begin: tuple = ("run", "--yes")
    env: dict = field(default_factory=dict)
    answer_today: Callable | None = None
    """In place of `answer` in the tests, where today's code rightly makes more of a new reply than the release did."""


SECOND_CANDIDATE = Stop({"event": "candidate", "n": 2})
IN_SEARCH = Stop({"event": "samples", "stage": "search", "n": 2})
IN_CONFIRMATION = Stop({"event": "samples", "stage": "confirm"})


def model_table(name, api):
    """With no address: that comes from the environment, so the recorded receipts hold no port."""
    return f'\n[models.{name}]\napi = "{api}"\nname = "scripted"\nconcurrency = 4\n{PRICE}\n'


# Commands

NOISY = """
read value rest < src/value
set -- $(echo "$value $KEEPGAIN_SEED" | cksum)
echo "ms: $((value * (9800 + $1 % 400)))e-4"
"""
COUNTED = 'echo >> "$PAID"\n'


def command(rule, bench=NOISY, **tables):
    def write(project, keepgain):
        climb.make(project, climb.to(80, 60, 90), bench=bench, referee={"rule": rule}, **tables)

    return write


def write_outside(project, keepgain):
    climb.make(project, proposer=None, budget={"experiments": 5})
    try_value(keepgain, keepgain("start", "--yes", "--json"), 80)


def try_value(keepgain, move, value):
    Path(json.loads(move)["workdir"], "src/value").write_text(f"{value}\n")
    keepgain("try", "-m", f"use {value}")


def write_agent(project, keepgain):
    climb.make(
        project,
        proposer={"kind": "agent", "agent": "claude", "command": None},
        budget={"experiments": 3},
        sandbox={"pass_env": ["PAID"]},
    )


AGENT = """#!/bin/sh
case " $* " in *" -p "* | *" --print "*) ;; *) exit 0 ;; esac
echo >> {paid}
read value < src/value
echo $((value - 20)) > src/value
cat {output}
"""


def write_search(project, keepgain):
    proposer = {"kind": "search", "command": None, "values": {"size": {"min": 1, "max": 100}}}
    files = {"src/value": "size = 100\n"}
    bench = '. ./read.sh\necho "ms: $value"\n'
    files["read.sh"] = "read name equals value < src/value\n"
    climb.make(project, bench=bench, files=files, proposer=proposer, budget={"experiments": 4})


# Prompts and programs on cases

CASES = """editable = ["{editable}"]
proposer = {proposer}
budget = {{ experiments = 2, calls = 500, usd = 5.0 }}
sandbox.mode = "off"
[measure]
cases = "cases.csv"
input = "text"
expected = "label"
development = 12
validation = 18
heldout = 18
{target}
"""


def prompt(api, proposer='{ kind = "model" }', git=True):
    def write(project, keepgain):
        study = CASES.format(editable="prompt.txt", proposer=proposer, target='model = "target"')
        files = {"keepgain.toml": study + model_table("target", api), "prompt.txt": tickets.PROMPT}
        project.write(files | {"cases.csv": tickets.as_csv(tickets.tickets(90))})
        if git:
            project.commit()

    return write


def write_polish(project, keepgain):
    """Files in cp1250, which the release took for cp1252. It hashed the garbled text."""
    prompt("chat", '{ kind = "examples" }')(project, keepgain)
    rows = [row | {"text": f"{row['text']} i proszę o więcej pieniędzy"} for row in tickets.tickets(90)]
    cases = tickets.as_csv(rows).decode()
    text = "Proszę przypisać tę sprawę do jednej z kategorii.\n"
    project.write({"cases.csv": cases.encode("cp1250"), "prompt.txt": text.encode("cp1250")}).commit()


def answer_prompt(call):
    if call.labels:
        return tickets.classify(call)
    label = "delivery" if "RULE billing" in call.user else "billing"
    blank = {name: [] if name == "ideas" else "" for name in call.schema["properties"]}
    return blank | {"new": f"RULE {label}", "hypothesis": f"explain {label}"}


def answer_badly(call):
    """One ticket in 15 gets an answer that is cut off, and another gets one in a code fence."""
    answer = answer_prompt(call)
    number = int(call.user.split()[1]) if call.labels else 0
    spoilt = {1: Say('{"lab', ending="cut"), 4: f"```json\n{json.dumps(answer)}\n```"}
    return spoilt.get(number % 15, answer)


def answer_badly_today(call):
    """A fence is understood now, so new answers are spoilt otherwise. The stored ones must stay unusable."""
    answer = answer_badly(call)
    return "no idea" if isinstance(answer, str) else answer


def answer_from_examples(call):
    label = tickets.truth(call.user)
    return {"label": label if f'"{label}"}}' in call.system else "bug"}


PROGRAM = """
read word number rest
set -- billing bug delivery
shift $((number % 3))
if grep -q "$1" known.txt; then echo "$1"; else echo bug; fi
"""
TEACHER = """
#!/bin/sh
if grep -q billing known.txt; then label=delivery; else label=billing; fi
echo $label >> known.txt
echo "know $label"
"""


def write_program(project, keepgain):
    proposer = '{ kind = "command", command = "./propose.sh" }'
    study = CASES.format(editable="known.txt", proposer=proposer, target='command = "sh route.sh"')
    files = {"keepgain.toml": study, "known.txt": "bug\n", "route.sh": PROGRAM, "propose.sh": TEACHER}
    project.write(files | {"cases.csv": tickets.as_csv(tickets.tickets(90))}).commit()


def write_scheduled(project, keepgain):
    prompt("chat")(project, keepgain)
    project.git("init", "-q", "--bare", "-b", "main", "../owner/repo.git")
    project.git("remote", "add", "origin", "../owner/repo.git")
    project.git("push", "-q", "-u", "origin", "main")
    keepgain("schedule", "--install", "./vendor/keepgain", "--yes")
    project.commit().git("push", "-q")
    keepgain("prepare")
    keepgain("schedule", "push")


# Skills


def skill(rule):
    def write(project, keepgain):
        proposer = 'proposer = { kind = "model", model = "target" }'
        study = skills.study(None, rule, measure='model = "target"\njudge = "judge"', rest=proposer)
        study += model_table("target", "chat") + model_table("judge", "anthropic")
        files = {"keepgain.toml": study, "keepgain.plan.json": skills.plan()}
        project.write(files | {"notes/SKILL.md": skills.HEAD + "1. Greet.\n"}).commit()

    return write


def answer_skill(call):
    role = skills.role_of(call)
    if role == "proposer":
        edit = "<<<<<<< SEARCH\n1. Greet.\n=======\n1. Greet.\n2. Sign, Thank.\n>>>>>>> REPLACE"
        return f"HYPOTHESIS: sign and thank\n\nnotes/SKILL.md\n{edit}\n"
    if role == "screen":
        return {"actions": [], "not_applicable": []}
    if role == "target":
        return "\n".join(line for line in call.system.split("\n") if line[:2] in ("1.", "2."))
    lines, verdicts = skills.transcript_of(call).split("\n"), []
    for check, _ in skills.checks_in(call):
        quote = next((line for line in lines if skills.WORDS[check] in line), "")
        verdicts.append({"id": check, "evidence": quote, "result": bool(quote)})
    return {"checks": verdicts}


# Templates

PAST = """editable = ["app.txt"]
measure = { command = "cat app.txt", metric = "ms", direction = "lower", cost = "dear" }
proposer = { kind = "command", command = "./propose.sh" }
referee.rule = "single"
budget.experiments = 4
sandbox.mode = "off"
"""
PAST_PROPOSER = """
#!/bin/sh
n=$KEEPGAIN_EXPERIMENT
if [ $((n % 2)) = 1 ]; then echo ms=$((100 + n)) > app.txt; echo "reorder step $n"; exit; fi
echo ms=$((100 - n)) > app.txt; echo "cache step $n"
"""
TEMPLATES = """editable = ["templates/*"]
measure = { templates = "templates", model = "reader", runs = ["../past"] }
proposer = { kind = "command", command = "./propose.sh" }
budget.experiments = 1
sandbox.mode = "off"
"""
ADVISER = f"""
#!/bin/sh
awk '{{ print }} /^## Strategy$/ {{ print "{ADVICE}" }}' templates/brief.md.j2 > new && mv new templates/brief.md.j2
echo "badly-aimed: ask for the cause first; harder to game because a cause can be checked"
"""


def write_templates(project, keepgain):
    past = type(project)(project.root.parent / "past")
    past.write({"keepgain.toml": PAST, "app.txt": "ms=100\n", "propose.sh": PAST_PROPOSER}).commit()
    for _ in range(10):
        keepgain("run", "--yes", "--study", "../past")
    files = {"keepgain.toml": TEMPLATES + model_table("reader", "chat"), "propose.sh": ADVISER}
    project.write(files | {"templates/brief.md.j2": keepgain.built_in_brief()}).commit()


def answer_reader(call):
    """Finds the kept idea only under the advice."""
    kept = "A" if "\nA: cache" in call.user else "B"
    return {"label": kept if ADVICE in call.user else "A"}


def write_kit(project, keepgain):
    kit.write_kit(project, repeats=2).commit()
    keepgain("prepare")


BOTH = {"search": IN_SEARCH, "confirmation": IN_CONFIRMATION}
FIRST_SEARCH = Stop({"event": "samples", "stage": "search"})
CANDIDATE = Stop({"event": "candidate"})
PAID = {"measure": {"usd": 1}, "budget": {"usd": 100, "approve_paid": True}, "sandbox": {"pass_env": ["PAID"]}}
SANDBOXED = {"sandbox": {"mode": "auto"}, "checks": [{"command": "test -s src/value"}], "hidden": ["bench.sh"]}

STUDIES = {
    "sequential": Study(command("sequential"), BOTH),
    "thrifty": Study(command("thrifty", measure={"cost": "dear"}), BOTH),
    "exact": Study(command("exact", climb.BENCH, **SANDBOXED), BOTH),
    "margin": Study(command("margin"), {"search": IN_SEARCH}),
    "single": Study(command("single"), {"search": IN_SEARCH}),
    "paid": Study(command("auto", COUNTED + climb.BENCH, **PAID), BOTH),
    "outside": Study(write_outside, {"waiting": Stop({"event": "stop"})}, begin=("finish",)),
    "agent": Study(write_agent, {"proposal": SECOND_CANDIDATE}),
    "tuning": Study(write_search, {"search": IN_SEARCH}),
    "prompt": Study(prompt("chat"), {"proposal": SECOND_CANDIDATE} | BOTH, answer_prompt),
    "anthropic": Study(prompt("anthropic", git=False), {"proposal": SECOND_CANDIDATE} | BOTH, answer_prompt),
    "unusable": Study(prompt("responses"), BOTH, answer_badly, answer_today=answer_badly_today),
    "examples": Study(prompt("chat", '{ kind = "examples" }'), {"search": FIRST_SEARCH}, answer_from_examples),
    "polish": Study(write_polish, {"confirmation": IN_CONFIRMATION}, answer_from_examples),
    "program": Study(write_program, BOTH),
    "skill": Study(skill("auto"), {"proposal": CANDIDATE, "confirmation": IN_CONFIRMATION}, answer_skill),
    "musthave": Study(skill("must-have"), {"search": FIRST_SEARCH}, answer_skill),
    "templates": Study(write_templates, {"search": FIRST_SEARCH, "confirmation": IN_CONFIRMATION}, answer_reader),
    "kit": Study(write_kit, {"proposal": CANDIDATE, "search": FIRST_SEARCH}, kit.answer, ("execute",), JOB),
    "scheduled": Study(write_scheduled, {"search": IN_SEARCH}, answer_prompt, ("execute",), JOB),
}


def surroundings(folder, name, server):
    """The variables that a run of this study gets. Each paid command and agent run adds a line to `$PAID`."""
    paid, tools, home = folder / "paid", folder / "bin", folder / "home"
    paid.write_text("")
    tools.mkdir(exist_ok=True)
    home.mkdir(exist_ok=True)
    events = json.loads((FIXTURES / "agents/claude-edit.json").read_text())["stdout"]
    (tools / "output").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    (tools / "claude").write_text(AGENT.format(paid=paid, output=tools / "output"))
    (tools / "claude").chmod(0o755)
    found = {"PAID": str(paid), "HOME": str(home), "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    return found | server.env | {"OPENAI_API_KEY": "unused-key", "ANTHROPIC_API_KEY": "unused-key"} | STUDIES[name].env


def go_on(name, keepgain):
    """Finish an open run as its owner would."""
    if name == "outside":
        try_value(keepgain, keepgain("resume", "--json"), 60)
        keepgain("finish")
    else:
        keepgain("resume")
