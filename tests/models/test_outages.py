"""A provider's errors and outages are waited out, at the cost of a few calls."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.paying import labelling, open_model, open_receipts
from support.server import Drop, Fail, Raw, Say, Server

from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.models import lane
from keepgain.store.calls import read_calls
from keepgain.store.orders import TimeLeft
from keepgain.store.spend import read_spend, verify_receipts
from keepgain.study.models import ModelTable

BUG = {"label": "bug"}
PAGE = Raw(502, "<html>Bad Gateway</html>")


class Clock:
    """Time as the lane sees it, which jumps to the end of each pause."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        self.strftime, self.localtime, self.time = time.strftime, time.localtime, time.time
        failed = lane.Lane.failed

        def fail_and_skip(inner, *arguments):
            try:
                failed(inner, *arguments)
            finally:
                self.now = max(self.now, inner._not_before)

        monkeypatch.setattr(lane, "time", self)
        monkeypatch.setattr(lane.Lane, "failed", fail_and_skip)

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def down(clock, seconds, reply):
    """A server that answers one call, and is then down for this long."""
    return Server(lambda call: reply if call.n > 1 and clock.now < seconds else BUG)


def warmed(receipts, server, **keys):
    target = open_model(receipts, server.url, **keys)
    assert target.ask(labelling(999)).ok
    return target


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        *[("responses", Fail(status)) for status in (500, 503)],
        *[("chat", Fail(status)) for status in (408, 502)],
        ("anthropic", Fail(504, "timeout_error")),
        ("chat", Raw(503, {"error": {"code": 503, "message": "Loading model", "type": "unavailable_error"}})),
        ("chat", Raw(200, {"error": {"code": 502, "message": "upstream failed"}})),
        ("chat", Raw(200, {"choices": [{"finish_reason": "error", "message": {"content": ""}}]})),
        ("responses", Say(BUG, patch={"status": "failed", "usage": None})),
    ],
)
def test_the_providers_own_error_is_retried_and_counts_in_dollars_alone(tmp_path, clock, api, reply):
    with Server(lambda call: reply if call.n == 1 else BUG) as server:
        for _ in range(2):
            target = open_model(open_receipts(tmp_path, calls=1), server.url, api)
            assert target.ask(labelling()).value == BUG
    assert (len(server.calls), verify_receipts(tmp_path)) == (2, [])
    spend = read_spend(tmp_path)
    assert (spend["calls"], spend["failed"], spend["uncertain"]) == (1, 1, 0)
    assert spend["usd"] == pytest.approx(
        1e-6 * (server.calls[1].usage[0] + 4 * server.calls[1].usage[1]) + target.worst_usd(labelling())
    )


def test_retries_stop_at_the_dollar_cap_and_the_kit_makes_none(tmp_path, clock):
    with Server(lambda call: Fail(503)) as server:
        with pytest.raises(OverBudget):
            open_model(open_receipts(tmp_path / "a", usd=0.01), server.url).ask(labelling())
        assert len(server.calls) == 2
        with pytest.raises(Blocked, match="uncertain"):
            open_model(open_receipts(tmp_path / "b"), server.url).ask(labelling(required=True))
    assert len(server.calls) == 3


@pytest.mark.parametrize(("seconds", "most"), [(60, 9), (1800, 18)])
def test_an_outage_costs_the_calls_in_flight_and_a_few_probes(tmp_path, clock, seconds, most):
    with down(clock, seconds, Fail(503)) as server:
        answers = warmed(open_receipts(tmp_path), server, concurrency=4).ask_all([labelling(n) for n in range(30)])
    assert all(answer.ok for answer in answers)
    assert read_spend(tmp_path)["failed"] <= 4 + most


@pytest.mark.parametrize("reply", [PAGE, Drop()])
def test_an_outage_of_unknown_outcomes_writes_off_a_few_and_sends_none_again(tmp_path, clock, reply):
    with down(clock, 1800, reply) as server:
        target = warmed(open_receipts(tmp_path, uncertain=17), server, concurrency=4)
        answers = target.ask_all([labelling(n) for n in range(40)])
    assert {answer.status for answer in answers} == {"ok", "written_off"}
    assert len({call.user for call in server.calls}) == len(server.calls) == 41


def test_a_free_question_spares_the_probes(tmp_path, clock):
    with down(clock, 200, PAGE) as server:
        server.get = lambda path: PAGE if clock.now < 200 else Raw(200, {"data": []})
        warmed(open_receipts(tmp_path, uncertain=2), server, concurrency=1).ask_all([labelling(n) for n in range(9)])
    assert read_spend(tmp_path)["uncertain"] == 2


@pytest.mark.slow
def test_refused_connections_are_waited_out_only_if_the_server_has_replied(tmp_path, clock):
    with Server(lambda call: Raw(429, {"error": "busy"}, {"Connection": "close"})) as server:
        with server.refusing(), pytest.raises(Blocked, match="cannot connect"):
            open_model(open_receipts(tmp_path / "never"), server.url).ask(labelling())
        assert clock.now < 5
        target = open_model(receipts := open_receipts(tmp_path / "once"), server.url, retries=0)
        with pytest.raises(Blocked):
            target.ask(labelling())
        with server.refusing(), pytest.raises(Blocked, match=r"cannot connect.*not billed"):
            open_model(receipts, server.url).ask(labelling())
    assert 45 * 60 < clock.now < 47 * 60


def test_a_page_from_the_wrong_address_fails_fast(tmp_path, clock):
    with Server(lambda call: Raw(404, "<html>")) as server, pytest.raises(Blocked, match="404"):
        open_model(open_receipts(tmp_path, uncertain=99), server.url, concurrency=1).ask_all(
            list(map(labelling, range(50)))
        )
    assert len(server.calls) == 4


def test_a_table_s_own_retries_bound_the_tries(tmp_path, clock):
    with Server(lambda call: Fail(503)) as server, pytest.raises(Blocked, match="worst case"):
        open_model(open_receipts(tmp_path), server.url, retries=2).ask(labelling())
    assert len(server.calls) == 3


@pytest.mark.parametrize("others", [0, 40])
@pytest.mark.parametrize("status", [500, 504])
def test_a_request_that_always_breaks_the_server_is_no_outage(tmp_path, clock, others, status):
    with Server(lambda call: Fail(status) if call.user == "ticket 0" else BUG) as server:
        target = open_model(open_receipts(tmp_path), server.url, concurrency=2)
        answers = target.ask_all([labelling(n) for n in range(others + 1)])
        assert [answer.status for answer in answers] == ["written_off"] + ["ok"] * others
        assert target.ask(labelling(99)).ok
    assert read_spend(tmp_path)["failed"] <= 15


def test_a_proposal_waits_out_minutes_of_server_errors(tmp_path, clock):
    with Server(lambda call: Fail(500) if call.n < 14 else BUG) as server:
        assert open_model(open_receipts(tmp_path), server.url).ask(labelling(loose=True)).ok


def test_a_written_off_proposal_is_followed_by_another_also_on_resume(tmp_path, clock):
    with Server(lambda call: Drop() if call.n < 3 else BUG) as server:
        for _ in range(2):
            assert open_model(open_receipts(tmp_path, uncertain=2), server.url).ask(labelling(loose=True)).ok
    assert len({call.user for call in server.calls}) == len(server.calls) == 3


@pytest.mark.parametrize(("hours", "left", "error"), [(5, None, None), (5, 3600, OverBudget), (24, None, Blocked)])
def test_a_long_wait_is_made_if_the_run_has_time(tmp_path, clock, capsys, hours, left, error):
    receipts = open_receipts(tmp_path)
    receipts.time_left = lambda: left and TimeLeft(left, "minutes")
    with down(clock, hours * 3600, Fail(429, headers={"retry-after": str(hours * 3600)})) as server:
        target = warmed(receipts, server)
        if error:
            with pytest.raises(error):
                target.ask(labelling())
        else:
            assert target.ask(labelling()).ok
            assert "Trying again at" in capsys.readouterr().err
    assert len(server.calls) == (2 if error else 3)


def test_closing_the_receipts_ends_every_workers_wait(tmp_path):
    receipts = open_receipts(tmp_path)
    with Server(lambda call: Fail(429, headers={"retry-after": "7200"})) as server, ThreadPoolExecutor(3) as pool:
        target = open_model(receipts, server.url)
        asking = [pool.submit(target.ask, labelling(n)) for n in range(3)]
        while not list(tmp_path.glob("*.error.json")):
            time.sleep(0.01)
        receipts.close()
        assert all(isinstance(each.exception(timeout=60), Blocked) for each in asking)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (Fail(400, "bio_policy"), "unusable"),
        (Raw(403, {"error": {"code": 403, "message": "flagged", "metadata": {"flagged_input": "x"}}}), "unusable"),
        (Fail(402, "in_flight_budget_exhausted", headers={"retry-after": "1"}), "ok"),
    ],
)
def test_a_refusal_of_one_case_or_of_one_moment_does_not_block(tmp_path, clock, reply, status):
    with Server(lambda call: reply if call.n == 1 else BUG) as server:
        answer = open_model(open_receipts(tmp_path), server.url).ask(labelling())
    assert (answer.status, answer.cause) == (status, None if answer.ok else "refused")
    assert read_calls(tmp_path)[0].standing == "unbilled"


def test_headers_are_sent_and_never_stored(tmp_path, monkeypatch):
    headers = {"anthropic-workspace-id": "wrkspc_01", "X-Gateway-Auth": "Bearer $GATEWAY"}
    with Server(lambda call: Fail(401, message=call.headers["x-gateway-auth"])) as server:
        target = open_model(open_receipts(tmp_path), server.url, "anthropic", headers=headers)
        with pytest.raises(InputError, match=r"\$GATEWAY"):
            target.ask(labelling())
        monkeypatch.setenv("GATEWAY", "gw-0123456789")
        with pytest.raises(Blocked, match=r"Bearer \[redacted\]"):
            target.ask(labelling())
    assert server.calls[0].headers["anthropic-workspace-id"] == "wrkspc_01"
    stored = target.table.model_dump_json() + "".join(path.read_text() for path in tmp_path.iterdir())
    assert "gw-0123" not in stored
    assert "wrkspc_01" not in stored


def test_the_time_limit_grows_with_the_cap_unless_it_is_set(tmp_path, monkeypatch):
    table = {"api": "chat", "name": "scripted"}
    assert [ModelTable(**table).timeout_for(cap) for cap in (1024, 16_000)] == [300, 800]
    assert ModelTable(**table, timeout=300).timeout_for(16_000) == 300
    seen, setsockopt = [], socket.socket.setsockopt
    monkeypatch.setattr(socket.socket, "setsockopt", lambda *given: seen.append(given[1:]) or setsockopt(*given))
    with Server() as server:
        target = open_model(open_receipts(tmp_path), server.url)
        target.ask(labelling(max_output_tokens=16_000))
    assert (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1) in seen


def test_dripped_headers_meet_the_deadline(tmp_path):
    def drip(listener):
        with listener.accept()[0] as connection, pytest.raises(ConnectionError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            for _ in range(400):
                connection.sendall(b"a")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        dripping = pool.submit(drip, listener)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        answer = open_model(open_receipts(tmp_path, uncertain=1), url, timeout=0.5).ask(labelling())
        dripping.result()
    assert (answer.status, answer.reason) == ("written_off", "no whole reply within the timeout of 0.5 s")
