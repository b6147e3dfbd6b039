import pytest
from support.actions import GitHub
from support.server import Server

STUDY = """
editable = ["prompt.txt"]

[measure]
cases = "cases.csv"
input = "text"
expected = "category"
model = "target"

[proposer]
kind = "command"
command = "./propose.sh"

[budget]
experiments = 1
calls = 500

[sandbox]
mode = "{mode}"
"""
# It crashes, and so nothing is kept, if it can find the push credential or the way to the job's later steps.
PROPOSER = """
#!/bin/sh
{ env; git config --list; } | grep -i -e push-token -e extraheader -e GITHUB_STEP_SUMMARY && exit 1
echo "Even tickets are bugs." >> prompt.txt
echo "explain the parity"
"""


def answer(call):
    knows = "Even tickets" in call.system
    return {"label": "bug" if knows and int(call.user.split()[-1]) % 2 == 0 else "question"}


@pytest.fixture
def server():
    with Server(answer) as server:
        yield server


@pytest.fixture
def unscheduled(project, server, tmp_path):
    """A prompt study that pays a model, in a repository with a remote."""
    from keepgain.workspace.sandbox import why_no_bubblewrap

    rows = "".join(f"ticket number {n},{'question' if n % 2 else 'bug'}\n" for n in range(60))
    study = STUDY.format(mode="off" if why_no_bubblewrap() else "auto")
    study += server.table(more="usd_per_mtok = { input = 1.0, output = 4.0 }\nconcurrency = 1")
    project.write({"keepgain.toml": study, "cases.csv": f"text,category\n{rows}"})
    project.write({"prompt.txt": "Classify the ticket.\n", "propose.sh": PROPOSER})
    github = GitHub(tmp_path / "github", project)
    github.secrets["OPENAI_API_KEY"] = "model-key-0123456789"
    return github


@pytest.fixture
def github(unscheduled):
    unscheduled.owner.run("schedule", "--install", "./vendor/keepgain", "--yes")
    unscheduled.publish()
    return unscheduled
