"""What each way of failing means for the bill, and how often the server then sees the request."""

import json
import socket
import time

import pytest
from support.paying import labelling, open_model, open_receipts
from support.server import Drop, Fail, Raw, Say, Server

from keepgain.errors import Blocked
from keepgain.store.calls import read_calls
from keepgain.store.spend import read_spend, verify_receipts

BUG = {"label": "bug"}
AT_ONCE = {"retry-after-ms": "1"}
APIS = ["responses", "chat", "anthropic"]


def first(reply):
    return Server(lambda call: reply if call.n == 1 else BUG)


def standings(folder):
    assert verify_receipts(folder) == []
    return [call.standing for call in read_calls(folder)]


def test_a_refused_connection_is_unbilled_and_the_call_is_made_on_resume(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        model = open_model(open_receipts(tmp_path), f"http://127.0.0.1:{closed.getsockname()[1]}/v1", retries=1)
        with pytest.raises(Blocked, match=r"cannot connect.*not billed"):
            model.ask(labelling())
    with Server() as server:
        assert open_model(open_receipts(tmp_path), server.url).ask(labelling()).ok
    assert standings(tmp_path) == ["unbilled", "unbilled", "success"]
    assert read_spend(tmp_path)["calls"] == 1


def test_a_handshake_that_does_not_finish_is_unbilled(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}/v1"
        with pytest.raises(Blocked, match="cannot connect"):
            open_model(open_receipts(tmp_path), url, retries=0, timeout=0.1).ask(labelling())
    assert standings(tmp_path) == ["unbilled"]


def test_a_client_that_cannot_be_set_up_is_unbilled(tmp_path, monkeypatch):
    monkeypatch.setattr("httpx2.Client", lambda **_: (tmp_path / "certificates.pem").read_text())
    with Server() as server, pytest.raises(Blocked, match="certificate"):
        open_model(open_receipts(tmp_path), server.url, retries=0).ask(labelling())
    assert standings(tmp_path) == ["unbilled"]


def test_a_name_that_does_not_resolve_is_unbilled(tmp_path, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(Blocked, match="cannot connect"):
        open_model(open_receipts(tmp_path), "http://localhost:1/v1", retries=0).ask(labelling())
    assert standings(tmp_path) == ["unbilled"]


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("responses", Fail(429, "rate_limit_exceeded", "See your billing_page for limits", AT_ONCE)),
        ("chat", Fail(429, "slow_down", headers={"retry-after": "0"})),
        ("chat", Fail(429, "slow_down", headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"})),
        ("chat", Raw(429, [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}}], AT_ONCE)),
        ("anthropic", Fail(429, "rate_limit_error", headers=AT_ONCE)),
        ("anthropic", Fail(529, "overloaded_error", headers=AT_ONCE)),
        ("anthropic", Fail(500, "api_error", headers=AT_ONCE)),
    ],
)
def test_an_unbilled_error_is_retried_and_uses_no_budget(tmp_path, api, reply):
    with first(reply) as server:
        assert open_model(open_receipts(tmp_path, calls=1), server.url, api).ask(labelling()).value == BUG
    assert len(server.calls) == 2
    assert standings(tmp_path) == ["unbilled", "success"]
    assert read_spend(tmp_path)["usd"] == pytest.approx(server.usd())


def test_a_rate_limit_pauses_every_role(tmp_path):
    arrived = {}

    def script(call):
        arrived[call.n] = time.monotonic()
        return Fail(429, headers={"retry-after-ms": "300"}) if call.n == 1 else BUG

    with Server(script) as server:
        receipts = open_receipts(tmp_path)
        open_model(receipts, server.url, concurrency=1).ask_all([labelling(0), labelling(1)])
    assert arrived[2] - arrived[1] >= 0.3


@pytest.mark.parametrize(("wait", "sent"), [("0", 3), ("7200", 1)])
def test_a_rate_limit_that_does_not_lift_blocks(tmp_path, wait, sent):
    with Server(lambda call: Fail(429, headers={"retry-after": wait})) as server, pytest.raises(Blocked):
        open_model(open_receipts(tmp_path), server.url, retries=2).ask(labelling())
    assert standings(tmp_path) == ["unbilled"] * sent


@pytest.mark.parametrize(
    ("api", "reply", "advice"),
    [
        ("responses", Fail(400, "invalid_request_error"), "models"),
        ("responses", Fail(401, "invalid_api_key"), "OPENAI_API_KEY"),
        ("chat", Fail(402), "credit"),
        ("chat", Fail(403), "may use"),
        ("chat", Fail(404, "model_not_found"), "models"),
        ("chat", Raw(422, {"detail": [{"msg": "bad"}]}), "models"),
        ("responses", Fail(429, "insufficient_quota"), "credit"),
        ("responses", Fail(429, "credit_balance_exhausted"), "credit"),
        ("responses", Fail(429, "project_spend_limit_exceeded"), "credit"),
        ("responses", Fail(429, "organization_usage_limit_exceeded"), "credit"),
        ("responses", Fail(429, "billing_not_active"), "credit"),
        ("anthropic", Fail(401, "authentication_error"), "ANTHROPIC_API_KEY"),
        ("anthropic", Fail(400, "invalid_request_error", "Your credit balance is too low"), "Add credit"),
        ("anthropic", Raw(429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}), "credit"),
        ("chat", Raw(307, "", {"Location": "/v1/responses"}), "redirect"),
    ],
)
def test_a_rejection_that_waiting_cannot_mend_stops_the_run_unbilled(tmp_path, api, reply, advice):
    with first(reply) as server:
        with pytest.raises(Blocked, match=advice):
            open_model(open_receipts(tmp_path), server.url, api).ask(labelling())
        assert len(server.calls) == 1
        assert read_spend(tmp_path)["calls"] == 0
        assert open_model(open_receipts(tmp_path), server.url, api).ask(labelling()).ok


@pytest.mark.parametrize("reply", [Fail(413), Fail(400, "context_length_exceeded"), Fail(400, "invalid_prompt")])
def test_one_request_that_is_rejected_does_not_stop_the_others(tmp_path, reply):
    with first(reply) as server:
        answers = open_model(open_receipts(tmp_path), server.url, concurrency=1).ask_all([labelling(0), labelling(1)])
    assert [answer.status for answer in answers] == ["unusable", "ok"]
    assert standings(tmp_path) == ["unbilled", "success"]


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", Raw(502, "<html>Bad Gateway</html>")),
        ("anthropic", Raw(500, "<html>proxy</html>")),
        ("chat", Raw(429, "Too Many Requests")),
        ("chat", Raw(403, "<html>proxy</html>")),
        ("chat", Drop()),
        ("chat", Drop(after=30)),
        ("chat", Raw(200, {"choices": "x" * 100}, cut=True)),
        ("chat", Raw(200, 'data: {"error": {"message": "inside a stream"}}\n\n')),
        ("chat", Raw(200, {"choices": [None]})),
    ],
)
def test_an_uncertain_call_blocks_and_is_never_sent_again(tmp_path, api, reply):
    timeout = 0.5 if reply == Drop(after=30) else 30
    with first(reply) as server:
        for _ in range(2):
            with pytest.raises(Blocked, match="keepgain reconcile"):
                open_model(open_receipts(tmp_path), server.url, api, timeout=timeout).ask(labelling())
        model = open_model(open_receipts(tmp_path, uncertain=1), server.url, api)
        assert model.ask(labelling()).status == "written_off"
    assert len(server.calls) == 1
    assert standings(tmp_path) == ["unknown"]
    spend = read_spend(tmp_path)
    assert (spend["uncertain"], spend["usd"]) == (1, pytest.approx(model.worst_usd(labelling())))


@pytest.mark.parametrize(
    ("api", "reply", "reason"),
    [
        *[(api, Say(BUG, "cut"), "cut off") for api in APIS],
        *[(api, Say("no", "refused"), "refused") for api in APIS],
        *[(api, Say({"label": "other"}), "off-schema") for api in APIS],
        ("chat", Say(""), "empty"),
        ("chat", Say('{"label": "bug", "label": "billing"}'), "twice"),
        ("responses", Say(BUG, patch={"status": "failed"}), "failed"),
        ("chat", Say(BUG, patch={"error": {"message": "upstream failed"}}), "upstream"),
    ],
)
def test_an_unusable_answer_is_billed_with_its_usage_and_not_bought_again(tmp_path, api, reply, reason):
    with first(reply) as server:
        for _ in range(2):
            answer = open_model(open_receipts(tmp_path), server.url, api).ask(labelling())
            assert (answer.status, answer.value) == ("unusable", {})
            assert reason in answer.reason
    assert len(server.calls) == 1
    assert standings(tmp_path) == ["billed"]
    assert json.loads((tmp_path / "0001.error.json").read_text())["usage"]
    assert read_spend(tmp_path)["usd"] == pytest.approx(server.usd())


def test_calls_in_flight_finish_before_an_uncertain_one_blocks(tmp_path):
    def script(call):
        while len(server.calls) < 4:
            time.sleep(0.01)
        while call.n != 1 and not list(tmp_path.glob("*.error.json")):
            time.sleep(0.01)
        time.sleep(0 if call.n == 1 else 0.3)
        return Drop() if call.n == 1 else BUG

    with Server(script) as server, pytest.raises(Blocked):
        open_model(open_receipts(tmp_path), server.url, concurrency=4).ask_all([labelling(n) for n in range(20)])
    assert sorted(standings(tmp_path)) == ["success"] * 3 + ["unknown"]


@pytest.mark.parametrize("reply", [Drop(), Fail(500)])
def test_a_model_priced_at_zero_has_no_uncertain_calls(tmp_path, reply):
    with first(reply) as server:
        model = open_model(open_receipts(tmp_path), server.url, usd_per_mtok={"input": 0, "output": 0})
        assert model.ask(labelling()).ok
    assert standings(tmp_path) == ["unbilled", "success"]
