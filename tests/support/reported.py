"""Ways to get at a report, and a study whose report has something of everything to show."""

import re
import signal
import subprocess
from contextlib import contextmanager

from keepgain.proposers.base import Exhausted
from keepgain.report.view import View, site_of
from keepgain.study.place import find_place
from support.project import KEEPGAIN
from support.tickets import Job, ticket

HOSTILE = '<img src=x onerror="window.owned=1"></noscript></script>'
RULES = " ".join(f"Rule {n}: treat the customer of shop number {n} with care." for n in range(1, 25))
PROMPT = f"You answer for a help desk. {RULES} Reply curtly.\n\nSign as {HOSTILE}.\n"
RUBRIC = """
id = "id"
input = "text"
model = "target"
judge = "judge"
rubric = ["It names the order.", "must-have: It promises no refund.", "contains: Thanks", "contains: Regards"]
development = 6
validation = 6
heldout = 12
"""


def opened(project):
    view = View.open(find_place(project.root))
    return view, site_of(view.place, view.state).repo


@contextmanager
def watching(project):
    server = subprocess.Popen([*KEEPGAIN, "report", "--watch"], cwd=project.root, stdout=subprocess.PIPE, text=True)
    try:
        yield re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
    finally:
        server.send_signal(signal.SIGINT)
        assert server.wait(20) == 0


def long_input(n):
    """Over 2,000 characters, of which only the last tell it from the others."""
    return " ".join(f"w{n}x{word}" for word in range(450)) + f" {HOSTILE} " + ticket(n)["text"]


def help_desk(call):
    """A model that follows the prompt, with the part that differs in the middle of a long answer; and its judge."""
    if "checks" in (call.schema or {}).get("properties", {}):
        answer = re.search(r"=====TRANSCRIPT \w+\n(.*)\n=====", call.user, re.DOTALL)[1]
        named, refund = re.search(r"order \w+", answer), re.search("a refund", answer)
        return {
            "checks": [
                {"id": "c1", "evidence": named[0] if named else "no order is named", "result": bool(named)},
                {"id": "c2", "evidence": refund[0] if refund else "nothing is promised", "result": not refund},
            ]
        }
    number, order = int(call.user.split()[-6]), call.user.split()[-2]
    middle = f"This is about order {order}." if "name the order" in call.system else "This is about something."
    middle += " Thanks." * ("thank them" in call.system)
    middle += " Regards." * ("thank them" in call.system and number % 2)
    middle += " You get a refund." * ("offer money" in call.system and number % 3 > 0)
    return f"{'We are sorry to hear of it. ' * 30}{middle} {HOSTILE} {'We will look into it. ' * 30}".strip()


def rubric_study(project, server):
    """Graded by a rubric, with a prompt of one long line, and long inputs and answers."""
    server.script = help_desk
    project.write({"prompt.txt": PROMPT})
    rows = [{"id": f"T-{n}", "text": long_input(n)} for n in range(24)]
    return Job(project, server).study(rows, more=server.table("judge"), base=RUBRIC)


def rewriting(*prompts):
    """A proposer whose experiments each put one of `prompts` in place of the whole prompt."""

    def propose(task):
        if task.n > len(prompts):
            raise Exhausted("no more prompts")
        (task.workdir / "prompt.txt").write_text(prompts[task.n - 1])
        return f"rewrite {task.n}"

    return propose
