import pytest
from support.climb import make

PARTS = "abcde"
BENCH = "cat src/* | awk '{total += $1} END {print \"ms: \" total}'\n"
FIVE = tuple(f"echo 80 > src/{part}" for part in PARTS)


@pytest.fixture
def parts(project):
    """Makes a project whose score is the sum of src/a to src/e, 100 each, and of src/value, which is 0."""

    def write(steps=FIVE, files=None, **options):
        own = {f"src/{part}": "100\n" for part in PARTS} | {"src/value": "0\n"}
        return make(project, steps, **{"bench": BENCH} | options, files=own | (files or {}))

    return write
