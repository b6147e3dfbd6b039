import json
from collections import defaultdict
from contextlib import closing

import pytest
from support.climb import make, verdicts, wait_for
from support.cluster import Cluster

pytestmark = [pytest.mark.slow, pytest.mark.ray]
PARTS = {f"src/part{n}": "100\n" for n in range(1, 5)}
NOISY_SUM = "cat src/part* | awk -v n=$$ '{sum += $1} END {srand(n); print \"ms:\", sum + rand()}'\n"


def test_a_node_killed_in_mid_experiment_is_missing_data(project, tmp_path):
    log = tmp_path / "log"
    bench = f'echo "$KEEPGAIN_SEED $NODE $PWD" >> {log}\n'
    bench += f'[ "$NODE" = second ] && [ $(grep -c second {log}) -gt 7 ] && touch {tmp_path}/hangs && sleep 300\n'
    with closing(Cluster(["first", "second"])) as cluster:
        parallel = {"workers": 2, "ray": cluster.address, "ray_resources": {"CPU": 1}}
        steps = [f"echo {value} > src/part{n}" for n, value in enumerate((50, 50, 200, 50), 1)]
        make(
            project,
            steps,
            bench=bench + NOISY_SUM,
            files=PARTS,
            parallel=parallel,
            measure={"timeout": 250},
            sandbox={"pass_env": ["NODE"]},
        )
        process = project.spawn("run", "--yes", env=cluster.env)
        try:
            wait_for((tmp_path / "hangs").exists, 200)
            cluster.kill("second")
            assert process.wait(200) == 0
        finally:
            process.kill()
    status = project.status()
    assert verdicts(status) == ["keep", "keep", "discard", "keep"]
    assert (status["outcome"]["verdict"], round(status["outcome"]["gain"], 2)) == (
        "confirmed",
        pytest.approx(0.37, abs=0.011),
    )
    rows = [line.split() for line in log.read_text().splitlines() if len(line.split()) == 3]
    assert all(f"/{node}/" in path for _, node, path in rows)
    taken = defaultdict(list)
    for seed, node, _ in rows:
        taken[int(seed)].append(node)
    events = map(json.loads, next(project.root.glob(".keepgain/*/ledgers/*.jsonl")).read_text().splitlines())
    pairs = [event["samples"] for event in events if event["event"] == "samples"]
    assert all(len(pair) == 2 and len(set(taken[pair[0]["seed"]][-2:])) == 1 for pair in pairs)
    assert {taken[pair[0]["seed"]][-1] for pair in pairs} == {"first", "second"}
