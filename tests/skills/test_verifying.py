"""Dependencies, and external verification of commands and links."""

import os
import subprocess

import pytest
from support.skills import pages

from keepgain.skills.dependencies import VerifyStep, declared, exercise, resolve
from keepgain.skills.document import Unreadable, read_document
from keepgain.skills.external import Manuals, Web, host
from keepgain.skills.target import Skill


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def needing(text):
    return f"---\nname: x\ndescription: d\ndependencies: {text}\n---\n".encode()


def skill_of(body, **files):
    return Skill("x", {"SKILL.md": needing("none") + body.encode(), **{k: v.encode() for k, v in files.items()}})


def runner(folder, ran):
    def run(command):
        ran.append(command)
        done = subprocess.run(command, shell=isinstance(command, str), cwd=folder, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.mark.parametrize("text", ["[torch>=2.0.0]", '"None (prompt-only)"', "{}"])
def test_other_shapes_of_dependencies_declare_nothing(text, tmp_path):
    assert resolve(declared(read_document(needing(text))), tmp_path).findings == []


@pytest.mark.parametrize("text", ["{tools: [1]}", "{verify: [ls]}", "{verify: [{cmd: a, expect_gt: 1.5}]}"])
def test_a_malformed_mapping_names_its_line(text):
    with pytest.raises(Unreadable, match="line 4: in `dependencies`"):
        declared(read_document(needing(text)))


def test_tools_and_variables(project, home):
    own = declared(read_document(needing("{tools: [git, no-such-tool], env: [SET, EMPTY, IN_FILE]}")))
    (home / ".hermes").mkdir(parents=True)
    (home / ".hermes/.env").write_text("EMPTY=\nexport IN_FILE='1'\n")
    findings = resolve(own, project.root, {"PATH": os.environ["PATH"], "SET": "1", "EMPTY": ""}).findings
    assert [finding.message.split()[2] for finding in findings] == ["no-such-tool", "EMPTY"]


def test_skills_are_followed_three_deep_and_a_cycle_ends(project, home):
    links = {"a": "[b]", "b": "[a, c]", "c": "[d]", "e": "[]"}
    project.write({f"{name}/SKILL.md": needing(f"{{skills: {to}, env: [NO_{name}]}}") for name, to in links.items()})
    (home / ".hermes/skills/office/d").mkdir(parents=True)
    (home / ".hermes/skills/office/d/SKILL.md").write_bytes(needing("{skills: [e], env: [NO_d]}"))
    needs = resolve(declared(read_document(needing("{skills: [b, gone, ../project]}"))), project.root / "a", {})
    assert [finding.message.split(" is not")[0] for finding in needs.findings] == [
        "the skill gone",
        "the skill ../project",
        "a -> b: the variable NO_b",
        "a -> b -> c: the variable NO_c",
        "a -> b -> c -> d: the variable NO_d",
    ]
    assert "each other: a -> b -> a" in needs.notes[0].message
    assert "d -> e is more than 3 deep" in needs.notes[1].message


@pytest.mark.parametrize(
    ("step", "status", "output", "passes"),
    [
        (VerifyStep("c", "ok", 5), 1, "it is ok", True),
        (VerifyStep("c", "ok"), 0, "OK", False),
        (VerifyStep("c", "", 5), 1, " 6\n", True),
        (VerifyStep("c", "", 5), 0, "5", False),
        (VerifyStep("c", "", 5), 0, "6.5", False),
        (VerifyStep("c"), 0, "", True),
        (VerifyStep("c"), 2, "", False),
        (VerifyStep("c", "ok"), None, "ok", False),
    ],
)
def test_what_a_step_expects(step, status, output, passes):
    assert (step.fault(status, output) is None) == passes


def test_every_step_of_a_composition_runs(tmp_path):
    steps = "[{cmd: 'exit 3'}, {cmd: 'echo a b | wc -w', expect_gt: 1}]"
    own = declared(read_document(needing(f"{{compositions: [{{name: both, steps: {steps}}}]}}")))
    findings, results = exercise(own, runner(tmp_path, []))
    assert [finding.check for finding in findings] == ["compositions_pass"]
    assert [step["passed"] for step in results[0]["steps"]] == [False, True]


TOOL = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-q", "--quiet", action="store_true")
parser.add_subparsers().add_parser("build").add_argument("--output")
parser.parse_args()
"""


def test_commands_and_flags_are_checked_against_the_help_of_allowed_tools_only(tmp_path):
    body = """Run `python3 $SKILL/tool.py -q build --output <file>` or `other --flag`.
```bash
$ python tool.py build \\
    --outfile x | git commit -am "a --b" --no-verify --amnd
python tool.py biuld; git log --oneline; git stash pop
```
```python
python tool.py --not-a-command
```
"""
    skill, ran = skill_of(body, **{"tool.py": TOOL}), []
    skill.write_to(tmp_path)
    manuals = Manuals(["tool.py", "git"], runner(tmp_path, ran))
    assert [(finding.line, finding.message) for finding in manuals.mismatches(skill)] == [
        (8, "`tool.py build --help` lists no --outfile. The nearest is --output."),
        (8, "`git commit --help` lists no --amnd. The nearest is --amend."),
        (10, "`tool.py --help` lists no command biuld. The nearest is build."),
    ]
    assert manuals.unverified == {"git log"}
    assert all(command[-1] in ("--help", "-h", "--all") and command[0] != "other" for command in ran)


def test_links_are_asked_for_only_on_the_hosts_of_the_owners_version():
    with pages() as (root, asked):
        skill = skill_of(f"See {root}/200, [a]({root}/301), <{root}/503>, {root}/{{id}} and\n{root}/404.\n")
        web = Web({host(root)})
        assert [(finding.line, finding.key) for finding in web.mismatches(skill)] == [(7, f"{root}/404")]
        assert web.unverified == {f"{root}/503"}
        assert all("new host" in finding.message for finding in Web(()).mismatches(skill))
    assert sorted(asked) == ["/200", "/301", "/404", "/503"]
