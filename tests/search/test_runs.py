from concurrent.futures import ThreadPoolExecutor
from shutil import copytree

import pytest

from keepgain.errors import InputError
from keepgain.proposers.base import ProposerFailed, Task
from keepgain.proposers.search.proposer import SearchSpace
from keepgain.store.state import RunState
from keepgain.study.load import load_study
from keepgain.study.place import find_place
from keepgain.workspace.site import Site

STUDY = """
editable = ["conf/*"]
[measure]
command = "sh bench.sh"
metric = "cost"
direction = "lower"
[sandbox]
mode = "off"
[proposer]
kind = "search"
"""
BENCH = """
size=$(grep -a '^size' conf/app.ini | tr -dc 0-9)
grep -aq 'cache = Yes' conf/app.ini && extra=0 || extra=5
[ "$size" = 2 ] && exit 1
echo cost=$((100 - size * 10 + extra))
"""
INI = b"\xef\xbb\xbf; caf\xe9: size = 9\r\nsize\t=  %s   ; rows\r\ncache = %s\r\nname = x"


def search(project, values, files):
    project.write({"keepgain.toml": STUDY + values, **files}).commit()
    place = find_place(project.root)
    site = Site(place, load_study(place))
    site.adopt(project.git("rev-parse", "HEAD"))
    return SearchSpace(site, site.study.proposer[0])


def test_a_run_tries_each_point_once_and_changes_only_the_values(project):
    values = 'values = { size = { min = 1, max = 3 }, cache = "flag" }'
    project.write({"keepgain.toml": STUDY + values, "bench.sh": BENCH, "conf/app.ini": INI % (b"1", b"No")}).commit()
    status = project.json("run", "--yes")
    assert (status["stop"], len(status["experiments"])) == ("proposer", 5)
    assert "every combination" in status["reason"]
    assert "invalid" not in [experiment["verdict"] for experiment in status["experiments"]]
    project.run("promote", "--yes")
    assert (project.root / "conf/app.ini").read_bytes() == INI % (b"3", b"Yes")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("values = { absent = [1, 2] }", "No editable file sets `absent`"),
        ("values = { shared = [1, 2] }", "conf/a.py, conf/b.py. Say which with `file`"),
        ("values = { twice = [1, 2] }", r"(?s)line 2: twice = 1.*line 3: twice = 2.*`regex`"),
        ("values = { word = { min = 1, max = 2 } }", "a range needs a number"),
        ('file = "frozen.py"\nvalues = { shared = [1, 2] }', "not editable"),
        ('values = { shared = { choices = [1, 2], file = "conf/c.py" } }', "plain file"),
        ('file = "conf/b.py"\nvalues = { word = [1, 2] }', "does not set `word`"),
    ],
)
def test_a_value_that_cannot_be_found_is_refused_in_the_plan(project, values, message):
    files = {"conf/a.py": 'shared = 1\ntwice = 1\ntwice = 2\nword = "x"', "conf/b.py": "shared = 1", "frozen.py": ""}
    with pytest.raises(InputError, match=message):
        search(project, values, files).describe()


def test_overlapping_turns_differ_and_a_lost_value_fails_only_its_turn(project, tmp_path):
    def turn(n):
        return space.propose(Task(n, tmp_path / str(n), "", tmp_path, None, 0, RunState(), None)).hypothesis

    space = search(project, r"values.n = { min = 0, max = 4, regex = 'f\((\d+)\)' }", {"conf/a.py": "f(0)"})
    for n in range(5):
        copytree(project.root / "conf", tmp_path / str(n) / "conf")
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(turn, range(4))) == [f"n 0 -> {value}" for value in range(1, 5)]
    (tmp_path / "4/conf/a.py").write_text("g()")
    with pytest.raises(ProposerFailed, match="does not set"):
        turn(4)
