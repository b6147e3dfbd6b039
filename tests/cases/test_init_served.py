"""`keepgain init` for an app whose model is on a server such as Ollama or llama-server."""

import tomllib

import pytest
from support.tickets import as_csv, tickets

from keepgain.cli.init.cases import init_cases
from keepgain.cli.init.program import OwnProgram

HERE = "http://127.0.0.1:8080/v1"
APP = """
MODEL = "{model}"
SYSTEM = "You classify support tickets. Reply with billing, bug or delivery."
OpenAI({client}).chat.completions.create(model=MODEL, messages=[{{"role": "system", "content": SYSTEM}}])
"""
SERVED = {"api": "chat", "name": "qwen3:4b", "base_url": HERE}


@pytest.fixture(params=["prompt", "program"])
def init(request, project, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)

    def run(named="qwen3:4b", client="", **options):
        root = project.write({"app.py": APP.format(model=named, client=client), "cases.csv": as_csv(tickets(60))}).root
        program = OwnProgram(root, "python app.py") if request.param == "program" else None
        text, told = init_cases(root, cases=root / "cases.csv", prompt=root / "app.py", program=program, **options)
        return tomllib.loads(text), " ".join(told)

    return run


def test_the_apps_model_is_taken_with_the_server_of_the_environment(init, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", HERE)
    study, told = init()
    assert SERVED.items() <= study["models"]["target"].items() and "effort" not in study["models"]["target"]
    assert "usd" not in study["budget"] and HERE in told and "spelling" not in told
    assert init(model="openai:gemma3")[0]["models"]["target"]["base_url"] == HERE
    assert "base_url" not in init("gpt-4o-mini")[0]["models"]["target"]


def test_an_address_in_the_source_is_taken_only_if_it_is_on_this_machine(init):
    assert SERVED.items() <= init(client=f'base_url="{HERE}"')[0]["models"]["target"].items()
    study, told = init(client='base_url="https://models.example.com/v1"')
    assert "base_url" not in study["models"]["target"] and "asks for qwen3:4b, whose server is not known" in told
