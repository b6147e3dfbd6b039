import pytest
from support.recorder import State


@pytest.fixture
def state(tmp_path):
    return State(tmp_path.resolve() / "state")
