"""A kit's promotion under a full disk and a power cut, at each of its renames."""

import errno
import os
import shutil

import pytest
from support.kit import BETTER, SMALL, answer, approval, cases, job, write_kit
from support.server import Server

from keepgain.errors import Blocked, KeepgainError
from keepgain.presets.kit.promotion import promote_kit
from keepgain.study.place import find_place


def files(project):
    paths = [project.root / "baseline-skill.txt", *project.root.glob("results/**/*")]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.slow
def test_a_fault_at_any_rename_is_undone_or_completed_by_a_retry(project, monkeypatch, tmp_path):
    with Server(answer) as server:
        write_kit(project, cases(4), **SMALL).run("prepare", env=job(server))
        project.run("execute", env=job(server))
    place, approved, replace = find_place(project.root), approval(project), os.replace
    before, saved = files(project), shutil.copytree(project.root, tmp_path / "saved")
    for name in ("approvals/2001.json", "promotions/2001.json", "baseline-skill.txt", "state.json"):
        for killed in (False, True):

            def faulty(source, target, name=name, killed=killed):
                if not str(target).endswith(name):
                    return replace(source, target)
                if killed:
                    os._exit(0)
                raise OSError(errno.ENOSPC, "No space left on device")

            shutil.rmtree(project.root)
            shutil.copytree(saved, project.root)
            with monkeypatch.context() as patch, pytest.raises(KeepgainError if killed else Blocked):
                patch.setattr(os, "replace", faulty)
                promote_kit(place, approved)
            assert killed or files(project) == before
            promote_kit(place, approved)
            assert project.read("baseline-skill.txt") == BETTER
    project.run("verify")
