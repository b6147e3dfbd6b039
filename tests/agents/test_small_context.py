"""A proposer whose server has less room than its brief needs, or leaves its reasoning in the reply."""

import pytest
from studies import make, open_site
from support.server import Fail, Say, Server

from keepgain.errors import Blocked
from keepgain.proposers.base import Task
from keepgain.proposers.code.proposer import CodeEdits
from keepgain.store.state import RunState

BIG = "def hot_loop():\n    slow()\n" + "".join(f"def step_{n}(value):\n    return value + {n}\n" for n in range(900))
BRIEF = "Speed up hot_loop in src/big.py.\n" + "An earlier experiment did not help.\n" * 300
TOO_LONG = Fail(400, "exceed_context_size_error", "the request exceeds the available context size")


def edit(new):
    return f"src/big.py\n<<<<<<< SEARCH\n    slow()\n=======\n    {new}()\n>>>>>>> REPLACE\n"


def study(project, server):
    make(project, '{ kind = "model", model = "m" }', files={"src/big.py": BIG})
    return project.write({"keepgain.toml": project.read("keepgain.toml") + server.table("m")}).commit()


def propose(project, n=1):
    project.write({"src/big.py": BIG})
    site = open_site(project)
    task = Task(n, project.root, BRIEF, project.root / "brief", None, 0, RunState(), None)
    CodeEdits(site, site.study.proposer[0]).propose(task)
    return project.read("src/big.py")


@pytest.mark.parametrize("overflow", [TOO_LONG, Say(edit("blind"), usage=(2050, 20))], ids=["refused", "truncated"])
def test_the_brief_and_files_shrink_until_they_fit_and_a_resume_buys_no_edit_again(project, overflow):
    def script(call):
        if len(call.text) > 4 * 4096:
            return overflow
        return "FILE: src/big.py" if "Choose what to read" in call.user else edit("fast")

    with Server(script) as server:
        assert propose(study(project, server)) == BIG.replace("slow", "fast")
        assert "slow()" in server.calls[-1].user
        sent = len(server.calls)
        assert propose(project) == BIG.replace("slow", "fast")
        assert len(server.calls) == sent
        propose(project, n=2)
    assert all(len(call.text) <= 4 * 4096 for call in server.calls[sent:])


def test_a_context_that_nothing_fits_blocks_the_run(project):
    with Server(lambda call: TOO_LONG) as server, pytest.raises(Blocked, match="larger context"):
        propose(study(project, server))


def test_an_edit_that_was_only_considered_is_not_applied(project):
    with Server(lambda call: f"<think>\n{edit('draft')}</think>\n{edit('fast')}") as server:
        assert propose(study(project, server)) == BIG.replace("slow", "fast")
