"""A small job. The scripted model knows `bug`, and each other label once the prompt says `RULE <label>`."""

import csv
import hashlib
import io

import keepgain
from keepgain.proposers.base import Exhausted
from keepgain.store.layout import StateFolder
from keepgain.study.place import find_place

LABELS = ["billing", "bug", "delivery"]
PROMPT = "Classify the ticket.\n"
MEASURE = 'input = "text"\nexpected = "label"\nmodel = "target"\n'


def ticket(n, **more):
    code = hashlib.sha256(str(n).encode()).hexdigest()[:8]
    return {"text": f"Ticket {n} mentions the order {code} today", "label": LABELS[n % 3], **more}


def tickets(number, first=0):
    return [ticket(n) for n in range(first, first + number)]


def as_csv(rows):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue().encode()


def truth(text):
    return LABELS[int(text.split()[1]) % 3]


def classify(call):
    label = truth(call.user)
    return {"label": label if f"RULE {label}" in call.system else "bug"}


def appending(*lines):
    """A proposer that adds one line an experiment. A line may be a function of the task."""

    def propose(task):
        if task.n > len(lines):
            raise Exhausted("no more lines")
        line, prompt = lines[task.n - 1], task.workdir / "prompt.txt"
        prompt.write_text(prompt.read_text() + (line(task) if callable(line) else line) + "\n")
        return f"edit {task.n}"

    return propose


class Job:
    def __init__(self, project, server):
        self.project, self.server = project, server

    def study(self, rows=None, measure="", more="", base=MEASURE, file="cases.csv", model="concurrency = 4"):
        text = f'editable = ["prompt.txt"]\n[measure]\ncases = "{file}"\n{base}{measure}\n{more}\n'
        files = {"keepgain.toml": text + self.server.table(more=model)}
        if rows is not None:
            files[file] = as_csv(rows)
        if not (self.project.root / "prompt.txt").exists():
            files["prompt.txt"] = PROMPT
        self.project.write(files)
        return self

    def run(self, *lines, **options):
        return keepgain.run(self.project.root, proposer=appending(*lines), **options)

    def resume(self, *lines):
        return keepgain.resume(self.project.root, proposer=appending(*lines))

    @property
    def state(self):
        return StateFolder(find_place(self.project.root).state_path).open().state

    def ids(self, split):
        return {case for case, entry in self.state.setup["cases"].items() if entry["split"] == split}
