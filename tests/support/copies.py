"""A study's copies, driven in the test's own process."""

import os
from contextlib import closing, contextmanager

import pytest

from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.sandbox import why_no_bubblewrap
from keepgain.workspace.site import Site
from keepgain.workspace.versions import find_repo

needs_bubblewrap = pytest.mark.skipif(
    why_no_bubblewrap() is not None and not os.environ.get("CI"), reason=str(why_no_bubblewrap())
)
MODES = ["off", pytest.param("required", marks=needs_bubblewrap)]


@contextmanager
def opened(project):
    """Gives the study's site and its baseline."""
    place = find_place(project.root)
    with closing(Site(place, load_study(place))) as site:
        site.adopt(head := site.repo.resolve("HEAD"))
        yield site, head


def version(project, parent, files):
    """A commit that changes these files of `parent`. The owner's checkout stays as it is."""
    repo = find_repo(project.root)
    blobs = {path: repo.text("hash-object", "-w", "--stdin", data=text.encode()) for path, text in files.items()}
    return repo.commit(repo.edited(parent, {path: ("100644", blob) for path, blob in blobs.items()}), "edit", parent)
