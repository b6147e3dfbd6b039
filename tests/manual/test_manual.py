"""The commands in the manual run as they are printed, and its generated pages and links are current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import tickets
from support.actions import WORKFLOW, GitHub
from support.climb import make, to
from support.server import Server

ROOT = Path(__file__).parents[2]
PAGES = {path.relative_to(ROOT).as_posix(): path for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
REFERENCE = runpy.run_path(str(ROOT / "tools/reference.py"))


def blocks(page, language="sh"):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


def follow(project, script, env=None):
    """Type a block into a shell, answering yes to every question."""
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=project.root,
        input="yes\n" * 20,
        capture_output=True,
        text=True,
        env=os.environ | {"HOME": str(project.root.parent)} | (env or {}),
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout


def code_project(project):
    files = {
        "src/settings.py": "BATCH = 1\n",
        "bench.py": "from src.settings import BATCH\nprint('ms:', 50 + 50 / BATCH)\n",
        "test.py": "from src.settings import BATCH\nassert BATCH > 0\n",
        "propose.sh": '#!/bin/sh\necho "BATCH = $((KEEPGAIN_EXPERIMENT + 1))" > src/settings.py\necho larger\n',
    }
    return project.write(files).commit()


def code(project, page):
    first, by_hand = blocks(page)
    assert "Confirmed gain" in follow(code_project(project), first)
    assert project.read("src/settings.py") == "BATCH = 4\n"
    assert "changes nothing" in follow(project, by_hand)
    (program,) = blocks(page, "python")
    assert subprocess.check_output([sys.executable, "-c", program], cwd=project.root, text=True).startswith("confirmed")


def prompts(project, page):
    def model(call):
        return {"label": tickets.truth(call.user) if "Examples" in call.system else "bug"} if call.labels else "no"

    project.write({"tickets.csv": tickets.as_csv(tickets.tickets(60))})
    with Server(model) as server:
        follow(project, "".join(blocks(page)), server.env | {"OPENAI_API_KEY": "made-up-key"})
    assert "Examples" in project.read("prompt.txt")


def after_a_run(project, page):
    make(project, to(90, 95)).run("run", "--yes")
    assert follow(project, "".join(blocks(page)))


def anywhere(project, page):
    assert follow(project, "".join(blocks(page)))


def schedules(project, page):
    github = GitHub(project.root.parent / "github", make(project, to(90)))
    park, enable, cron = blocks(page)
    follow(project, park)
    github.publish()
    github.job().go()
    project.git("pull", "-q")
    project.run("hold")
    assert "17 9 * * 1" in follow(project, enable)
    (project.root / WORKFLOW).unlink()
    assert "keepgain execute" in follow(project, cron)


def readme(project, page):
    """The first block installs and runs the demo, which has a test of its own."""
    (program,) = (block for block in blocks(page)[1:] if "--goal" in block)
    follow(code_project(project), program.replace(" init ", " init --proposer ./propose.sh --experiments 2 "))
    assert project.read("src/settings.py") == "BATCH = 3\n"


SCENARIOS = {
    "README.md": readme,
    "docs/agents.md": anywhere,
    "docs/archive.md": after_a_run,
    "docs/code.md": code,
    "docs/field-trials.md": anywhere,
    "docs/prompts.md": prompts,
    "docs/reports.md": after_a_run,
    "docs/schedules.md": schedules,
}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=() if page == "README.md" else pytest.mark.slow) for page in PAGES if blocks(page)],
)
def test_the_commands_on_a_page_run(project, page):
    SCENARIOS[page](project, page)


@pytest.mark.parametrize("name", REFERENCE["PAGES"])
def test_a_generated_page_is_current(name):
    assert (ROOT / "docs" / name).read_text() == REFERENCE["PAGES"][name](), "run `make docs`"
    assert "|  |\n" not in REFERENCE["PAGES"][name](), "an option or key has no description"


def anchors(path):
    """The anchors that GitHub gives a page's headings."""
    prose = re.sub(r"^(`{3,}).*?^\1", "", path.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for path in [*PAGES.values(), *ROOT.glob("examples/*/README.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)", path.read_text()):
            name, _, anchor = link.partition("#")
            target = path.parent / name if name else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.relative_to(ROOT)} links to {link}")
    assert not broken


def test_every_page_that_the_program_names_exists():
    sources = [path for path in ROOT.glob("src/**/*") if path.suffix in (".py", ".j2", ".md")]
    named = {
        found for path in sources for found in re.findall(r"(?<![\w/])(docs/[\w-]+\.md)#?([\w-]*)", path.read_text())
    }
    assert named
    assert not [
        (page, anchor) for page, anchor in named if page not in PAGES or anchor not in {"", *anchors(PAGES[page])}
    ]


def test_the_architecture_page_shows_real_code():
    grader, target, registration = blocks("docs/architecture.md", "python")
    for shown, path in ((grader, "graders/function.py"), (target, "targets/command.py")):
        assert shown == (ROOT / "src/keepgain" / path).read_text()
        assert shown.count("\n") < 60
    assert registration in (ROOT / "src/keepgain/presets/prompt.py").read_text()
