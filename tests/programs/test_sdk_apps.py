"""Apps that use the official SDKs, unchanged, in the sandbox with its network off."""

import pytest
from support.programs import two_steps
from support.sdk_apps import APPS, NODE_MODULES, killed_again_and_again, repeated, write_app
from support.server import Say, Server

from keepgain.workspace.sandbox import why_no_bubblewrap

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(why_no_bubblewrap()), reason="bubblewrap does not work here"),
    pytest.mark.skipif(not (NODE_MODULES / "openai").exists(), reason="`.ci/run` installs the npm package"),
]


@pytest.mark.parametrize("sdk", APPS)
def test_each_request_at_the_server_has_one_receipt(project, sdk):
    with Server(two_steps) as server:
        sizes = "development = 2\nvalidation = 0\nheldout = 6\n"
        job = write_app(project, server, sdk, sizes=sizes, rows=8)
        project.write({"prompt.txt": "RULE billing RULE delivery"})
        project.run("run", "--yes")
    assert job.state.stop == "perfect"
    assert project.status()["spend"]["calls"] == len(job.receipts) == len(server.calls) == 4


def test_sixteen_workers_never_pass_the_dollar_cap(project):
    """The app sets no cap on its answers, and the model uses all of the one that it is given."""
    with Server(lambda call: Say(two_steps(call), usage=(50, call.body["max_tokens"])), latency=1.0) as server:
        sizes, budget = "development = 16\nvalidation = 0\nheldout = 6\n", "[budget]\nusd = 1.2"
        write_app(project, server, "node", more=budget, sizes=sizes, measure="concurrency = 16")
        project.run("run", "--yes")
    status = project.status()
    assert status["stop"] == "usd" and "crash" not in project.verdicts()
    assert 0.4 < server.usd() == pytest.approx(status["spend"]["usd"]) and server.usd() <= 1.2


def test_a_kill_repeats_no_call(project):
    with Server() as server:
        job = killed_again_and_again(project, server, "node", kills=3)
    unknown = [call for call in job.receipts if call.standing == "unknown"]
    assert repeated(server) == 0 and len(server.calls) <= len(job.receipts) <= len(server.calls) + len(unknown)
    project.run("verify")
