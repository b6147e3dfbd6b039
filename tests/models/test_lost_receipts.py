"""Receipts that go missing or are damaged, and a disk that fills."""

import errno
import json
import shutil
from pathlib import Path

import pytest
from support.paying import open_receipts

from keepgain.engine.reconcile import waiting
from keepgain.errors import Blocked, OverBudget
from keepgain.store import room
from keepgain.store.orders import Order, Settlement
from keepgain.store.receipts import record_decision
from keepgain.store.spend import read_spend, verify_receipts


def order(key):
    return Order(key, "target", "search", {"input": key}, 1.0)


def buy(receipts, key):
    return receipts.pay(order(key), lambda: {"payload": key}, lambda _: Settlement(usd=0.5))


@pytest.fixture
def folder(tmp_path):
    """The receipts of three calls, beside a ledger that names the first two."""
    samples = [{"case": "c", "detail": {"receipt": ordinal}} for ordinal in (1, 2)]
    (tmp_path / "ledgers").mkdir()
    (tmp_path / "ledgers/1.jsonl").touch()
    receipts = open_receipts(tmp_path / "calls/1")
    for key in "abc":
        buy(receipts, key)
    (tmp_path / "ledgers/1.jsonl").write_text(json.dumps({"event": "samples", "samples": samples}) + "\n")
    return receipts.folder


def settle(folder, decision):
    for call in waiting(folder, [], resend=decision == "resend"):
        record_decision(folder, call.ordinal, decision, call.usd, lost=call.standing == "lost")


@pytest.mark.parametrize(
    ("pattern", "emptied", "keys"),
    [
        ("*", False, "abc"),
        ("0003.*", False, "c"),
        ("0002.*", False, "b"),
        ("0002.attempt.json", False, "b"),
        ("0002.response.json", False, "b"),
        ("0002.attempt.json", True, "b"),
        ("0002.success.json", True, "b"),
    ],
)
def test_a_lost_call_is_noticed_counted_and_bought_again_only_on_the_owners_word(folder, pattern, emptied, keys):
    for path in folder.glob(pattern):
        path.write_bytes(b"") if emptied else path.unlink()
    assert {"calls": 3, "usd": 1.5, "missing": len(keys)}.items() <= read_spend(folder).items()
    assert verify_receipts(folder)
    with pytest.raises(Blocked, match="missing or damaged"):
        buy(open_receipts(folder, uncertain=99), "d")
    settle(folder, "write-off")
    assert verify_receipts(folder) == []
    receipts = open_receipts(folder, calls=3)
    assert "".join(key for key in "abc" if buy(receipts, key).response is None) == keys
    with pytest.raises(OverBudget):
        buy(receipts, "d")
    settle(folder, "resend")
    receipts = open_receipts(folder)
    assert "".join(key for key in "abc" if not buy(receipts, key).reused) == keys
    assert read_spend(folder)["calls"] == 3 + len(keys)


def test_receipts_that_are_restored_are_used_whatever_was_decided(folder, tmp_path):
    shutil.move(folder, tmp_path / "backup")
    settle(folder, "resend")
    shutil.copytree(tmp_path / "backup", folder, dirs_exist_ok=True)
    assert buy(open_receipts(folder), "b").response["payload"] == "b"
    assert "missing" not in read_spend(folder)


def test_a_damaged_response_is_found_on_reuse_and_has_a_remedy(folder):
    (folder / "0002.response.json").write_bytes(b"")
    with pytest.raises(Blocked, match="keepgain reconcile"):
        buy(open_receipts(folder), "b")
    settle(folder, "resend")
    assert buy(open_receipts(folder), "b").response["payload"] == "b"


def test_without_a_register_the_ledger_shows_what_is_lost(folder, tmp_path):
    (tmp_path / "ledgers/1.calls").unlink()
    for path in folder.glob("000[23].*"):
        path.unlink()
    assert {"calls": 2, "usd": 1.5, "missing": 1}.items() <= read_spend(folder).items()
    assert verify_receipts(folder) == ["Call 2 has no receipts."]


def test_a_tally_does_not_hide_a_loss(folder, monkeypatch):
    monkeypatch.setattr("keepgain.store.receipts._TALLY_EVERY", 4)
    buy(open_receipts(folder), "d")
    (folder / "0001.attempt.json").unlink()
    assert read_spend(folder)["missing"] == 1


def test_an_answer_in_hand_waits_for_room_on_a_full_disk(tmp_path, monkeypatch, capsys):
    refusals, write_json = [OSError(errno.ENOSPC, "No space left on device")] * 3, room.write_json

    def write(path: Path, receipt):
        if refusals:
            raise refusals.pop()
        return write_json(path, receipt)

    monkeypatch.setattr(room, "write_json", write)
    assert buy(open_receipts(tmp_path), "a").call.standing == "success"
    assert "Free some space" in capsys.readouterr().err


def test_a_run_whose_receipts_are_deleted_under_it_sends_no_more(folder):
    receipts = open_receipts(folder)
    buy(receipts, "d")
    shutil.rmtree(folder)
    with pytest.raises(Blocked, match="deleted"):
        buy(receipts, "e")
