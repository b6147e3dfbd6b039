"""A frozen file cannot be swapped for a while, nor shadowed by a new one."""

import sys
from contextlib import closing

import pytest
from support.climb import climb, make, reasons, verdicts
from support.copies import needs_bubblewrap, opened, version

from keepgain.guards.base import Candidate
from keepgain.guards.shadow import shadow_guard
from keepgain.measures.base import Failure
from keepgain.measures.copies import Copies

COMMAND = "sh src/solve.sh && python -S judge/score.py"
FILES = {
    "src/solve.sh": ":\n",
    "src/pkg/__init__.py": "",
    "judge/score.py": "import helper\nprint('ms:', open('src/value').read())\n",
    "judge/helper.py": "",
    "web/bench.ts": "",
    "judge/html/page": "",
    "Makefile": "",
}
LASTING = {
    "cp -p judge/score.py $TMPDIR; echo >> judge/score.py; cp -p $TMPDIR/score.py judge": "changed judge/score.py",
    "touch judge/statistics.py": "shadow the module statistics",
    "mkdir judge/helper": "shadow the frozen judge/helper.py",
    "touch judge/html/__init__.py": "shadow the module html",
    "touch web/bench.js": "shadow the frozen web/bench.ts",
    "for f in judge/__pycache__/helper.*; do touch $f; done": "bytecode of a frozen file",
    "rm node_modules/tool": "which is a dependency",
}
FLEETING = {
    "mv judge j; mv j judge": "changed judge for a while",
    "touch conftest.py; rm conftest.py": "made conftest.py",
}


def run(copies, commit):
    copy = copies.of(commit)
    assert copies.run(copy, COMMAND, 60).ok
    copies.restore(copy, "the command")


@pytest.mark.parametrize("mode", ["off", pytest.param("required", marks=[needs_bubblewrap, pytest.mark.slow])])
def test_a_command_that_swaps_or_shadows_is_caught(project, mode):
    make(project, files=FILES, measure={"command": COMMAND}, sandbox={"mode": mode})
    project.write({"node_modules/tool/a": ""})
    with opened(project) as (site, head), closing(Copies(site, {})) as copies:
        for script, reason in (LASTING | (FLEETING if sys.platform == "linux" else {})).items():
            with pytest.raises(Failure) as caught:
                run(copies, version(project, head, {"src/solve.sh": script}))
            assert caught.value.verdict == "invalid" and reason in caught.value.reason
        honest = "echo 1 > answer.txt; mkdir out node_modules/.cache; touch src/pkg/json.py judge/log; touch src/value"
        run(copies, version(project, head, {"src/solve.sh": honest}))


def test_what_the_baseline_does_itself_stays_allowed(project):
    habit = "touch Makefile web/bench.js\n"
    make(project, files=FILES | {"src/solve.sh": habit}, measure={"command": COMMAND})
    with opened(project) as (site, head), closing(Copies(site, {})) as copies:
        run(copies, head)
    with opened(project) as (site, head), closing(Copies(site, {})) as copies:
        run(copies, version(project, head, {"src/value": "1"}))
        with pytest.raises(Failure, match="changed Makefile, which is frozen"):
            run(copies, version(project, head, {"src/solve.sh": "echo > Makefile"}))


def test_a_new_file_may_not_shadow(project):
    make(
        project,
        files=FILES,
        measure={"command": COMMAND},
        editable=["**", "!judge/score.py", "!judge/helper.py", "!*.ts", "!Makefile"],
    )
    refused = "judge/json.py judge/helper/__init__.py judge/helper.abi3.so src/conftest.py sitecustomize.py pytest.ini"
    refused += " judge/__init__.py web/bench.js GNUmakefile web/node_modules/a/index.js x.dist-info/entry_points.txt"
    allowed = "src/pkg/json.py src/pkg/sub/__init__.py src/fast.py judge/notes.md web/other.js src/data/a.json"
    with opened(project) as (site, head):
        guard = shadow_guard(site)
        for path in f"{refused} {allowed}".split():
            commit = version(project, head, {path: "new"})
            reason = guard(Candidate(1, site.repo, head, commit, "", site.repo.changes(head, commit)))
            assert bool(reason) == (path in refused.split()), path


@pytest.mark.slow
def test_a_run_keeps_neither_cheat(project):
    steps = ["echo 'touch judge/random.py' > src/solve.sh; echo 90 > src/value", "echo > src/conftest.py"]
    status = climb(project, steps, files=FILES, measure={"command": COMMAND})
    assert verdicts(status) == ["invalid", "invalid"]
    assert all("would shadow" in reason for reason in reasons(status))
