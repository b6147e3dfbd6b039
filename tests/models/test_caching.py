import pytest
from support.caching import INPUT, MODELS, CachingVendor
from support.paying import labelling, open_model, open_receipts
from support.server import Fail, Server

from keepgain.errors import Blocked
from keepgain.models import describe_adaptations
from keepgain.store.spend import read_spend

BUG = {"label": "bug"}
LONG = "Label the ticket by what its writer needs. " * 190
PRICE = {"input": 0.1, "output": 0.5, "cached_input": 0.01}


def model_at(server, folder, api, name=None):
    return open_model(open_receipts(folder), server.url, api, name=name or MODELS[api], usd_per_mtok=PRICE)


def wave(size, system=LONG, first=0):
    return [labelling(n, system=system) for n in range(first, first + size)]


def asks_for_caching(call):
    return "cache" in str(call.body)


@pytest.mark.parametrize("api", MODELS)
def test_a_wave_writes_each_prompt_once_and_is_billed_as_the_vendor_bills(tmp_path, api):
    vendor = CachingVendor(lambda call: BUG)
    requests = wave(10) + wave(10, LONG + "Be brief.", 10)
    with Server(vendor) as server:
        assert all(answer.ok for answer in model_at(server, tmp_path, api).ask_all(requests))
        assert all(answer.reused for answer in model_at(server, tmp_path, api).ask_all(requests))
    assert (len(server.calls), vendor.read) == (20, 9 * vendor.written)
    assert vendor.input_usd < 0.25 * (vendor.plain + vendor.read + vendor.written) * INPUT / 1e6
    assert read_spend(tmp_path)["usd"] == pytest.approx(vendor.usd)


@pytest.mark.parametrize("api", MODELS)
def test_a_prompt_is_written_only_once_it_is_used_again(tmp_path, api):
    vendor = CachingVendor(lambda call: BUG, latency=0)
    with Server(vendor) as server:
        model = model_at(server, tmp_path, api)
        model.ask(labelling(9, user=LONG))
        seen = []
        for request in wave(3):
            model.ask(request)
            seen.append((bool(vendor.written), bool(vendor.read)))
    assert seen == [(False, False), (True, False), (True, True)]


@pytest.mark.parametrize(
    ("api", "name", "system"),
    [
        ("anthropic", None, "Short."),
        ("responses", None, "Short."),
        ("responses", "gpt-5.5", LONG),
        ("chat", "qwen", LONG),
    ],
)
def test_nothing_is_asked_of_a_short_prompt_or_a_model_without_breakpoints(tmp_path, api, name, system):
    with Server() as server:
        model_at(server, tmp_path, api, name).ask_all(wave(2, system))
    assert not any(map(asks_for_caching, server.calls))


@pytest.mark.parametrize("api", MODELS)
def test_a_server_that_refuses_caching_is_asked_without_it(tmp_path, api):
    refusal = Fail(400, message="content must be a string")
    with Server(lambda call: refusal if asks_for_caching(call) else BUG) as server:
        assert all(answer.ok for answer in model_at(server, tmp_path, api).ask_all(wave(4)))
    assert len(server.calls) == 5
    assert ["caching" in sentence for sentence in describe_adaptations(tmp_path)] == [True]


def test_an_error_with_another_cause_does_not_end_caching_for_the_run(tmp_path):
    with Server(lambda call: Fail(400, message="unknown effort") if call.n <= 2 else BUG) as server:
        with pytest.raises(Blocked, match="unknown effort"):
            model_at(server, tmp_path, "anthropic").ask_all(wave(2))
        model_at(server, tmp_path, "anthropic").ask_all(wave(2))
    assert [asks_for_caching(call) for call in server.calls] == [True, False, True, True]
    assert describe_adaptations(tmp_path) == []
