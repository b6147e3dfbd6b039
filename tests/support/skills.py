"""A scripted world for skills: a target that repeats its numbered steps, a judge that looks for words, and patches."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.server import Server

HEAD = "---\nname: notes\ndescription: Writes notes.\n---\n"
WORDS = {"greets": "Greet", "signs": "Sign", "dates": "Date", "thanks": "Thank"}
"""By check, the word that a transcript must hold."""


def transcript_of(call):
    return re.search(r"(?s)=====TRANSCRIPT (\w+)\n(.*)\n=====TRANSCRIPT \1 ENDS", call.user)[2]


def checks_in(call):
    return re.findall(
        r"(?m)^- (\w+): (.*)", (call.system if "\nChecks:\n" in call.system else call.user).rpartition("\nChecks:\n")[2]
    )


def role_of(call):
    starts = {
        "You grade": "judge",
        "You screen": "screen",
        "You improve": "proposer",
        "You write test plans": "planner",
    }
    return next((role for start, role in starts.items() if call.system.startswith(start)), "target")


class World(Server):
    """`patches` are (hypothesis, path, old, new), proposed in order. A keyword replaces the role that it names."""

    def __init__(self, patches=(), words=WORDS, **roles):
        super().__init__(lambda call: (roles.get(role_of(call)) or getattr(self, role_of(call)))(call))
        self.patches, self.words = list(patches), words

    def of(self, role):
        return [call for call in self.calls if role_of(call) == role]

    def target(self, call):
        return "\n".join(re.findall(r"(?m)^\d\..*", call.system))

    def judge(self, call):
        lines, verdicts = transcript_of(call).split("\n"), []
        for check, text in checks_in(call):
            quote = next((line for line in lines if self.words[check] in line), "")
            verdicts.append({"id": check, "evidence": quote, "result": bool(quote) != ("does not" in text)})
        return {"checks": verdicts}

    def screen(self, call):
        return {"actions": [], "not_applicable": []}

    def proposer(self, call):
        hypothesis, path, old, new = self.patches.pop(0)
        return f"HYPOTHESIS: {hypothesis}\n\n{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def plan(cases=24, must=("greets", "signs"), **more):
    checks = [{"id": check, "text": f"It {check}.", "must_have": check in must} for check in WORDS]
    listed = [{"id": f"c{n}", "prompt": f"Write a note on topic{n}x.", "checks": list(WORDS)} for n in range(cases)]
    return json.dumps({"checks": checks, "cases": listed} | more)


def study(world=None, rule="auto", experiments=1, measure="", rest="", proposer=True):
    model = 'model = "target"' if world else ""
    return f"""
editable = ["notes/**"]
referee.rule = "{rule}"
sandbox.mode = "off"
budget.experiments = {experiments}
{'proposer = { kind = "model", model = "target" }' if world and proposer else ""}
{rest}
[measure]
skill = "notes"
{model}
{measure}
{world.table("target") if world else ""}
"""


def add_step(step, after="1. Greet."):
    return (f"add {step}", "notes/SKILL.md", after, f"{after}\n{step}")


def outcome_of(project):
    (result,) = project.root.glob(".keepgain/default/runs/*.json")
    return json.loads(result.read_text())["outcome"]


def decisions_of(project):
    (ledger,) = project.root.glob(".keepgain/default/ledgers/*.jsonl")
    events = map(json.loads, ledger.read_text().splitlines())
    return [event["decision"] for event in events if event["event"] == "verdict"]


@contextmanager
def pages():
    """A site on which /404 answers 404, and so on. Gives its address and the paths asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(int(self.path[1:]))
            self.send_header("Location", "/404")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()
