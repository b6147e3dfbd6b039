"""What a sandboxed command is shown. Every file and variable here is made up by the test."""

import os
import re
import socket
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

import pytest
from support.climb import make
from support.project import Project

from keepgain.engine.preflight import withheld_row
from keepgain.models.agent.run import Agent
from keepgain.proposers.command import CommandEdits
from keepgain.study.load import load_study
from keepgain.study.place import Place
from keepgain.workspace.sandbox import why_no_bubblewrap
from keepgain.workspace.site import Site
from keepgain.workspace.variables import is_ordinary

pytestmark = pytest.mark.skipif(
    why_no_bubblewrap() is not None and not os.environ.get("CI"), reason=str(why_no_bubblewrap())
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    for name in ("CARGO_HOME", "PYENV_ROOT", "XDG_CACHE_HOME", "XDG_DATA_HOME", "PYTHONUSERBASE"):
        monkeypatch.delenv(name, raising=False)
    return Project(tmp_path / "home")


@pytest.fixture
def study(project, home):
    """Writes a study, and gives a function that runs a command in a copy of it. Its `site` is the study's."""
    sites = []

    def begin(untracked=None, sandbox=None, files=None, **tables):
        files = {".gitignore": ".env*\n.venv\ndata\n"} | (files or {})
        make(project, files=files, sandbox={"mode": "required"} | (sandbox or {}), **tables).write(untracked or {})
        place = Place(project.root / "keepgain.toml")
        sites.append(site := Site(place, load_study(place)))
        site.adopt(commit := project.git("rev-parse", "HEAD"))
        (copy := site.checkout()).load(commit)

        def run(command, **options):
            return site.shell.run(command, copy.cwd, timeout=60, **options)

        run.site = site
        return run

    yield begin
    for site in sites:
        site.close()


def shown(run, paths, **options):
    script = "".join(f"grep -qs . '{path}' && echo '{path}'\n" for path in paths)
    return [Path(line) for line in run(script, **options).stdout.splitlines()]


def suggested(text):
    """The lines that a message says to put under [sandbox]."""
    return tomllib.loads("\n".join(re.findall(r"`(\w+ = \[.*?\])`", text)))


@pytest.mark.parametrize("role", ["candidate", "proposer"])
def test_home_data_and_untracked_files_are_closed(study, project, home, tmp_path, monkeypatch, role):
    names = [
        ".npmrc",
        ".pgpass",
        "work/.env",
        ".cargo/credentials.toml",
        ".local/share/keyrings/a",
        "share/a",
        "../data/a",
    ]
    tools = {"bin/one": "#!/bin/sh\n", ".local/bin/two": "#!/bin/sh\n", ".cargo/bin/three": "#!/bin/sh\n"}
    home.write(dict.fromkeys(names, "planted") | tools | {".cargo/registry/crate": "code"})
    folders = [home.root, project.root, *((home.root / name).parent for name in tools)]
    monkeypatch.setenv("PATH", os.pathsep.join(["/usr/bin", "/bin", *map(str, folders)]))
    monkeypatch.setenv("npm_config_userconfig", str(home.root / ".npmrc"))
    monkeypatch.chdir(home.root)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("service.sock")
        run = study({".env.local": "planted", "data/a": "planted"})
        assert run("one && two && three && test ! -e ~/service.sock", role=role).ok
    paths = [*(home.root / name for name in names), project.root / ".env.local", project.root / "data/a"]
    assert shown(run, [*paths, home.root / ".cargo/registry/crate"], role=role) == [home.root / ".cargo/registry/crate"]


def test_toolchains_work_through_symlinks_and_venvs(study, project, home, monkeypatch):
    home.write(
        {
            ".sdk/tool/1.2/bin/tool": '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/part"\n',
            ".sdk/tool/1.2/lib/part": "tool\n",
            ".sdk/tool/1.2/.env": "planted\n",
            "elsewhere/extra.py": "print('extra')\n",
            "elsewhere/.env.local": "planted\n",
            "libraries/a.so": "library\n",
        }
    )
    (home.root / ".sdk/tool/current").symlink_to("1.2")
    (home.root / "bin").mkdir()
    (home.root / "bin/tool").symlink_to(home.root / ".sdk/tool/current/bin/tool")
    venv.create(project.root / ".venv", symlinks=True)
    packages = next((project.root / ".venv").glob("lib/*/site-packages"))
    (packages / "more.pth").write_text(f"{home.root}/elsewhere\n{project.root}/src\n")
    monkeypatch.setenv("PATH", f"{home.root}/bin:/usr/bin:/bin")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{home.root}/libraries:{os.environ.get('LD_LIBRARY_PATH', '')}")
    run = study(link=[".venv"], files={"src/mine.py": "pass\n"})
    assert shown(run, [home.root / "elsewhere/.env.local", home.root / ".sdk/tool/1.2/.env"]) == []
    done = run("tool; .venv/bin/python -c 'import extra'; cat ~/libraries/a.so; touch ~/.cache/a")
    assert done.ok and done.stdout == "tool\nextra\nlibrary\n"
    project.write({"src/mine.py": "raise SystemExit('the checkout')\n"})
    assert run(".venv/bin/python -c 'import mine'").ok


@pytest.mark.parametrize(
    ("name", "value", "offline", "online"),
    [
        ("OMP_NUM_THREADS", "4", True, True),
        ("RUSTFLAGS", "-C target-cpu=native", True, True),
        ("TOKENIZERS_PARALLELISM", "false", True, True),
        ("OPENAI_BASE_URL", "http://127.0.0.1:1/v1", False, True),
        ("PIP_INDEX_URL", "https://me:made-up@example.com/simple", False, False),
        ("npm_config__auth", "made-up", False, False),
        ("MAVEN_OPTS", "-Dhttp.proxyPassword=made-up", False, False),
        ("PGPASSWORD", "made-up", False, False),
        ("ANYTHING_ELSE", "1", False, False),
    ],
)
def test_ordinary_variables(name, value, offline, online):
    assert [is_ordinary(name, value, network=network) for network in (False, True)] == [offline, online]


def test_what_the_study_names_passes(study, home, monkeypatch):
    home.write({"sets/a": "a\n", "b": "b\n", "c": "c\n", ".aws/credentials": "planted\n"})
    monkeypatch.setenv("SETS", str(home.root / "sets"))
    command = "cat $SETS/a ~/b $THIRD ~/.aws/credentials"
    assert study(measure={"command": command}, env={"THIRD": "$HOME/c"})(command).stdout == "a\nb\nc\n"


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("cat ~/sets/a", {"readable": ["~/other", "~/sets/a"]}),
        ("cat $HOME/sets/a 2> /dev/null", {"readable": ["~/other", "~/sets/a"]}),
        ("touch ~/sets/new", {"writable": ["~/sets"]}),
        (": ${BENCH_SIZE:?}", {"pass_env": ["BENCH_SIZE"]}),
        ('test "$BENCH_SIZE"', {"pass_env": ["BENCH_SIZE"]}),
    ],
)
def test_a_failure_gives_the_line_that_mends_it(study, home, monkeypatch, script, lines):
    home.write({"sets/a": "a\n"})
    monkeypatch.setenv("BENCH_SIZE", "9")
    run = study(bench=script, sandbox={"readable": ["~/other"]})
    failed = run("sh bench.sh")
    assert not failed.ok and suggested(run.site.shell.sandbox.advice(failed.output)) == lines
    assert study(bench=script, sandbox=lines)("sh bench.sh").ok


def test_a_script_outside_the_project_is_searched_and_its_folder_offered(study, home, monkeypatch):
    home.write({"bench/run.py": "import os, helper\nos.environ.get('BENCH_SIZE')\n", "bench/helper.py": "pass\n"})
    monkeypatch.setenv("BENCH_SIZE", "9")
    command = f"{os.path.realpath(sys.executable)} -S ~/bench/run.py"
    run = study(measure={"command": command})
    assert suggested(withheld_row(run.site)) == {"pass_env": ["BENCH_SIZE"]}
    assert suggested(run.site.shell.sandbox.advice(run(command).output)) == {"readable": ["~/bench"]}


@pytest.mark.parametrize("mode", ["required", pytest.param("off", marks=pytest.mark.slow)])
def test_what_would_be_silently_absent_is_named_before_anything_is_paid(study, project, home, monkeypatch, mode):
    home.write({"sets/a": "a\n"})
    monkeypatch.setenv("BENCH_SIZE", "9")
    monkeypatch.setenv("IN_THE_MANUAL", "1")
    options = {"bench": "echo ms: ${BENCH_SIZE:-1}; cat ~/sets/a", "files": {"README.md": "IN_THE_MANUAL"}}
    lines = {"pass_env": ["BENCH_SIZE"]} | ({} if mode == "off" else {"readable": ["~/sets/a"]})
    assert suggested(withheld_row(study(**options, sandbox={"mode": mode}).site)) == lines
    options |= {"measure": {"usd": 1.0}, "budget": {"usd": 50.0, "experiments": 1}}
    assert suggested(make(project, **options, sandbox={"mode": mode}).run("run", "--yes", status=2).stderr) == lines
    assert not list(project.root.glob(".keepgain/*/ledgers/*"))
    assert "Withheld" in make(project, **options, sandbox={"mode": mode} | lines).run("check").stdout


def test_the_check_of_a_case_study_is_tried_before_anything_is_paid(project, home):
    home.write({"sets/a": "a\n"})
    cases = "text,label\n" + "".join(f"text number {n},{'ab'[n % 2]}\n" for n in range(200))
    measure = {"cases": "cases.csv", "input": "text", "expected": "label", "metric": None, "direction": None}
    options = {"files": {"cases.csv": cases}, "measure": measure, "sandbox": {"mode": "required"}}
    make(project, **options, checks=[{"command": "cat $(printf '%s/sets/a' ~)"}])
    assert suggested(project.run("check", status=2).stderr) == {"readable": ["~/sets/a"]}
    make(project, **options, checks=[{"command": "false"}]).run("check")


def test_no_setting_shows_hidden_files_to_what_a_proposer_hears_from(study, project):
    options = {"files": {"held/a": "planted"}, "hidden": ["held/", "data/"], "link": ["data"]}
    run = study({"data/a": "planted"}, {"readable": ["."]}, **options)
    paths = [project.root / "held/a", project.root / "data/a"]
    assert shown(run, paths) == paths
    for workdir in (run.site.workdir(), run.site.workdir("mounted")):
        workdir.reset(project.git("rev-parse", "HEAD"))
        for role in ("proposer", "profiler"):
            script = f"cat {paths[0]} {paths[1]}; git -C {project.root} cat-file --batch-all-objects --batch"
            assert "planted" not in run.site.shell.run(script, workdir.path, timeout=60, role=role).stdout


def test_a_proposer_gets_the_logins_that_it_is_handed(study, home):
    home.write({".tool/login": "login\n", ".tool/history": "planted\n"})
    folder = home.root / ".tool"
    script = "cat ~/.tool/login ~/.tool/history; touch ~/.tool.lock && echo new > ~/.tool/login"
    done = study()(script, role="proposer", writable=[folder], covered=[folder / "history"])
    assert done.ok and done.stdout == "login\n"
    assert home.read(".tool/login") == "new\n" and not (home.root / ".tool.lock").exists()


def test_a_run_that_began_with_everything_shown_goes_on_so(study, home, monkeypatch):
    home.write({"sets/a": "a\n", ".ssh/id": "planted\n"})
    monkeypatch.setenv("BENCH_SIZE", "9")
    monkeypatch.setenv("MY_TOKEN", "planted")
    run = study()
    run.site.shell.sandbox.closed = False
    done = run("cat ~/sets/a ~/.ssh/id; echo $BENCH_SIZE$MY_TOKEN; touch ~/new || touch here")
    assert done.ok and done.stdout == "a\n9\n" and not (home.root / "new").exists()


@pytest.mark.slow
@pytest.mark.parametrize("closed", [True, False])
def test_only_a_run_that_began_by_timing_the_sandboxs_start_goes_on_so(study, tmp_path, closed):
    (tmp_path / "bwrap").write_text('#!/bin/bash\nsleep 1\nexec bwrap "$@"\n')
    (tmp_path / "bwrap").chmod(0o755)
    run = study()
    sandbox = run.site.shell.sandbox
    sandbox.closed, sandbox._bwrap = closed, str(tmp_path / "bwrap")
    done = run("true")
    assert (done.ok, done.seconds < 1) == (True, closed)


def test_copies_may_lie_in_shared_memory(study, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        monkeypatch.setenv("KEEPGAIN_SCRATCH", scratch)
        done = study(sandbox={"readable": ["/dev", "/proc"]})("echo > /dev/null && cat src/value /proc/1/comm")
        assert done.stdout == "100\nbwrap\n"


def test_the_plan_tells_what_stays_in_reach(study, home, monkeypatch):
    home.write({"bin/claude": "#!/bin/sh\n"})
    monkeypatch.setenv("PATH", f"{home.root}/bin:/usr/bin:/bin")
    monkeypatch.setenv("SOME_API_KEY", "made-up")
    run = study(files={"committed.key": "planted\n"})
    assert run("cat committed.key; echo $SOME_API_KEY").stdout == "planted\n\n"
    assert "all files but the committed ones" in withheld_row(run.site)
    assert run("echo $SOME_API_KEY", role="proposer").stdout.strip()
    assert "API keys included" in CommandEdits(run.site, run.site.study.proposer[0]).describe()
    assert "API keys included" in Agent(run.site, "claude", "target", timeout=60).describe()


@pytest.mark.slow
def test_the_plan_shows_the_limit_on_memory(project):
    assert re.search("Memory limit +1,500 MB", make(project, sandbox={"memory_mb": 1500}).run("check").stdout)
