"""Whole runs on a prompt that lives in an app's file."""

import json
import re

import pytest
from support.server import Say, Server
from support.tickets import LABELS, as_csv, tickets

import keepgain
from keepgain.cases.case import ToolCall, Turn
from keepgain.models.base import AnswerForm, Request, Tool
from keepgain.models.http.anthropic import Messages
from keepgain.models.http.openai import Chat, Responses
from keepgain.study.models import ModelTable

APP = '''\
import json

SCHEMA = {"type": "object", "properties": {"team": {"type": "string"}}}
PROMPT = """Route the ticket, as {{"team": "..."}}.

Ticket: {text}
Reply:"""


def route(client, body):
    return client.chat.completions.create(
        model="scripted",
        messages=[{"role": "user", "content": PROMPT.format(text=body)}],
        response_format={"type": "json_schema", "json_schema": {"name": "route", "schema": SCHEMA}},
        temperature=0,
    )  # the end
'''


@pytest.fixture
def server():
    with Server() as server:
        yield server


def label_of(text):
    return LABELS[int(re.findall(r"Ticket (\d+)", text)[-1]) % 3]


def study(project, server, files, measure, rows=None, proposer='kind = "examples"', experiments=1, api="chat"):
    text = f'editable = {json.dumps(list(files))}\n[measure]\ncases = "cases.csv"\nmodel = "target"\n{measure}\n'
    text += f"[[proposer]]\n{proposer}\n[budget]\nexperiments = {experiments}\n{server.table(api=api)}"
    return project.write({**files, "keepgain.toml": text, "cases.csv": as_csv(rows or tickets(60))})


def sent_by_the_app(source, text):
    class Client:
        chat = completions = property(lambda self: self)

        def create(self, **arguments):
            return arguments

    exec(source, names := {})
    return names["route"](Client(), text)


@pytest.mark.slow
def test_from_init_to_promotion_the_app_sends_what_was_measured(project, server):
    def learner(call):
        right = label_of(call.user)
        return {"team": right if f'Reply: {{"team": "{right}"}}' in call.user else "bug"}

    server.script = learner
    before = APP.replace("\n", "\r\n").encode("utf-8-sig")
    project.write({"app.py": before, "cases.csv": as_csv(tickets(60))}).commit()
    env = server.env | {"OPENAI_API_KEY": "k"}
    project.run("init", "--prompt", "app.py", "--cases", "cases.csv", "--model", "openai:scripted", "--yes", env=env)
    assert 'prompt = "app.py:PROMPT"' in project.read("keepgain.toml")
    study(project, server, {"app.py": before}, 'input = "text"\nexpected = "label"\nprompt = "app.py:PROMPT"').commit()
    shown = project.json("check")["request"]
    assert "One request, as it will be sent" in project.run("check").stdout and not server.calls

    project.run("run", "--yes")
    project.run("promote", "--yes")
    after = (project.root / "app.py").read_bytes()
    assert shown in [call.body for call in server.calls]
    head, _, tail = re.split(rb'(?s)(?<=""")(Route.*)(?=""")', before)
    assert after.startswith(head) and after.endswith(tail) and after != before
    last = [call.body for call in server.calls if "Examples:" in call.user][-1]
    text = last["messages"][0]["content"].rpartition("Ticket: ")[2].removesuffix("\nReply:")
    assert sent_by_the_app(after, text).items() <= last.items()


@pytest.mark.slow
def test_a_models_edit_keeps_its_braces_literal_and_cannot_drop_a_placeholder(project, server):
    edits = iter([{"old": "Ticket: {text}", "new": "Go."}, {"old": "", "new": 'RULE: say {"team": {"a": 1}}'}])

    def script(call):
        if "diagnosis" in call.schema["properties"]:
            return {"diagnosis": "d", "hypothesis": "h", "ideas": [], **next(edits)}
        return {"team": label_of(call.user) if 'RULE: say {"team": {"a": 1}}\n\nTicket' in call.user else "bug"}

    server.script = script
    measure = 'input = "text"\nexpected = "label"\nprompt = "app.py:PROMPT"'
    study(project, server, {"app.py": APP}, measure, proposer='kind = "model"')
    assert keepgain.run(project.root).outcome.verdict == "confirmed"
    first, second = (call.user for call in server.calls if "diagnosis" in call.schema["properties"])
    assert "drops the placeholder {text}" in second
    assert "import json" not in first and "dependency" not in first


@pytest.mark.slow
def test_a_proposer_that_edits_the_file_is_refused_unpaid_if_it_breaks_the_app(project, server):
    changes = [("Ticket: {text}", ""), ("temperature=0", "temperature=1"), ("Route the", '""" Route'), ("Reply:", "{")]

    def propose(task):
        (task.workdir / "app.py").write_text(APP.replace(*changes[task.n - 1]))
        return "edit"

    server.script = lambda call: {"team": "bug"}
    study(
        project, server, {"app.py": APP}, 'input = "text"\nexpected = "label"\nprompt = "app.py:PROMPT"', experiments=4
    )
    keepgain.run(project.root, proposer=propose)
    assert project.verdicts() == ["invalid"] * 4
    assert all(call.user.startswith("Route the") and call.user.endswith("Reply:") for call in server.calls)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"), [("app.py", APP), ("p.yaml", "system: You route all tickets.\n")], ids=["py", "yaml"]
)
def test_a_file_that_holds_a_prompt_is_not_taken_for_one(project, server, name, text):
    study(project, server, {name: text}, 'input = "text"\nexpected = "label"')
    assert f'prompt = "{name}:' in project.run("check", status=2).text


@pytest.mark.slow
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_a_conversation_is_graded_on_the_tool_that_the_model_calls(project, server, api):
    def script(call):
        name = label_of(call.user) if "call the tool" in call.system else "bug"
        function = {"name": name, "arguments": '{"urgent": true}'}
        message = {"content": None, "tool_calls": [{"id": "c", "type": "function", "function": function}]}
        use = {"type": "tool_use", "id": "c", "name": name, "input": {"urgent": True}}
        patches = {
            "chat": {"choices": [{"message": message, "finish_reason": "tool_calls"}]},
            "responses": {"output": [{"type": "function_call", "call_id": "c", **function}]},
            "anthropic": {"content": [use], "stop_reason": "tool_use"},
        }
        return Say(patch=patches[api])

    server.script = script
    opening = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    rows = [
        {
            "messages": json.dumps([*opening, {"role": "user", "content": row["text"]}]),
            "call": json.dumps({"name": row["label"], "arguments": {"urgent": True}}),
        }
        for row in tickets(60)
    ]
    project.write({"tools.json": json.dumps([{"name": name, "input_schema": {"type": "object"}} for name in LABELS])})
    measure = 'input = "messages"\nexpected = "call"\ngrader = "tool"\ntools = "tools.json"\nprompt = "p.yaml:system"'
    study(project, server, {"p.yaml": "system: Route the ticket.\n"}, measure, rows, api=api)
    assert keepgain.run(project.root).outcome.verdict == "confirmed"
    body = server.calls[0].body
    roles = [message["role"] for message in body.get("messages") or body["input"]]
    assert roles[-3:] == ["user", "assistant", "user"] and len(body["tools"]) == 3 and not server.calls[0].schema


@pytest.mark.slow
def test_examples_show_the_models_own_reasoning_where_it_passed(project, server):
    def script(call):
        n = int(call.user.split()[1])
        right = n % 2 or "Examples:" in call.system
        return f"First I double {n}, since the question asks for twice as much. That gives {2 * n + (not right)}"

    server.script = script
    rows = [{"text": f"Double {n} for me please", "answer": 2 * n} for n in range(100, 160)]
    study(project, server, {"p.txt": "Work it out.\n"}, 'input = "text"\nexpected = "answer"\ngrader = "number"', rows)
    keepgain.run(project.root)
    shown = re.findall(r"Output: First I double (\d+), .* gives (\d+)", "\n".join(call.system for call in server.calls))
    assert shown and all(int(n) % 2 and int(double) == 2 * int(n) for n, double in shown)


@pytest.mark.parametrize(("size", "whole"), [(4_700, True), pytest.param(40_000, False, marks=pytest.mark.slow)])
def test_the_brief_shows_inputs_whole_or_without_their_middle(project, server, size, whole):
    briefs = []

    def propose(task):
        briefs.append(task.brief)
        return "nothing"

    server.script = lambda call: {"label": "bug"}
    rows = [row | {"text": f"{row['text']} {'x' * size} END"} for row in tickets(60)]
    study(project, server, {"p.txt": "Sort.\n"}, 'input = "text"\nexpected = "label"', rows)
    keepgain.run(project.root, proposer=propose)
    inputs = re.findall(r'- input "(Ticket.*?)"', briefs[0])
    assert len(inputs) >= 4 and all(text.endswith("x END") and ("[…]" not in text) == whole for text in inputs)
    assert 0.7 * 32_000 < len(briefs[0]) <= 32_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "saved"), [("text.format(text=t)", '{{"team": '), ("text.replace('{text}', t)", '{"team": ')]
)
def test_braces_in_examples_are_saved_as_the_app_fills_its_text_file(project, server, code, saved):
    server.script = lambda call: {"team": label_of(call.user) if 'Output: {"team": "bug"}\n' in call.user else "bug"}
    study(project, server, {"p.txt": "Route it.\nTicket: {text}\n"}, 'input = "text"\nexpected = "label"')
    project.write({"app.js": code}).commit()
    assert keepgain.run(project.root).outcome.verdict == "confirmed"
    project.run("promote", "--yes")
    assert f"Output: {saved}" in project.read("p.txt") and project.read("p.txt").endswith("\n\nTicket: {text}\n")


SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
TURNS = [
    Turn("system", "Help."),
    Turn("user", "Where is it?"),
    Turn("assistant", "", (ToolCall("find", '{"id": 1}'),)),
    Turn("tool", "In Oslo"),
]


@pytest.mark.slow
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_turns_tools_and_a_schema_have_the_shapes_of_the_vendors_sdks(api):
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
    from pydantic import TypeAdapter

    make, shape = {
        "chat": (Chat, CompletionCreateParamsNonStreaming),
        "responses": (Responses, ResponseCreateParamsNonStreaming),
        "anthropic": (Messages, MessageCreateParamsNonStreaming),
    }[api]
    tools, form = (Tool("find", "Finds it.", SCHEMA, False),), AnswerForm(SCHEMA, "place", False)
    request = Request("k", "s", "", "", max_output_tokens=9, tools=tools, tool_choice="find", form=form)
    body = make(ModelTable(api=api, name="m")).body(request.with_turns(TURNS))
    adapter = TypeAdapter(shape)
    # Lists are checked only as they are read, and fields that the SDK does not know are dropped.
    assert json.loads(json.dumps(adapter.validate_python(body), default=list)) == body
    assert json.dumps(body).count('"call_1_0"') == 2


PROGRAM = """\
import json, os, sys, urllib.request

TOPIC = "Name the topic of the ticket."
TEAM = "Choose the team for this topic.\\nTopic: {topic}\\nTeam:"


def ask(*messages):
    body = json.dumps({"model": "scripted", "messages": messages}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]


topic = ask({"role": "system", "content": TOPIC}, {"role": "user", "content": sys.stdin.read()})
print(ask({"role": "user", "content": TEAM.format(topic=topic)}))
"""


@pytest.mark.slow
def test_each_prompt_of_a_program_gets_examples_from_its_own_calls(project, server):
    server.script = lambda call: f"about {call.user.split()[1]}" if call.system else "bug"
    measure = 'input = "text"\nexpected = "label"\ncommand = "python3 app.py"\nprompt = ["app.py:TOPIC", "app.py:TEAM"]'
    study(project, server, {"app.py": PROGRAM}, measure + "\ndevelopment = 9\nheldout = 9", tickets(24), experiments=2)
    keepgain.run(project.root)
    sent = "\n".join(call.text for call in server.calls)
    assert re.search(r"Examples:\n\n(Topic: about \d+\nTeam: (billing|bug|delivery)\n\n)+Topic: about \d+\nTeam:", sent)
    assert re.search(r"Examples:\n\nInput: Ticket (\d+) .*\nOutput: about \1", sent)
