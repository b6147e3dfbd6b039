"""A kit folder on made-up cases, and a model for it."""

import hashlib
import json

LABELS = ["billing", "bug", "account"]
BASELINE = "Route the ticket to billing, bug or account.\n"
BETTER = "Route the ticket by its main request: billing, bug or account.\n"
CONFIG = {
    "model": "scripted",
    "resolvedModel": "scripted",
    "labels": LABELS,
    "repeats": 3,
    "maxCalls": 200,
    "maxOutputTokens": 256,
    "maxInputChars": 6000,
    "minDevelopment": 12,
    "minHeldout": 12,
    "approvedBy": "the owner",
    "approvedAtUtc": "2026-12-25T00:00:00Z",
    "dataPermission": "made-up cases",
}
SMALL = {"repeats": 2, "minDevelopment": 4, "minHeldout": 4}


def digest(data):
    return hashlib.sha256(data if isinstance(data, bytes) else data.encode()).hexdigest()


def case(n, split):
    text, label = f"{split} ticket {n}", LABELS[n % 3]
    return {
        "id": f"c{n}",
        "split": split,
        "group": f"family-{n}",
        "sourceId": f"ticket-{n}",
        "sourceRevision": "1",
        "input": text,
        "inputSha256": digest(text),
        "truthFile": f"truth/c{n}.txt",
        "truthSha256": digest(label + "\n"),
        "expected": label,
        "sourcePermissionReceipt": "made-up",
    }


def cases(each=12, first=0):
    return [case(first + n, "development" if n < each else "heldout") for n in range(2 * each)]


def write_cases(project, rows):
    project.write({f"truth/c{row['input'].split()[-1]}.txt": f"{LABELS[number(row['input']) % 3]}\n" for row in rows})
    return project.write({"cases.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})


def write_kit(project, rows=None, **config):
    project.write({"config.json": json.dumps(CONFIG | config, indent=2), "baseline-skill.txt": BASELINE})
    return write_cases(project, rows or cases())


def number(text):
    return int(text.split()[-1])


def answer(call):
    """Only the better instruction gets the odd tickets right."""
    if not call.labels:
        return {"skill": BETTER}
    n = number(call.user)
    return {"label": LABELS[(n + (n % 2 and call.system != BETTER)) % 3]}


def job(server=None, run="2001", **more):
    """The variables of a GitHub job."""
    found = {"GITHUB_RUN_ID": run, "GITHUB_RUN_ATTEMPT": "1", "GITHUB_REPOSITORY": "example/kit"}
    return found | {"GITHUB_REF": "refs/heads/main", "GITHUB_SHA": "a" * 40} | (server.env if server else {}) | more


def approval(project, run="2001", **changes):
    result = (project.root / f"results/runs/{run}.json").read_bytes()
    fields = {"runId": run, "resultSha256": digest(result), "decision": "promote"}
    fields |= {"candidateSkillSha256": json.loads(result)["candidateSkillSha256"], "reviewedBy": "the owner"}
    fields |= {"reviewedAtUtc": "2026-12-25T09:00:00Z", "billingChecked": True, "rawResultsChecked": True}
    project.write({"approval.json": json.dumps(fields | changes)})
    return project.root / "approval.json"
