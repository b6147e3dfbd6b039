"""A GitHub repository and its runners, as far as keepgain's workflow uses them: a bare remote, and the YAML's steps."""

import itertools
import json
import os
import re
import subprocess
import zipfile

import yaml

from support.project import Project

TOKEN = "push-token-0123456789"
WORKFLOW = ".github/workflows/autoresearch.yml"


class GitHub:
    def __init__(self, folder, owner):
        self.folder, self.owner, self.secrets = folder, owner, {}
        self.remote = Project(folder / "owner" / "repo.git")
        self.remote.git("init", "-q", "--bare", "-b", "main")
        self._ids = itertools.count(9001)
        self._clones = itertools.count()
        owner.commit().git("remote", "add", "origin", str(self.remote.root))
        owner.git("push", "-q", "-u", "origin", "main")

    @property
    def tip(self):
        return self.remote.git("rev-parse", "main")

    def files(self):
        return self.remote.git("ls-tree", "-r", "--name-only", "main").split("\n")

    def log(self):
        return self.remote.git("log", "--format=%s", "main").split("\n")

    def publish(self, project=None):
        (project or self.owner).commit().git("push", "-q")

    def clone(self, *options):
        project = Project(self.folder / f"clone-{next(self._clones)}")
        project.git("clone", "-q", *options, self.remote.root.as_uri(), ".")
        return project

    def job(self, *, rerun=None, event="workflow_dispatch", private=True, workflow=WORKFLOW):
        """A re-run keeps its run's id, commit and so workflow."""
        run, attempt, sha = (rerun.run, rerun.attempt + 1, rerun.sha) if rerun else (str(next(self._ids)), 1, self.tip)
        return Job(self, run, attempt, sha, event, private, workflow)


class Job:
    def __init__(self, github, run, attempt, sha, event, private, workflow):
        self.github, self.run, self.attempt, self.sha = github, run, attempt, sha
        self.folder = github.folder / f"job-{run}-{attempt}"
        self.workspace = Project(self.folder / "workspace")
        self.artifact = self.folder / "artifact.zip"
        self.steps = yaml.safe_load(github.remote.git("show", f"{sha}:{workflow}"))["jobs"]["experiment"]["steps"]
        self.failed, self.outcomes, self.output, self.process, self.lost = [], {}, "", None, False
        (self.folder / "event.json").write_text(json.dumps({"repository": {"private": private}}))
        self.env = {
            **{"GITHUB_RUN_ID": run, "GITHUB_RUN_ATTEMPT": str(attempt), "GITHUB_SHA": sha},
            **{"GITHUB_REPOSITORY": "owner/repo", "GITHUB_REF": "refs/heads/main", "GITHUB_EVENT_NAME": event},
            "GITHUB_EVENT_PATH": str(self.folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md"),
        }

    @property
    def summary(self):
        return (self.folder / "summary.md").read_text()

    def go(self, until=None):
        """Run the steps that are left, or those before the one whose name starts with `until`."""
        while self.steps and not self.lost and not (until and self.steps[0].get("name", "").startswith(until)):
            step = self.steps.pop(0)
            if self._wanted(step.get("if")):
                succeeded = self._shell(step) if "run" in step else self._action(step)
                self.outcomes[step.get("id")] = "success" if succeeded else "failure"
                self.failed += [] if succeeded else [step["name"]]
        return self

    def kill(self, *, runner):
        """End the step's process, or the whole runner, which then runs no further step."""
        self.lost = runner
        self.process.kill()

    def _wanted(self, condition):
        return {
            None: not self.failed,
            "always()": True,
            "always() && steps.marker.outcome == 'success'": self.outcomes.get("marker") == "success",
            "runner.environment == 'github-hosted' && runner.os == 'Linux'": False,
        }[condition]

    def _expand(self, text):
        values = {"github.token": TOKEN, "github.ref": "refs/heads/main"}
        values |= {f"secrets.{name}": value for name, value in self.github.secrets.items()}
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: values[match[1]], str(text))

    def _shell(self, step):
        env = os.environ | self.env | {name: self._expand(value) for name, value in step.get("env", {}).items()}
        script = self._expand(step["run"])
        if "pip install" in script:  # the keepgain under test is installed already
            script = 'test -n "$SOURCE"'
        self.process = subprocess.Popen(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=self.workspace.root,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.output += self.process.communicate(timeout=240)[0]
        assert "Traceback" not in self.output, self.output
        return self.process.returncode == 0

    def _action(self, step):
        name, given = step["uses"].partition("@")[0], step["with"]
        if name == "actions/checkout":
            assert (given["persist-credentials"], given["fetch-depth"]) == (False, 0)
            self.workspace.git("clone", "-q", self.github.remote.root.as_uri(), ".")
            self.workspace.git("checkout", "-q", "-B", "main", self._expand(given.get("ref", self.sha)))
        elif name == "actions/upload-artifact":
            root = self.workspace.root / given["path"]
            with zipfile.ZipFile(self.artifact, "w") as archive:
                for path in root.rglob("[!.]*"):
                    archive.write(path, path.relative_to(root))
        else:
            assert name == "actions/setup-python"
        return True
