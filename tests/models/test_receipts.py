import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.paying import open_receipts

from keepgain.errors import Blocked, InputError, OverBudget
from keepgain.store import receipts as module
from keepgain.store.orders import Order, Settlement
from keepgain.store.receipts import record_decision
from keepgain.store.spend import TALLY, inventory, read_spend, verify_receipts


def order(key="a", worst=1.0, **fields):
    return Order(key, "measure", "search", {"command": key}, worst, **fields)


def done():
    return {"payload": "done"}


def broken():
    raise ConnectionError("reset")


def never():
    pytest.fail("it was sent")


def test_the_attempt_is_on_disk_before_sending_and_the_response_before_reading(tmp_path):
    seen = []

    def look(result):
        seen.append(sorted(path.name for path in tmp_path.iterdir()))
        return result

    open_receipts(tmp_path).pay(order(), lambda: look(done()), lambda _: look(Settlement(usd=0.25)))
    assert seen == [["0001.attempt.json"], ["0001.attempt.json", "0001.response.json"]]
    assert open_receipts(tmp_path).pay(order(), never).response["payload"] == "done"
    assert read_spend(tmp_path)["usd"] == 0.25


def test_a_response_that_a_kill_left_unread_is_used(tmp_path):
    open_receipts(tmp_path).pay(order(), done)
    (tmp_path / "0001.success.json").unlink()
    assert read_spend(tmp_path)["uncertain"] == 0
    receipts = open_receipts(tmp_path, calls=2)
    assert receipts.pay(order(), never).call.standing == "success"
    assert receipts.pay(order("b"), done).response
    assert verify_receipts(tmp_path) == []


@pytest.mark.parametrize("free", [False, True])
def test_a_lone_attempt_is_uncertain_unless_it_was_free(tmp_path, free):
    open_receipts(tmp_path).pay(order(free=free), done)
    for part in ("success", "response"):
        (tmp_path / f"0001.{part}.json").unlink()
    assert (read_spend(tmp_path)["uncertain"], read_spend(tmp_path, running=True)["uncertain"]) == (not free, 0)
    if free:
        assert open_receipts(tmp_path).pay(order(free=True), done).call.ordinal == 2
    else:
        with pytest.raises(Blocked, match="ended during the call"):
            open_receipts(tmp_path).pay(order("b"), never)


def test_write_offs_are_allowed_up_to_the_budget_and_then_take_the_owner(tmp_path):
    receipts = open_receipts(tmp_path, uncertain=1)
    assert receipts.pay(order("a"), broken).response is None
    with pytest.raises(Blocked):
        receipts.pay(order("b"), broken)
    record_decision(tmp_path, 1, "write-off", 0.125)
    record_decision(tmp_path, 2, "resend", None)
    receipts = open_receipts(tmp_path)
    assert receipts.pay(order("a", subject="reworded"), never).response is None
    assert receipts.pay(order("b"), done).response
    assert {"calls": 3, "uncertain": 0, "usd": 2.125}.items() <= read_spend(tmp_path).items()


def test_what_is_held_back_is_spent_only_after_its_release(tmp_path):
    receipts = open_receipts(tmp_path, calls=3, usd=3.0)
    receipts.pay(order("a"), done)
    for held, ceiling in (((2, 0.0), "calls"), ((0, 1.5), "usd")):
        receipts.hold_back(*held)
        with pytest.raises(OverBudget, match="held back") as over:
            receipts.pay(order("b"), never)
        assert over.value.ceiling == ceiling
    receipts.hold_back(0, 0.0)
    assert receipts.pay(order("b"), done).response


def test_a_call_waits_for_reservations_to_settle_and_one_key_is_bought_once(tmp_path):
    receipts = open_receipts(tmp_path, usd=1.5)
    alone = threading.Lock()

    def send():
        assert alone.acquire(blocking=False)
        threading.Event().wait(0.01)
        alone.release()
        return done()

    with ThreadPoolExecutor(8) as pool:
        paid = list(pool.map(lambda n: receipts.pay(order(str(n // 2)), send, lambda _: Settlement(usd=0.1)), range(8)))
    assert all(one.response for one in paid)
    assert read_spend(tmp_path)["calls"] == 4


def test_a_payee_that_passed_its_worst_case_is_reserved_for_at_that_cost(tmp_path):
    open_receipts(tmp_path, usd=5.0).pay(order("a"), done, lambda _: Settlement(usd=3.0))
    with pytest.raises(OverBudget):
        open_receipts(tmp_path, usd=5.0).pay(order("b"), never)


def test_an_unknown_cost_is_not_zero(tmp_path):
    assert read_spend(tmp_path / "none") == {
        "calls": 0,
        "uncertain": 0,
        "usd": None,
        "usd_at_most": None,
        "by_role": {},
    }
    with pytest.raises(InputError, match="cannot be enforced"):
        open_receipts(tmp_path, usd=5.0).pay(order(worst=None), never)
    open_receipts(tmp_path).pay(order(worst=None), done)
    assert read_spend(tmp_path)["usd"] is None
    with pytest.raises(InputError, match="an earlier call"):
        open_receipts(tmp_path, usd=5.0).pay(order("b"), never)


def test_closed_receipts_send_nothing(tmp_path):
    receipts = open_receipts(tmp_path)
    receipts.close()
    with pytest.raises(Blocked):
        receipts.pay(order(), never)


def test_secrets_in_the_environment_stay_out_of_receipts(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", 'with"quote-0123')
    monkeypatch.setenv("DATABASE_PASSWORD", "password")
    paid = open_receipts(tmp_path).pay(order(), lambda: {"payload": ['password with"quote-0123', float("nan")]})
    assert paid.response["payload"] == ["password [redacted]", "NaN"]


def test_a_call_counts_even_if_its_response_cannot_be_saved(tmp_path):
    def send():
        (tmp_path / "0001.response.json").mkdir()
        return done()

    receipts = open_receipts(tmp_path, calls=1)
    with pytest.raises(OSError, match="0001"):
        receipts.pay(order(), send)
    with pytest.raises(OverBudget):
        receipts.pay(order("b"), never)


def test_the_tally_gives_the_sums_of_the_receipts(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_TALLY_EVERY", 4)
    receipts = open_receipts(tmp_path, uncertain=1)
    for n in range(10):
        receipts.pay(order(str(n)), broken if n == 2 else done)
    record_decision(tmp_path, 3, "write-off", 0.5)
    assert json.loads((tmp_path / TALLY).read_text())["except"] == [3, 8]
    quick = read_spend(tmp_path)
    (tmp_path / TALLY).write_text("damaged")
    assert quick == read_spend(tmp_path)
    assert quick["usd"] == 9.5


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("0001.attempt.json", '"command":"a"', '"command":"z"'),
        ("0001.attempt.json", '"worstUsd":1.0', '"worstUsd":0.0'),
        ("0001.response.json", "done", "undone"),
        ("0001.success.json", '"usd":1.0', '"usd":0.0'),
        ("0001.success.json", "{", ""),
        ("0001.attempt.json", '"v":1', '"v":2'),
        ("0001.response.json", None, None),
        ("0001.*", None, None),
        ("0002.*", None, None),
    ],
)
def test_verification_finds_any_change(tmp_path, name, old, new):
    receipts = open_receipts(tmp_path)
    for key in "ab":
        receipts.pay(order(key), done)
    listed = inventory(tmp_path)
    assert verify_receipts(tmp_path, listed) == []
    for path in tmp_path.glob(name):
        path.write_text(path.read_text().replace(old, new)) if old else path.unlink()
    assert verify_receipts(tmp_path, listed)


def test_a_changed_response_is_not_reused_but_converted_line_ends_are(tmp_path):
    open_receipts(tmp_path).pay(order(), done)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert open_receipts(tmp_path).pay(order(), never).reused
    assert verify_receipts(tmp_path) == []
    path = tmp_path / "0001.response.json"
    path.write_text(path.read_text().replace("done", "undone"))
    with pytest.raises(Blocked, match="was changed"):
        open_receipts(tmp_path).pay(order(), never)
