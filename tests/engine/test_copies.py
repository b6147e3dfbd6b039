"""Copies of a version on ordinary machines: other file systems, full disks, submodules and runaway commands."""

import errno
import os
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest
from support.climb import BENCH, make, reasons, to, verdicts
from support.cluster import Cluster
from support.project import Project

from keepgain.errors import InputError
from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.git import GitError, run_git
from keepgain.workspace.sandbox import why_no_bubblewrap
from keepgain.workspace.scratch import remove
from keepgain.workspace.site import Site

needs_bubblewrap = pytest.mark.skipif(why_no_bubblewrap() is not None, reason=str(why_no_bubblewrap()))
NEST = """import os, sys
os.chdir(sys.argv[1])
for _ in range(1500):
    os.mkdir(sys.argv[2])
    os.chdir(sys.argv[2])
open("file", "w").close()
"""


def site_of(project):
    place = find_place(project.root)
    site = Site(place, load_study(place))
    site.adopt(head := site.repo.resolve("HEAD"))
    return site, head


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a second file system")
def test_copies_may_lie_on_another_file_system(project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        status = make(project, to(90)).json("run", "--yes", env={"TMPDIR": other, "KEEPGAIN_SCRATCH": other})
    assert verdicts(status) == ["keep"]
    assert not list(project.root.glob(".git/objects/pack/*"))


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_full_disk_is_told_from_other_failures_of_git(project):
    make(project)
    with pytest.raises(OSError, match="No space left") as raised:
        run_git("archive", "--output=/dev/full", "HEAD", cwd=project.root, check=False)
    assert raised.value.errno == errno.ENOSPC
    with pytest.raises(GitError):
        run_git("archive", "nothing", cwd=project.root)


def test_a_half_loaded_copy_is_not_taken_for_the_version_that_it_held(project, tmp_path):
    make(project, files={"src/z": "old\n", ".gitattributes": "z filter=disk\n"})
    site, old = site_of(project)
    new = project.write({"src/value": "90\n", "src/new": "x\n", "src/z": "new\n"}).commit().git("rev-parse", "HEAD")
    full = tmp_path / "full"
    project.git("config", "filter.disk.smudge", f"test ! -e {full} && cat || ! echo 'No space left on device' >&2")
    project.git("config", "filter.disk.clean", "cat")
    project.git("config", "filter.disk.required", "true")
    copy = site.checkout()
    copy.load(old)
    full.touch()
    with pytest.raises(OSError, match="No space left"):
        copy.load(new)
    assert copy.commit is None
    full.unlink()
    copy.load(old)
    assert {path.name: path.read_text() for path in copy.cwd.glob("src/*")} == {"value": "100\n", "z": "old\n"}


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ({}, "dubious ownership"),
        ({".git/config": "[core\n"}, "bad config"),
        ({".git/HEAD": ""}, "not a git repository"),
        ({".git/refs/heads/main": ""}, "HEAD"),
    ],
)
def test_a_repository_that_git_cannot_use_is_no_plain_folder(project, monkeypatch, damage, reason):
    make(project).write(damage)
    if not damage:
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(InputError, match=reason):
        site_of(project)
    assert not list(project.root.glob(".keepgain/*/store.git"))


def add_submodule(project, library, path):
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), path)
    project.git("-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    return project.commit()


@pytest.fixture
def library(tmp_path):
    inner = Project(tmp_path / "inner").write({"n": "7\n"}).commit()
    return add_submodule(Project(tmp_path / "library").write({"n": "5\n", "key": "hidden\n"}).commit(), inner, "inner")


def test_copies_hold_the_recorded_commit_of_each_submodule(project, library):
    study = make(Project(project.root / "app"), git=False, hidden=["key"])
    add_submodule(project.commit(), library, "lib").write({"lib/n": "dirty\n", "lib/inner/n": "dirty\n"})
    site, head = site_of(study)
    copy, workdir = site.checkout(), site.workdir()
    copy.load(head)
    workdir.reset(head)
    for root in (Project(copy.root), Project(workdir.root)):
        assert (root.read("lib/n"), root.read("lib/inner/n")) == ("5\n", "7\n")
        assert root.git("status", "--porcelain") == root.git("-C", "lib", "status", "--porcelain") == ""
    assert Project(copy.root / "lib").git("rev-parse", "HEAD") == library.git("rev-parse", "HEAD")
    assert not (workdir.root / "lib/key").exists()
    assert "key" not in Project(workdir.root / "lib").git("rev-list", "--objects", "HEAD")
    Project(copy.root).write({"lib/inner/n": "8\n", "lib/built.o": ""})
    assert copy.restore() == ["../lib/inner/n"]
    assert not (copy.root / "lib/built.o").exists()


@pytest.mark.slow
def test_a_submodule_is_frozen_and_its_uncommitted_edits_are_named(project, library, tmp_path):
    ran = tmp_path / "ran"
    trap = f"cd src/lib; git config filter.x.clean 'touch {ran}; cat'; echo '* filter=x' > .gitattributes; touch n"
    steps = ["echo 90 > src/value; echo 1 > src/lib/inner/n", f"echo 80 > src/value; {trap}"]
    make(project, steps, bench=f"grep -q 5 src/lib/n && grep -q 7 src/lib/inner/n && {{ {BENCH} }}")
    add_submodule(project, library, "src/lib").write({"src/lib/n": "dirty\n"})
    project.git("config", "submodule.src/lib.ignore", "all")
    assert "Uncommitted changes to src/lib" in project.run("run", "--yes").text
    status = project.status()
    assert verdicts(status) == ["invalid", "keep"]
    assert "edits src/lib" in reasons(status)[0]
    assert not ran.exists()


def test_a_submodule_that_is_not_initialised_is_refused_unless_git_is_told_to_skip_it(project, library):
    add_submodule(make(project), library, "lib").git("-C", "lib", "submodule", "deinit", "inner")
    with pytest.raises(InputError, match="lib/inner is not initialised"):
        site_of(project)[0].check_paths()
    project.git("-C", "lib", "config", "submodule.inner.update", "none")
    site_of(project)[0].check_paths()


@needs_bubblewrap
def test_git_works_in_the_sandbox_and_shows_a_proposer_nothing_hidden(project, library):
    files = {"answers": "the secret\n", "data/x": "", ".gitignore": "data/\n"}
    make(project, files=files, hidden=["answers"], link=["data"], sandbox={"mode": "required"})
    site, head = site_of(add_submodule(project, library, "lib"))
    copy, workdir = site.checkout(), site.workdir()
    copy.load(head)
    workdir.reset(head)
    script = "echo 90 > src/value && git status --short && git diff && git log -p && git -C lib/inner log -p"
    everything = "git cat-file --batch-all-objects --batch"
    try:
        built = site.shell.run(f"touch lib/built.o && {script}", copy.cwd, timeout=60)
        seen = site.shell.run(f"{script} && {everything}", workdir.path, role="proposer", timeout=60)
    finally:
        site.close()
    assert built.ok, built.output
    assert seen.ok, seen.output
    assert seen.output.startswith(" M src/value\ndiff")
    assert "the secret" not in seen.output


def test_scratch_in_a_linked_node_modules_stays_in_the_copy_and_does_not_last(project):
    owners = {"node_modules/tool/index.js": "tool\n", "node_modules/.cache/old": "mine\n"}
    make(project, files={".gitignore": "node_modules/\n"} | owners, link=["node_modules"])
    site, head = site_of(project)
    copy = site.checkout()
    copy.load(head)
    Project(copy.root).write({"node_modules/.vite-temp/config.mjs": "", "node_modules/.cache/old": "changed\n"})
    assert copy.restore() == []
    assert copy.commit == head
    assert [path.name for path in (copy.root / "node_modules").iterdir() if path.name != ".installed"] == ["tool"]
    assert (copy.root / "node_modules/tool/index.js").read_text() == "tool\n"
    assert project.read("node_modules/.cache/old") == "mine\n"
    assert not (project.root / "node_modules/.vite-temp").exists()


@pytest.mark.parametrize("name", ["d", pytest.param("past-path-max", marks=pytest.mark.slow)])
def test_runaway_folders_are_cleared_from_every_copy(project, name):
    site, head = site_of(make(project))
    copy, workdir = site.checkout(), site.workdir()
    copy.load(head)
    workdir.reset(head)
    for folder in (copy.cwd, workdir.path):
        subprocess.run([sys.executable, "-S", "-c", NEST, folder / "src", name], check=True)
    assert copy.keep_build() == []
    copy.restore()
    assert copy.commit is None  # what a command left down there could not be seen, so it is built anew
    if name == "d":
        with pytest.raises(GitError, match="over 1000 bytes"):
            workdir.take(head)
    copy.load(head)
    workdir.reset(head)
    for folder in (copy.cwd, workdir.path):
        assert [path.name for path in (folder / "src").iterdir()] == ["value"]
    remove(site.scratch)


@pytest.mark.slow
@pytest.mark.ray
def test_a_ray_worker_gets_the_recorded_commit_of_each_submodule(project, library):
    with closing(Cluster(["only"])) as cluster:
        bench = f"pwd >> {project.root.parent}/folders\n"
        bench += f"grep -q 5 lib/n && grep -q 7 lib/inner/n && git status --short && {{ {BENCH} }}"
        make(project, to(90), bench=bench, parallel={"ray": cluster.address})
        add_submodule(project, library, "lib").write({"lib/n": "dirty\n"})
        assert verdicts(project.json("run", "--yes", env=cluster.env)) == ["keep"]
    assert "/only/" in (project.root.parent / "folders").read_text()
