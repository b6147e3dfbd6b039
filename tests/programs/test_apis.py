"""Each API that a program may speak, put to a model in each API, as the official SDKs read it."""

import json
import threading
import urllib.error
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from support import server as scripted
from support.paying import open_model, open_receipts
from support.programs import post
from support.server import Fail, Raw, Server

from keepgain.cases.case import ToolCall
from keepgain.cases.chat import calls_text
from keepgain.gateway.destination import Destination
from keepgain.gateway.embedded import completion_of, plain_request
from keepgain.gateway.server import Port
from keepgain.gateway.visit import Visit
from keepgain.gateway.wire import Unsupported
from keepgain.models import Answer, Request
from keepgain.store.spend import read_spend
from keepgain.study.models import ModelTable

APIS = ["chat", "responses", "anthropic"]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ASKED = [{"role": "user", "content": "Weather in Łódź?"}]
ARGUMENTS = {"city": "Łódź"}


def weather(call):
    """Calls the tool until the request holds the tool's result."""
    sent, usage = json.dumps(call.body), {"input_tokens": 20, "output_tokens": 5}
    done, head = "12 degrees" in sent, {"id": f"r{call.n}", "model": "scripted"}
    assert '"weather"' in sent and "Be brief." in sent and "stream" not in call.body
    assert not done or sent.count("call_1") == 2
    function = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
    if call.api == "anthropic":
        use = {"type": "tool_use", "id": "call_1", "name": "weather", "input": ARGUMENTS}
        content, ending = ({"type": "text", "text": "Mild."}, "end_turn") if done else (use, "tool_use")
        message = {"type": "message", "role": "assistant", "content": [content], "stop_reason": ending}
        return Raw(200, head | message | {"usage": usage})
    if call.api == "responses":
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Mild."}]}
        item = {"id": f"i{call.n}"} | (said if done else {"type": "function_call", "call_id": "call_1"} | function)
        return Raw(200, head | {"object": "response", "status": "completed", "output": [item], "usage": usage})
    calls = [{"id": "call_1", "type": "function", "function": function}]
    message = {"role": "assistant"} | ({"content": "Mild."} if done else {"content": None, "tool_calls": calls})
    choice = {"index": 0, "message": message, "finish_reason": "stop" if done else "tool_calls"}
    return Raw(200, head | {"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 5}})


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    @contextmanager
    def opened(api, script, usd=None, **keys):
        receipts = open_receipts(tmp_path, usd=usd)
        site = SimpleNamespace(receipts=receipts, study=SimpleNamespace(models={}, budget=SimpleNamespace(usd=usd)))
        with Server(script) as server:
            destination = Destination(site, open_model(receipts, server.url, api, api_key_env="", **keys))
            visit = Visit(destination, Request("case", "search", "", ""), 30, threading.Event())
            with closing(Port(visit)) as port:
                root = f"http://127.0.0.1:{port.listen()}"
                for vendor, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
                    monkeypatch.setenv(f"{vendor}_BASE_URL", root + path)
                    monkeypatch.setenv(f"{vendor}_API_KEY", port.key)
                yield server, visit

    return opened


def in_chat(stream):
    client = pytest.importorskip("openai").OpenAI()
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]

    def ask(*messages):
        fields = {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, *messages], "tools": tools}
        if not stream:
            return client.chat.completions.create(**fields)
        with client.chat.completions.stream(**fields, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    first = ask(*ASKED).choices[0]
    (call,) = first.message.tool_calls
    assert first.finish_reason == "tool_calls"
    last = ask(*ASKED, first.message, {"role": "tool", "tool_call_id": call.id, "content": "12 degrees"})
    return json.loads(call.function.arguments), last.choices[0].message.content, last.usage.completion_tokens


def in_responses(stream):
    client = pytest.importorskip("openai").OpenAI()

    def ask(*items):
        tools = [{"type": "function", "name": "weather", "parameters": CITY}]
        fields = {"model": "m", "instructions": "Be brief.", "input": list(items), "tools": tools}
        if not stream:
            return client.responses.create(**fields)
        with client.responses.stream(**fields) as events:
            return events.get_final_response()

    (call,) = ask(*ASKED).output
    last = ask(*ASKED, call, {"type": "function_call_output", "call_id": call.call_id, "output": "12 degrees"})
    return json.loads(call.arguments), last.output_text, last.usage.output_tokens


def in_anthropic(stream):
    client = pytest.importorskip("anthropic").Anthropic()

    def ask(*messages):
        tools = [{"name": "weather", "input_schema": CITY}]
        fields = {"model": "m", "max_tokens": 99, "system": "Be brief.", "messages": list(messages), "tools": tools}
        if not stream:
            return client.messages.create(**fields)
        with client.messages.stream(**fields) as events:
            return events.get_final_message()

    first = ask(*ASKED)
    (call,) = first.content
    assert first.stop_reason == "tool_use"
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "12 degrees"}
    last = ask(*ASKED, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]})
    return call.input, last.content[0].text, last.usage.output_tokens


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", APIS)
@pytest.mark.parametrize("program", [in_chat, in_responses, in_anthropic])
def test_a_tool_loop_works_between_any_two_apis(gateway, tmp_path, program, model, stream):
    with gateway(model, weather) as (server, _):
        assert program(stream) == (ARGUMENTS, "Mild.", 5)
    assert [call.api for call in server.calls] == [model] * 2
    assert (read_spend(tmp_path)["calls"], read_spend(tmp_path)["usd"]) == (2, pytest.approx(80e-6))


@pytest.mark.slow
def test_an_sdks_retries_after_its_timeout_pay_once(gateway):
    openai, second_try = pytest.importorskip("openai"), threading.Event()

    def note(request):
        if request.headers["x-stainless-retry-count"] != "0":
            second_try.set()

    with gateway("chat", lambda call: second_try.wait(60) and "late") as (server, _):
        http = openai.DefaultHttpxClient(event_hooks={"request": [note]})
        client = openai.OpenAI(timeout=0.3, max_retries=8, http_client=http)
        assert client.chat.completions.create(model="m", messages=ASKED).choices[0].message.content == "late"
    assert len(server.calls) == 1


def test_a_request_in_the_models_own_api_changes_only_in_what_the_study_sets(gateway):
    schema = {"type": "object", "properties": {"why": {}, "answer": {}}}
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
    body = {"model": "scripted", "messages": ASKED, "top_k": 4, "max_completion_tokens": 7, "response_format": form}
    with gateway("chat", lambda call: "ok", effort="low") as (server, _):
        post("/chat/completions", body | {"reasoning_effort": "high"})
    assert server.calls[0].body == body | {"reasoning_effort": "low"}
    assert list(server.calls[0].schema["properties"]) == ["why", "answer"]


@pytest.mark.parametrize("model", ["responses", "anthropic"])
def test_a_schema_a_cap_and_a_stop_sequence_survive_translation(gateway, model):
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": CITY}}
    body = {"model": "m", "messages": ASKED, "max_tokens": 7, "response_format": form, "stop": "END"}
    with gateway(model, lambda call: "one" if call.body.get("stop_sequences") else "oneEND two") as (server, _):
        assert post("/chat/completions", body)["choices"][0]["message"]["content"] == "one"
    (call,) = server.calls
    assert (call.schema, call.body.get("max_tokens") or call.body["max_output_tokens"]) == (CITY, 7)


def test_an_earlier_response_is_written_out_for_a_model_that_stores_none(gateway):
    with gateway("chat", lambda call: f"reply {call.n}") as (server, _):
        first = post("/responses", {"model": "m", "input": "one"})
        post("/responses", {"model": "m", "input": "two", "previous_response_id": first["id"]})
    assert [message["content"] for message in server.calls[1].body["messages"]] == ["one", "reply 1", "two"]


def test_embeddings_keep_their_model_and_have_receipts(gateway, tmp_path, monkeypatch):
    monkeypatch.setitem(scripted._APIS, "/v1/embeddings", "embeddings")
    reply = {"data": [{"embedding": [0.5]}], "model": "small", "usage": {"prompt_tokens": 3, "total_tokens": 3}}
    with gateway("responses", lambda call: Raw(200, reply), usd=1) as (server, visit):
        assert post("/embeddings", {"model": "small", "input": "text"}) == reply
    assert server.calls[0].body == {"model": "small", "input": "text"}
    assert read_spend(tmp_path)["usd"] == visit.bought[0].price["usd"] == pytest.approx(3e-6)


@pytest.mark.parametrize(("named", "calls"), [("other", 2), ("scripted", 1)])
def test_a_setting_is_given_up_only_if_the_program_wrote_it_for_another_model(gateway, named, calls):
    refusal = Fail(400, message="Unsupported parameter: 'temperature'")
    with gateway("chat", lambda call: refusal if "temperature" in call.body else "ok") as (server, visit):
        try:
            post("/chat/completions", {"model": named, "messages": ASKED, "temperature": 0})
        except urllib.error.HTTPError as error:
            assert (named, error.code) == ("scripted", 400)
    assert len(server.calls) == calls and visit.error is None


@pytest.mark.parametrize(
    ("model", "route", "fields", "what"),
    [
        ("anthropic", "/chat/completions", {"logprobs": True}, "`logprobs`"),
        ("responses", "/chat/completions", {"n": 3}, "`n`"),
        ("chat", "/messages", {"messages": [*ASKED, {"role": "assistant", "content": "{"}]}, "begun for the model"),
        ("anthropic", "/embeddings", {"input": "text"}, "Add a [models] table"),
        ("responses", "/responses", {"previous_response_id": "resp_9"}, "outside this case"),
    ],
)
def test_what_cannot_be_passed_on_faithfully_is_refused_by_name(gateway, model, route, fields, what):
    with gateway(model, lambda call: "ok") as (server, visit), pytest.raises(urllib.error.HTTPError):
        post(route, {"model": "m", "messages": ASKED} | fields)
    assert isinstance(visit.error, Unsupported) and what in str(visit.error) and not server.calls


def test_many_choices_and_images_are_reserved_at_their_worst(gateway):
    image = {"type": "image_url", "image_url": {"url": "http://127.0.0.1/a.png"}}
    for fields in ({"n": 20, "messages": ASKED}, {"messages": [{"role": "user", "content": [image]}]}):
        with gateway("chat", lambda call: "ok", usd=0.03) as (server, visit), pytest.raises(urllib.error.HTTPError):
            post("/chat/completions", {"model": "m", "max_tokens": 1000} | fields)
        assert visit.error.ceiling == "usd" and not server.calls


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [({"messages": ASKED}, {"Authorization": "Bearer other"}, 401), ([1], {}, 400), ({"max_tokens": "x"}, {}, 400)],
)
def test_a_wrong_key_or_a_malformed_request_costs_nothing(gateway, body, headers, status):
    with gateway("chat", lambda call: "ok") as (server, visit), pytest.raises(urllib.error.HTTPError) as raised:
        post("/chat/completions", body, **headers)
    assert (raised.value.code, server.calls, visit.error) == (status, [], None)


def test_turns_and_tools_reach_a_model_that_has_no_server():
    calls = [{"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}]
    turns = [*ASKED, {"role": "assistant", "tool_calls": calls}, {"role": "tool", "tool_call_id": "c", "content": "12"}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    body = {"messages": [{"role": "developer", "content": "Be brief."}, *turns], "tools": tools}
    request = plain_request(body, 9, ModelTable(api="local", name="small"))
    assert (request.system, [turn.role for turn in request.turns]) == ("Be brief.", ["user", "assistant", "tool"])
    answer = Answer("ok", calls_text([ToolCall("weather", json.dumps(ARGUMENTS))]))
    (call,) = completion_of(request, answer, "1")["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == ARGUMENTS
    assert completion_of(request, Answer("ok", "[1]"), "1")["choices"][0]["message"]["content"] == "[1]"
