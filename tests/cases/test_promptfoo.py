"""`keepgain init promptfooconfig.yaml`."""

import json
import tomllib

import pytest
from support.server import Server
from support.tickets import appending

import keepgain
from keepgain.cli.init.promptfoo.study import init_promptfoo
from keepgain.errors import InputError

CONFIG = """\
prompts:
  - 'Reply to {{ name }} in {{language}}.'
  - file://make.py:prompt
providers:
  - bedrock:some-model
  - id: openai:gpt-4o-mini
    config: {max_tokens: 50, top_p: 0.9, apiKey: sk-secret, logit_bias: {}}
  - anthropic:messages:claude-haiku-5-5
defaultTest:
  vars: {language: no}
  options: {provider: 'ollama:chat:qwen3'}
  assert:
    - $ref: '#/assertionTemplates/polite'
    - {type: icontains, value: '{{name}}'}
    - {type: latency, threshold: 100}
tests:
  - vars: {name: [Ann, Bo], unused: 1}
    assert:
      - {type: not-contains-any, value: ['a, b', c], weight: 2}
      - {type: javascript, value: output.length < 100}
      - {type: python, value: 'len(output) > 1'}
  - file://more/*.csv
  - vars: {name: file://name.txt, language: French}
    assert: [{type: is-json, value: file://schema.yaml}]
assertionTemplates:
  polite: {type: llm-rubric, value: Is polite}
extensions: [file://hooks.js:run]
"""
FILES = {
    "promptfooconfig.yaml": CONFIG,
    "more/tests.csv": 'name,__expected1,__expected2,__prefix\nCy,Hei,"contains-all: x,y",\nDi,similar: Hei,,Be brief\n',
    "name.txt": "Eve\n",
    "schema.yaml": "required: [a]\n",
}


def imported(project, files, **flags):
    root = project.write(files).root
    text, told = init_promptfoo(root, root / "promptfooconfig.yaml", **flags)
    return tomllib.loads(text), told


def test_what_is_carried_over_and_what_is_named(project):
    study, told = imported(project, FILES)
    assert project.read("promptfoo-prompt.txt") == "Reply to {{ name }} in {{language}}."
    assert study["hidden"] == ["more/tests.csv", "/promptfooconfig.yaml"]
    assert study["models"]["target"] == {
        "api": "chat",
        "name": "gpt-4o-mini",
        "temperature": 0,
        "max_output_tokens": 50,
        "extra": {"top_p": 0.9},
    }
    assert (study["measure"]["rubric"], study["models"]["judge"]["name"]) == (["llm-rubric: Is polite"], "qwen3")
    listed = ['not-contains-any: ["a, b", "c"]', "max-chars: 99"]
    assert list(map(json.loads, project.read("promptfoo-cases.jsonl").splitlines())) == [
        {"name": "Ann", "language": "no", "checks": ["icontains: Ann", *listed]},
        {"name": "Bo", "language": "no", "checks": ["icontains: Bo", *listed]},
        {"name": "Cy", "language": "no", "checks": ["icontains: Cy", "equals: Hei", "contains-all: x,y"]},
        {"name": "Di", "language": "no", "checks": ["icontains: Di"]},
        {"name": "Eve", "language": "French", "checks": ["icontains: Eve", 'is-json: {"required": ["a"]}']},
    ]
    left_out = "\n".join(told[told.index("Not carried over:") :])
    named = "extensions make.py bedrock claude-haiku apiKey logit_bias latency weight python similar __prefix"
    assert [name for name in named.split() if name not in left_out] == []
    assert "sk-secret" not in json.dumps([study, told])


def test_a_chat_prompt_with_tools_and_plain_answers(project):
    config = {
        "prompts": ["file://chat.json"],
        "providers": [{"id": "openai:responses:gpt-6-luna", "config": {"tools": "file://tools.yaml"}}],
        "scenarios": [{"config": [{"vars": {"q": "a"}}, {"vars": {"q": "b"}}], "tests": "file://tests.jsonl"}],
    }
    study, told = imported(
        project,
        {
            "promptfooconfig.yaml": json.dumps(config),
            "chat.json": '[{"role": "system", "content": "Be brief."}, {"role": "user", "content": {{ q | dump }}}]',
            "tools.yaml": "- {type: function, name: find}",
            "tests.jsonl": '{"assert": [{"type": "equals", "value": "is {{q}}"}]}\n',
        },
    )
    measure = study["measure"]
    assert (measure["grader"], measure["expected"], told[-1]) == ("exact", "expected", "Everything was carried over.")
    assert json.loads(project.read(measure["prompt"]))[1] == {"role": "user", "content": "{{q}}"}
    assert json.loads(project.read(measure["tools"])) == [{"type": "function", "name": "find"}]
    assert project.read("promptfoo-cases.jsonl").splitlines()[1] == '{"q": "b", "expected": "is b"}'


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("prompts: [a: b: c", "neither YAML nor JSON"),
        ("name: ci", "no promptfoo configuration"),
        ("prompts: [file://p.js]\ntests: [{vars: {a: 1}}]", "(?s)no prompt.*p.js, which is code"),
        ("prompts: ['{{a}}']\ntests: https://sheets.invalid/1", "(?s)no test.*not on this machine"),
        ("prompts: ['{{a}}']\ntests: [{$ref: '#/tests/0'}]", "leads back to itself"),
    ],
)
def test_a_configuration_that_gives_no_study_writes_nothing(project, config, cause):
    with pytest.raises(InputError, match=cause):
        imported(project, {"promptfooconfig.yaml": config})
    assert not list(project.root.glob("promptfoo-*"))


def test_an_edited_case_file_is_not_replaced_unasked(project):
    with pytest.raises(InputError, match="exists already"):
        imported(project, FILES | {"promptfoo-cases.jsonl": "mine"})
    assert project.read("promptfoo-cases.jsonl") == "mine"


@pytest.mark.slow
def test_an_imported_study_runs_and_its_promotion_changes_the_prompt_that_promptfoo_reads(project):
    with Server(lambda call: call.user.split()[1].upper() if "Repeat" in call.user else "Pardon?") as server:
        provider = {"id": "openai:chat:scripted", "config": {"apiBaseUrl": server.url, "apiKeyEnvar": ""}}
        config = {"prompts": "file://prompt.txt", "providers": [provider], "tests": "file://tests.csv"}
        tests = "word,__expected\n" + "".join(f"w{n}x,icontains: w{n}x\n" for n in range(30))
        tests += "pardon,icontains: pardon\n" + "".join(f"{word},starts-with: P\n" for word in ("pa", "pb", "pc", "pd"))
        project.write({"promptfooconfig.yaml": json.dumps(config), "prompt.txt": "Say {{word}}\n", "tests.csv": tests})
        assert "Everything was carried over" in project.run("init", "promptfooconfig.yaml").text
        assert keepgain.run(project.root, proposer=appending("Repeat it.")).outcome.verdict == "confirmed"
        assert [message["role"] for message in server.calls[0].body["messages"]] == ["user"]
    project.run("promote", "--yes")
    assert project.read("prompt.txt") == "Say {{word}}\nRepeat it.\n"
