"""`keepgain init --cases --command`: the study of a program that calls a model itself."""

import tomllib

import pytest
import tomlkit
from support.programs import APP, FIND, two_steps
from support.server import Server
from support.tickets import MEASURE, as_csv, tickets

import keepgain
from keepgain.cli.init.cases import init_cases
from keepgain.cli.init.program import OwnProgram
from keepgain.errors import InputError

PYTHON = """
from openai import OpenAI

FIND_PROMPT = "Read the ticket. Reply with its number, and nothing else."
SYSTEM = "You classify support tickets. Reply with billing, bug or delivery."

def ask(system, text):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content

print(ask(SYSTEM, ask(FIND_PROMPT, input())))
"""
NODE = 'const system = fs.readFileSync("prompts/triage.md"); client.messages.create({ model: "claude-haiku-4-5" });'


def study_of(project, command, editable=(), **options):
    project.write({"cases.csv": as_csv(tickets(60))})
    program = OwnProgram(project.root, command, editable)
    return tomllib.loads(init_cases(project.root, cases=project.root / "cases.csv", program=program, **options)[0])


def test_it_finds_the_prompts_the_model_and_the_api_of_a_python_app(project):
    study = study_of(project.write({"app.py": PYTHON}), "python -m app")
    assert (study["editable"], study["measure"]["prompt"]) == (["/app.py"], ["app.py:FIND_PROMPT", "app.py:SYSTEM"])
    assert study["models"]["target"] == {"api": "chat", "name": "gpt-4o-mini"}
    assert study["measure"]["command"] == "python -m app" and study["budget"]["usd"]
    assert not (project.root / "prompt.txt").exists()


def test_in_another_language_it_takes_the_file_that_is_read_or_else_the_script(project):
    assert study_of(project.write({"app.js": NODE}), "node app.js")["editable"] == ["/app.js"]
    study = study_of(project.write({"prompts/triage.md": "Classify it."}), "node app.js")
    assert (study["editable"], study["models"]["target"]["api"]) == (["prompts/triage.md"], "anthropic")
    assert study_of(project, "npm start", ["prompts/**"])["editable"] == ["prompts/triage.md"]
    with pytest.raises(InputError, match="names no file"):
        study_of(project, "npm start")
    with pytest.raises(InputError, match="There is no"):
        study_of(project, "node app.js", prompt=project.root / "missing.txt")


@pytest.mark.slow
def test_the_study_that_it_writes_passes_check(project):
    source = APP.replace('"scripted"', '"gpt-4o-mini"') + f'print(ask(prompt, ask("{FIND}", text)))'
    project.write({"app.py": source, "prompt.txt": "Classify the ticket.", "cases.csv": as_csv(tickets(300))})
    with Server(two_steps) as server:
        env = server.env | {"OPENAI_API_KEY": "made-up-key-123"}
        project.run("init", "--cases", "cases.csv", "--command", "python -S app.py", "--yes", env=env)
        said = project.run("check", env=env).text
    assert "go through keepgain to gpt-4o-mini" in said and "The study is ready" in said and not server.calls
    assert "OPENAI_BASE_URL" not in said


@pytest.mark.parametrize(("file", "source"), [("app.js", NODE), ("app.py", APP + 'print(ask("Sort", text))')])
def test_worked_examples_are_never_added_to_a_file_of_code(project, file, source):
    study = study_of(project.write({file: source}), f"run {file}", model="local:some/model")
    assert [each["kind"] for each in study["proposer"]] == ["model"]
    study["proposer"] = [{"kind": "examples"}]
    project.write({"keepgain.toml": tomlkit.dumps(study)}).commit()
    with pytest.raises(InputError, match="is code, which worked examples would break"):
        keepgain.run(project.root)


def test_code_in_another_language_is_not_sent_as_the_prompt(project):
    project.write({"app.js": NODE, "cases.csv": as_csv(tickets(60))})
    with pytest.raises(InputError, match="Move the prompt to a text file"):
        init_cases(project.root, cases=project.root / "cases.csv", prompt=project.root / "app.js")
    with Server() as server:
        study = f'editable = ["app.js"]\n[measure]\ncases = "cases.csv"\n{MEASURE}{server.table()}'
        with pytest.raises(InputError, match="Move the prompt to a text file"):
            keepgain.run(project.write({"keepgain.toml": study}).root)


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["score", "cost"])
def test_a_whole_program_with_no_proposer_is_left_to_its_owners_edits(project, objective):
    study = study_of(
        project.write({"app.py": APP + 'print(ask("Sort", text))', "prompt.txt": ""}), "python -S app.py", ["app.py"]
    )
    del study["proposer"]
    study["measure"]["objective"] = objective
    with Server(two_steps) as server:
        project.write({"keepgain.toml": tomlkit.dumps(study)}).commit()
        assert (
            "Next: keepgain start" in project.run("check", env=server.env | {"OPENAI_API_KEY": "made-up-key-123"}).text
        )
