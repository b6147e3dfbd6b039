"""`keepgain init` for the embedded model, which must be held to the labels."""

import tomllib

import pytest
from support.tickets import as_csv, tickets

from keepgain.cli.init.cases import init_cases

OWN_SCHEMA = """
SYSTEM = "You classify support tickets."
create(messages=[{"role": "system", "content": SYSTEM}], response_format={"type": "json_object"})
"""


@pytest.mark.parametrize(
    ("file", "text", "model", "schema"),
    [
        ("prompt.txt", "Classify the ticket.", "local:some/model", "labels"),
        ("prompt.txt", "Classify the ticket.", "openai:some-model", None),
        ("prompt.txt", "Think step by step, then classify it.", "local:some/model", None),
        ("app.py", OWN_SCHEMA, "local:some/model", None),
    ],
)
def test_a_small_model_is_held_to_the_labels_unless_the_app_shapes_the_answer(project, file, text, model, schema):
    root = project.write({file: text, "cases.csv": as_csv(tickets(60))}).root
    written, told = init_cases(root, cases=root / "cases.csv", prompt=root / file, model=model)
    assert tomllib.loads(written)["measure"].get("schema") == schema
    assert any('schema = "labels"' in line for line in told) == bool(schema)
