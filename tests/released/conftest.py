import json
import tarfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from released.studies import FIXTURES, STUDIES, surroundings
from support.project import Project
from support.server import Server


class Recorded:
    """A fixture, unpacked. Calling it runs today's command line there, in this process, and gives its output."""

    def __init__(self, folder, server, capsys):
        self.project, self.server, self._capsys = Project(folder / "project"), server, capsys
        self.expected = json.loads((folder / "expected.json").read_text())
        self._paid = folder / "paid"

    def __call__(self, *arguments):
        from keepgain.cli.app import app

        self._capsys.readouterr()
        status = app(list(map(str, arguments)), prog_name="keepgain", standalone_mode=False)
        printed = self._capsys.readouterr()
        assert not status, printed.out + printed.err
        return printed.out

    def status(self):
        return json.loads(self("status", "--json"))

    def calls(self):
        """The requests, paid commands and agent runs since it was unpacked."""
        return len(self.server.calls) + len(self._paid.read_text())

    def receipts(self):
        return {path: path.read_bytes() for path in self.project.root.glob("**/calls/*/[0-9]*.json")}


@pytest.fixture
def unpack(tmp_path, monkeypatch, capsys):
    def unpack(fixture):
        name = fixture.partition("-")[0]
        with tarfile.open(FIXTURES / "released" / f"{fixture}.tar.xz") as archive:
            archive.extraction_filter = lambda entry, _: entry  # Debian 12's Python lacks the `filter` argument
            archive.extractall(tmp_path)
        server = servers.enter_context(Server(STUDIES[name].answer_today or STUDIES[name].answer))
        for variable, value in surroundings(tmp_path, name, server).items():
            monkeypatch.setenv(variable, value)
        recorded = Recorded(tmp_path, server, capsys)
        monkeypatch.chdir(recorded.project.root)
        if Path(".git").exists():
            recorded.project.git("status")  # the index knows the files by where they lay on another disk
        return recorded

    with ExitStack() as servers:
        yield unpack
