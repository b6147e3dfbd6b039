"""Copies of a version on ordinary machines: other file systems, full disks, and repositories that git refuses."""

import errno
import os
import tempfile

import pytest
from support.climb import make, to, verdicts

from keepgain.errors import InputError
from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.git import GitError, run_git
from keepgain.workspace.site import Site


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
