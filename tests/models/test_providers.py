import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.paying import labelling, open_model, open_receipts
from support.server import Fail, Raw, Say, Server

from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.models import Model, label_schema, object_schema
from keepgain.models.base import Provider, Reply
from keepgain.models.http.openai import Chat
from keepgain.models.schema import OffSchema, parse_answer
from keepgain.store.spend import read_spend, verify_receipts
from keepgain.study.load import validate
from keepgain.study.models import ModelTable, model_table

BUG = {"label": "bug"}
APIS = ["responses", "chat", "anthropic"]
KEY = "sk-test-0123456789abcdef"


@pytest.mark.parametrize("api", APIS)
def test_a_label_is_asked_for_under_a_strict_schema_with_the_input_alone(tmp_path, api):
    with Server() as server:
        open_model(open_receipts(tmp_path), server.url, api, max_output_tokens=77).ask(labelling(5))
    (call,) = server.calls
    assert (call.api, call.system, call.user, call.labels) == (api, "Label the ticket.", "ticket 5", ["bug", "billing"])
    assert call.body["max_output_tokens" if api == "responses" else "max_tokens"] == 77
    assert call.body.get("store") is (False if api == "responses" else None)
    assert not {"temperature", "authorization", "x-api-key"} & {*call.body, *call.headers}
    assert json.loads((tmp_path / "0001.attempt.json").read_text())["requestBody"] == call.body


def test_the_vendors_own_chat_api_is_asked_not_to_store_and_needs_a_key():
    provider = Chat(ModelTable(api="chat", name="any"))
    body = provider.body(labelling(max_output_tokens=9))
    assert (body["store"], body["max_completion_tokens"]) == (False, 9)
    assert "OPENAI_API_KEY" in provider.problem()


def test_table_keys_reach_the_request_and_properties_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER", KEY + "\n")
    schema = object_schema(why={"type": "string"}, label={"type": "string"})
    keys = {"temperature": 0.5, "effort": "low", "extra": {"reasoning": {"summary": "auto"}}, "api_key_env": "OTHER"}
    with Server(lambda call: {"why": "", "label": ""}) as server:
        open_model(open_receipts(tmp_path), server.url, "responses", **keys).ask(labelling(schema=schema))
    (call,) = server.calls
    assert (call.body["temperature"], call.body["reasoning"]) == (0.5, {"effort": "low", "summary": "auto"})
    assert call.headers["authorization"] == f"Bearer {KEY}"
    assert list(call.schema["properties"]) == ["why", "label"]


def test_a_model_that_refuses_max_tokens_and_temperature_is_adapted_to_and_resumes(tmp_path):
    def script(call):
        if "max_tokens" in call.body:
            return Fail(400, "unsupported_parameter", "Use 'max_completion_tokens' instead.", param="max_tokens")
        if "temperature" in call.body:
            return Fail(400, "unsupported_value", "Only the default is supported.", param="temperature")
        return BUG

    requests = [labelling(n, temperature=0.0) for n in range(3)]
    with Server(script) as server:
        for _ in range(2):
            model = open_model(open_receipts(tmp_path, calls=3), server.url, concurrency=1)
            assert all(answer.ok for answer in model.ask_all(requests))
    assert len(server.calls) == 2 + 3
    assert server.calls[-1].body["max_completion_tokens"] == 1024


def test_a_cap_that_is_too_large_is_explained_and_never_dropped(tmp_path):
    with Server(lambda call: Fail(400, message="max_tokens is too large: at most 512")) as server:
        with pytest.raises(Blocked, match="at most 512"):
            open_model(open_receipts(tmp_path), server.url).ask(labelling())
        assert [call.body["max_tokens"] for call in server.calls] == [1024, 512, 256, 128]


@pytest.mark.parametrize("api", APIS)
def test_a_key_never_reaches_a_receipt_or_an_error(tmp_path, monkeypatch, api):
    replies = [f"your key is {KEY}", Raw(502, f"<p>{KEY}</p>", {"x-request-id": KEY}), Fail(401, message=KEY)]
    with Server(lambda call: replies[call.n - 1]) as server:
        receipts = open_receipts(tmp_path, uncertain=1)
        monkeypatch.setenv("UNUSUAL", KEY)
        model = open_model(receipts, server.url, api, api_key_env="UNUSUAL")
        said = [model.ask(labelling(n, schema=None, user=f"is {KEY} mine?")) for n in range(2)]
        with pytest.raises(Blocked) as blocked:
            model.ask(labelling(2))
    assert KEY in str(server.calls[0].headers)
    assert KEY not in f"{said}{blocked.value}" + "".join(path.read_text() for path in tmp_path.iterdir())
    assert verify_receipts(tmp_path) == []


def test_a_malformed_key_is_refused_unsent_and_unshown(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"Bearer {KEY}")
    with Server() as server, pytest.raises(InputError, match="OPENAI_API_KEY") as refused:
        open_model(open_receipts(tmp_path), server.url).ask(labelling())
    assert not server.calls
    assert KEY not in str(refused.value)


def test_the_pin_holds_across_resumes_and_the_other_models_answer_is_never_used(tmp_path):
    with Server(lambda call: Say(BUG, model="v2" if call.n == 2 else "v1")) as server:
        open_model(open_receipts(tmp_path), server.url).ask(labelling(0))
        with pytest.raises(Blocked, match="v2 answered, and v1 is pinned"):
            open_model(open_receipts(tmp_path), server.url).ask(labelling(1))
        answers = open_model(open_receipts(tmp_path), server.url).ask_all([labelling(n) for n in range(3)])
    assert [answer.status for answer in answers] == ["ok", "written_off", "ok"]
    assert read_spend(tmp_path)["calls"] == len(server.calls) == 3


def test_a_run_pinned_to_eight_bits_goes_on_and_says_so_and_no_new_run_recalls_its_answers(tmp_path, capsys):
    old, new = tmp_path / "old", tmp_path / "new"
    with Server(lambda call: Say(BUG, model="small+int8" if call.n == 1 else "small")) as server:
        open_model(open_receipts(old), server.url).ask(labelling(0))
        answers = open_model(open_receipts(old), server.url).ask_all([labelling(0), labelling(1)])
        recalled = open_model(open_receipts(new), server.url).recall(old, [labelling(0), labelling(1)])
    assert [(answer.status, answer.model) for answer in answers] == [("ok", "small+int8"), ("ok", "small")]
    assert len(server.calls) == 2
    assert "float32 from here on" in capsys.readouterr().err
    assert [answer and answer.model for answer in recalled] == [None, "small"]


def test_a_pin_in_the_table_holds_from_the_first_call(tmp_path):
    with Server() as server, pytest.raises(Blocked, match="dated is pinned"):
        open_model(open_receipts(tmp_path), server.url, resolved="dated").ask_all([labelling(n) for n in range(9)])
    assert len(server.calls) == 1


def test_sixteen_workers_never_pass_a_dollar_cap_nor_does_a_resume(tmp_path):
    requests = [labelling(n) for n in range(200)]
    with Server(lambda call: Say(BUG, usage=(100 + call.n, 1000)), latency=0.05) as server:
        for cap in (0.2, 0.2, 0.3):
            model = open_model(open_receipts(tmp_path, usd=cap), server.url)
            with pytest.raises(OverBudget) as over:
                model.ask_all(requests)
            assert over.value.ceiling == "usd"
            assert cap - model.worst_usd(requests[-1]) < server.usd() <= cap
    assert 1 < server.peak <= 16
    assert len({call.user for call in server.calls}) == len(server.calls)
    assert read_spend(tmp_path)["usd"] == pytest.approx(server.usd())


def test_the_call_ceiling_covers_every_role(tmp_path):
    with Server() as server:
        receipts = open_receipts(tmp_path, calls=20)
        open_model(receipts, server.url, role="proposer").ask(labelling(99))
        with pytest.raises(OverBudget):
            open_model(receipts, server.url).ask_all([labelling(n) for n in range(40)])
    assert len(server.calls) == 20
    assert {role: of["calls"] for role, of in read_spend(tmp_path)["by_role"].items()} == {"proposer": 1, "target": 19}


def test_an_unknown_price_is_never_zero_and_refuses_a_dollar_cap(tmp_path):
    with Server() as server:
        with pytest.raises(InputError, match="usd_per_mtok"):
            open_model(open_receipts(tmp_path, usd=1.0), server.url, usd_per_mtok=None)
        open_model(open_receipts(tmp_path), server.url, usd_per_mtok=None).ask(labelling())
    assert (read_spend(tmp_path)["calls"], read_spend(tmp_path)["usd"]) == (1, None)


def test_a_known_model_is_priced_from_the_tables(tmp_path):
    with Server(lambda call: Say(BUG, usage=(400, 1000))) as server:
        model = open_model(open_receipts(tmp_path, usd=1.0), server.url, name="gpt-4o-mini", usd_per_mtok=None)
        assert model.ask(labelling()).usd == pytest.approx((400 * 0.15 + 1000 * 0.6) / 1e6)


@pytest.mark.parametrize(
    ("api", "usage", "micro"),
    [
        ("chat", {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 50}}, 95),
        ("anthropic", {"input_tokens": 50, "cache_read_input_tokens": 50, "output_tokens": 10}, 95),
        ("chat", {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 150}, 300),
        ("chat", {"prompt_tokens": 0, "completion_tokens": 0}, None),
        ("chat", {"prompt_tokens": 100, "completion_tokens": -5, "total_tokens": "many"}, None),
        ("responses", None, None),
    ],
)
def test_usage_is_priced_as_each_api_counts_it(tmp_path, api, usage, micro):
    price = {"input": 1.0, "output": 4.0, "cached_input": 0.1}
    with Server(lambda call: Say(BUG, patch={"usage": usage})) as server:
        answer = open_model(open_receipts(tmp_path), server.url, api, usd_per_mtok=price).ask(labelling())
    assert answer.usd == read_spend(tmp_path)["usd"] == (micro and pytest.approx(micro / 1e6))
    assert read_spend(tmp_path)["usd_at_most"] > 0


def test_commentary_is_skipped_and_a_hidden_cut_is_seen(tmp_path):
    def message(text, phase):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    output = [{"type": "reasoning"}, message("Let me see.", "commentary"), message('{"label":"BUG"}', "final_answer")]
    replies = [Say(patch={"output": output}), Say("half a sente", usage=(10, 1024))]
    with Server(lambda call: replies[call.n - 1]) as server:
        model = open_model(open_receipts(tmp_path), server.url, "responses")
        assert model.ask(labelling(0)).value == BUG
        assert "cut off" in model.ask(labelling(1, schema=None)).reason


def test_changed_text_is_a_new_call_unless_the_request_is_loose(tmp_path):
    with Server() as server:
        model = open_model(open_receipts(tmp_path / "1"), server.url)
        asked = [labelling(), labelling(), labelling(system="new"), labelling(system="newer", loose=True)]
        assert [model.ask(request).reused for request in asked] == [False, True, False, True]
        recalled = open_model(open_receipts(tmp_path / "2"), server.url).recall(
            tmp_path / "1", [asked[0], labelling(1)]
        )
    assert [answer and answer.value for answer in recalled] == [BUG, None]
    assert len(server.calls) == 2


def test_a_free_provider_is_given_batches_of_only_what_is_unfinished(tmp_path):
    batches = []

    class Echo(Provider):
        free, batch = True, 3

        def body(self, request):
            return {"user": request.user}

        def worst_usd(self, request):
            return 0.0

        def send(self, body):
            return {"payload": body["user"]}

        def send_batch(self, bodies):
            batches.append(len(bodies))
            return super().send_batch(bodies)

        def read(self, request, response):
            return Reply(text=response["payload"], usd=0.0)

    receipts = open_receipts(tmp_path, usd=0.0)
    model = Model(Echo(ModelTable(api="local", name="echo")), "target", lambda: receipts)
    requests = [labelling(n, schema=None) for n in range(5)]
    model.ask(requests[1])
    assert [answer.text for answer in model.ask_all(requests)] == [request.user for request in requests]
    assert batches == [1, 2, 2]


def test_short_forms():
    names = ["openai:ft:a:b", "anthropic:b", "local:./c", "agent:claude"]
    tables = [model_table({}, name) for name in names]
    assert [table.api for table in tables] == ["responses", "anthropic", "local", "agent"]
    assert tables[0].name == "ft:a:b"
    with pytest.raises(InputError, match="openai:<id>"):
        model_table({}, "gpt-4o")


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"base_url": "localhost:8080"}, "base_url"),
        ({"extra": {"n": 4}}, "extra"),
        ({"api": "anthropic", "temperature": 0.0}, "temperature"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "api_key_env"),
        ({"api_key_env": KEY}, "api_key_env"),
        ({"api_key": KEY}, "api_key_env"),
    ],
)
def test_a_bad_table_is_refused_without_showing_a_key(keys, named):
    study = {"editable": "x", "measure": {"command": "true"}, "models": {"m": {"api": "chat", "name": "m"} | keys}}
    with pytest.raises(InputError, match=named) as refused:
        validate(study, "keepgain.toml")
    assert KEY not in str(refused.value)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from(["bug", "Bug", "", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["label", "why"]), inner),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(JSON.map(json.dumps) | st.text())
@pytest.mark.slow
def test_any_text_is_a_label_or_off_schema(text):
    if text in ('{"label": "bug"}', '{"label": "Bug"}'):
        assert parse_answer(text, label_schema(["bug"])) == BUG
    else:
        with pytest.raises(OffSchema):
            parse_answer(text, label_schema(["bug"]))
