"""A two-step app behind the gateway: it finds a ticket's number, and then asks for its label."""

import json
import os
import urllib.error
import urllib.request

import keepgain
from keepgain.store.calls import read_calls
from keepgain.study.place import find_place
from support.tickets import LABELS, Job, appending, tickets

SIZES = "development = 6\nvalidation = 6\nheldout = 12\n"
PRICE = "usd_per_mtok = { input = 1.0, output = 4.0 }"
FIND = "Find the number."
APP = """
import json, os, sys, urllib.request

def ask(system, user):
    body = {"model": "scripted", "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}]}
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    sent = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(sent))["choices"][0]["message"]["content"]

text, prompt = sys.stdin.read(), open("prompt.txt").read()
"""
TWO_STEPS = APP + f'print(ask(prompt, ask("{FIND}", text)))\n'


def two_steps(call):
    """The scripted model knows `bug`, and each other label once the prompt says `RULE <label>`."""
    if call.system == FIND:
        return f"number {call.user.split()[1]}"
    label = LABELS[int(call.user.split()[1]) % 3]
    return label if f"RULE {label}" in call.system else "bug"


def post(route, body, timeout=60, **headers):
    """One call, as a program makes it."""
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"} | headers
    sent = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + route, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(sent, timeout=timeout) as reply:
        return json.load(reply)


def ask(system, user, timeout=60, **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    body = {"model": "scripted", "messages": messages} | fields
    return post("/chat/completions", body, timeout)["choices"][0]["message"]["content"]


def app(case, version):
    return ask(version.prompt, ask(FIND, case.input))


def forgiving(function):
    """The app, with a fallback in place of any error."""

    def answer(case, version):
        try:
            return function(case, version)
        except OSError:
            return "bug"

    return answer


class Program(Job):
    def write(self, source=None, command="python -S app.py", measure="", more="", model="", sizes=SIZES, rows=24):
        """A study of this source, or with none, of a function."""
        measure = sizes + measure + (f'\ncommand = "{command}"' if source else "")
        self.project.write({"app.py": source} if source else {})
        return self.study(tickets(rows), measure, more, model=f"{PRICE}\n{model}")

    def resume(self, *lines, **options):
        return keepgain.resume(self.project.root, proposer=appending(*lines), **options)

    @property
    def folder(self):
        return find_place(self.project.root).state.calls(self.state.id)

    @property
    def receipts(self):
        return read_calls(self.folder)
