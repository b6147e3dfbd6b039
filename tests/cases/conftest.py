import pytest
from support.server import Server
from support.tickets import Job, classify


@pytest.fixture
def job(project):
    with Server(classify) as server:
        yield Job(project, server)
