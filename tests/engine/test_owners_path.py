"""Whatever leads to the owner's checkout leads to the version under test instead, with the sandbox and without it."""

import json
import os
import shutil
import subprocess
import venv
from pathlib import Path

import pytest
from support.climb import climb, make, verdicts
from support.copies import MODES, needs_bubblewrap, opened
from support.project import Project

from keepgain.engine.copies_plan import refuse_wrong_commands
from keepgain.errors import InputError
from keepgain.presets import make_measure

FINDER = """import importlib.util, sys
MAPPING = {'speed': '%s'}
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py') if name in MAPPING else None
sys.meta_path.append(Finder)
"""
SPEED = {"src/speed/__init__.py": "MS = 100\nRIGHT = True\n", ".gitignore": ".venv\n_version.py\nnode_modules\n.env\n"}
SHOW = "-c 'import speed; print(\"ms:\", speed.MS)'"


def install(project, folder, style="pth"):
    """A venv in which the project is installed editable."""
    venv.create(folder, symlinks=True)
    packages = Project(next(folder.glob("lib/python*/site-packages")))
    if style == "pth":
        return packages.write({"__editable__.speed.pth": f"{project.root / 'src'}\n"})
    finder = {"__editable___speed_finder.py": FINDER % (project.root / "src/speed")}
    return packages.write(finder | {"__editable__.speed.pth": "import __editable___speed_finder\n"})


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("where", "style"),
    [("inside", "finder"), ("outside", "pth"), pytest.param("active", "finder", marks=pytest.mark.slow)],
)
def test_an_editable_install_imports_the_copy(project, tmp_path, monkeypatch, mode, where, style):
    folder = project.root / ".venv" if where == "inside" else tmp_path / "env"
    python = {"inside": ".venv/bin/python", "outside": f"{folder}/bin/python", "active": "python"}[where]
    if where == "active":
        monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    make(project, bench=f"{python} {SHOW}", files=SPEED, sandbox={"mode": mode})
    install(project, folder, style)
    project.write({"src/speed/__init__.py": "MS = 'the checkout'\n"})
    with opened(project) as (site, head):
        (copy := site.checkout()).load(head)
        assert site.shell.run("sh bench.sh", copy.cwd, timeout=60).output == "ms: 100\n"
        (workdir := site.workdir("work-0")).reset(head)
        (workdir.path / "src/speed/__init__.py").write_text("MS = 7\n")
        assert site.shell.run("sh bench.sh", workdir.path, role="proposer", timeout=60).output == "ms: 7\n"
        assert [change.path for change in workdir.take(head).changes] == ["src/speed/__init__.py"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_an_edit_that_breaks_an_editable_install_is_invalid(project, mode):
    steps = [f"printf 'MS = {ms}\\nRIGHT = {right}\\n' > src/speed/__init__.py" for ms, right in ((50, 0), (90, 1))]
    checks = [{"command": ".venv/bin/python -c 'import speed; assert speed.RIGHT'"}]
    install(project, project.root / ".venv")
    status = climb(project, steps, bench=f".venv/bin/python {SHOW}", files=SPEED, checks=checks, sandbox={"mode": mode})
    assert verdicts(status) == ["invalid", "keep"]
    assert not list(project.root.rglob("*.pyc"))


@needs_bubblewrap
def test_a_copy_lies_at_the_owners_path_with_dependencies_and_no_secrets(project):
    study = make(
        Project(project.root / "app"), git=False, files=SPEED, sandbox={"mode": "required"}, env={"R": "{root}"}
    )
    project.commit().write(
        {"vendor/a": "a\n", "vendor/.env": "planted\n", "app/.env": "planted\n", "notes": "planted\n"}
    )
    study.write({"src/speed/_version.py": "V = 1\n", "src/value": "dirty\n"})
    script = f"pwd; echo $R; cat ../vendor/a src/speed/_version.py {study.root}/src/value"
    script += "; git status -s; git log --format=%s"
    with opened(study) as (site, head):
        (copy := site.checkout()).load(head)
        seen = site.shell.run(script, copy.cwd, timeout=60).output
        assert seen == f"{study.root}\n{study.root}\na\nV = 1\n100\nwork\n"
        assert site.shell.run("grep -rs planted ..", copy.cwd, timeout=60).stdout == ""
        assert "Read-only" in site.shell.run("touch ../vendor/b", copy.cwd, timeout=60).output
        assert copy.restore() == [] and copy.left == []


@needs_bubblewrap
def test_the_owners_own_build_is_not_shown_though_it_is_on_the_path(project, monkeypatch):
    make(project, files={".gitignore": "build\ntools\n"}, sandbox={"mode": "required"})
    project.write({"build/bin/program": "#!/bin/sh\n", "tools/bin/tool": "#!/bin/sh\necho tool\n"})
    monkeypatch.setenv("PATH", f"{project.root}/build/bin:{project.root}/tools/bin:{os.environ['PATH']}")
    with opened(project) as (site, head):
        (copy := site.checkout()).load(head)
        done = site.shell.run("tool; program", copy.cwd, timeout=60)
        assert (done.stdout, done.status) == ("tool\n", 127)


def test_a_dependency_that_the_build_makes_is_left_to_it(project):
    make(project, files=SPEED, measure={"build": "npm ci"}).write({"node_modules/a/index.js": "", "vendor/a": ""})
    with opened(project) as (site, _):
        assert list(site.surroundings.dependencies.shared) == ["vendor"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
@pytest.mark.parametrize("mode", MODES)
def test_a_scoped_workspace_package_is_the_copys(project, mode):
    app = "console.log(require('@acme/core'), require('outer'), require('inner'))"
    files = {".gitignore": "node_modules\n", "src/core/index.js": "module.exports = 100", "src/app/index.js": app}
    make(project, files=files, sandbox={"mode": mode})
    packages = {"node_modules/outer": "outer", "src/app/node_modules/inner": "inner"}
    project.write({f"{folder}/index.js": f"module.exports = {json.dumps(name)}" for folder, name in packages.items()})
    project.write({"src/core/index.js": "module.exports = 'the checkout'", "node_modules/.cache/old": "planted"})
    (project.root / "node_modules/@acme").mkdir()
    (project.root / "node_modules/@acme/core").symlink_to("../../src/core")
    with opened(project) as (site, head):
        (copy := site.checkout()).load(head)
        done = site.shell.run("mkdir node_modules/.vite-temp && node src/app", copy.cwd, timeout=60)
        assert done.output == "100 outer inner\n"
        assert mode == "off" or site.shell.run("grep -rs planted .", copy.cwd, timeout=60).stdout == ""
    assert not (project.root / "node_modules/.vite-temp").exists()


def test_a_command_in_bashs_syntax_is_waited_for(project):
    with opened(make(project)) as (site, head):
        (copy := site.checkout()).load(head)
        assert site.shell.run("(sleep 0.05; echo done) &> log; cat log", copy.cwd, timeout=60).stdout == "done\n"


def refusal(project):
    with opened(project) as (site, head), pytest.raises(InputError) as caught:
        refuse_wrong_commands(site, make_measure(site), head)
    return str(caught.value)


def test_a_check_with_a_way_back_is_refused_where_it_cannot_be_mended(project, tmp_path):
    install(project, tmp_path / "env")
    python = f"{tmp_path}/env/bin/python"
    unrelated = [{"command": "true"}, {"command": f"{python} -c pass"}]
    with opened(make(project, files=SPEED, checks=unrelated)) as (site, head):
        assert refuse_wrong_commands(site, make_measure(site), head) == []
    make(project, checks=[{"command": f"{python} -I {SHOW}"}])
    assert "as an editable install does" in refusal(project)
    make(project, files={"test.sh": f"grep 100 {project.root}/src/value"}, checks=[{"command": "sh test.sh"}])
    assert f"the path {project.root}/src/value" in refusal(project)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_an_installed_copy_of_the_project_is_refused_with_the_line_that_mends_it(project, mode):
    venv.create(project.root / ".venv", symlinks=True)
    Project(next(project.root.glob(".venv/lib/*/site-packages"))).write({"speed/__init__.py": "MS = 100\n"})
    options = {"files": SPEED, "checks": [{"command": f".venv/bin/python {SHOW}"}], "sandbox": {"mode": mode}}
    assert 'env = { PYTHONPATH = "{root}/src" }' in refusal(make(project, **options))
    with opened(make(project, **options, env={"PYTHONPATH": "{root}/src"})) as (site, head):
        assert refuse_wrong_commands(site, make_measure(site), head) == []


def test_an_install_of_another_clone_is_refused(project, tmp_path):
    install(Project(tmp_path / "clone").write(SPEED), project.root / ".venv")
    make(project, files=SPEED, checks=[{"command": f".venv/bin/python {SHOW}"}])
    assert f"{tmp_path}/clone/src/speed is an installed copy" in refusal(project)


def test_work_that_is_left_in_the_background_is_refused(project):
    assert "in the background" in refusal(make(project, measure={"command": "sh bench.sh &"}))
    if Path("/bin/sh").resolve().name == "dash":
        assert "bench.sh has `&>`" in refusal(make(project, bench="sleep 1 &> log"))


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_commands_in_the_working_folder_run_its_code(project, monkeypatch, mode):
    make(
        project,
        bench=f"python {SHOW}",
        files=SPEED,
        sandbox={"mode": mode},
        env={"SIZE": "9"},
        budget={"experiments": 1},
    )
    install(project, project.root / ".venv")
    assert "keepgain start" in project.run("exec", "true", status=2).stderr
    monkeypatch.setenv("PATH", f"{project.root}/.venv/bin:{os.environ['PATH']}")
    started = project.json("start", "--yes")
    assert "__editable__.speed.pth" in started["caution"] and started["exec"] == "keepgain exec --"
    folder = Project(started["workdir"]).write({"src/speed/__init__.py": "MS = 7\n"})
    assert folder.run("exec", "--", "sh", "bench.sh").stdout == "ms: 7\n"
    assert project.run("exec", "echo $SIZE; exit 5", status=5).stdout == "9\n"
    assert subprocess.check_output(f".venv/bin/python {SHOW}", shell=True, cwd=folder.root) == b"ms: 7\n"
    assert "keepgain exec" in project.run("resume").stdout
    tried = project.run("try", "-m", "seven").stdout
    assert "__editable__" not in tried
    assert [experiment["score"] for experiment in project.status()["experiments"]] == [7]
