"""What a reply is billed at. The expected figures are the vendors' rates for a million tokens, written out."""

import pytest

from keepgain.models.base import Request
from keepgain.models.http.anthropic import Messages
from keepgain.models.http.openai import Chat, Responses
from keepgain.study.models import ModelTable


def billed(kind, name, usage, table=None, **payload):
    api = {Responses: "responses", Chat: "chat", Messages: "anthropic"}[kind]
    provider = kind(ModelTable(api=api, name=name, **table or {}))
    usd = provider.prices.bill({"usage": usage, **payload}, provider.tokens)
    return usd and pytest.approx(usd * 1e6)


def worst(name="gpt-6-luna", **extra):
    provider = Responses(ModelTable(api="responses", name=name, extra=extra))
    return provider.worst_usd(Request("", "", "x" * 9_600, "", max_output_tokens=1_000)) * 1e6


@pytest.mark.parametrize(
    ("reported", "usd"),
    [
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 1.45}}, 1.45),
        ({"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 1.0}}, 1.05),
        ({"cost": 1.0, "is_byok": False, "cost_details": {"upstream_inference_cost": 1.0}}, 1.0),
        ({"cost": 0.05, "cost_details": {"upstream_inference_cost": 1.0}}, 1.05),
        ({"cost": 1.0, "cost_details": {"upstream_inference_cost": 1.0}}, 1.0),
        ({"cost": 1.0, "cost_details": None}, 1.0),
        ({"cost": 0, "is_byok": True}, 0.0015),
        ({"cost": float("inf")}, 0.0015),
    ],
)
def test_openrouter_bills_the_upstream_cost_once(reported, usd):
    usage = {"prompt_tokens": 10_000, "completion_tokens": 1_000} | reported
    assert billed(Chat, "openai/gpt-6-luna", usage, {"base_url": "https://openrouter.ai/api/v1"}) == usd * 1e6


def test_an_upstream_cost_that_nothing_gives_is_unknown():
    assert billed(Chat, "unlisted", {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0, "is_byok": True}) is None


@pytest.mark.parametrize(
    ("asked", "served", "times"),
    [(None, "priority", 2), (None, "flex", 0.5), ("priority", "default", 1), ("fast", None, 2), (None, "ultrafast", 6)],
)
def test_the_tier_that_served_a_call_is_billed(asked, served, times):
    usage, table = {"input_tokens": 10_000, "output_tokens": 1_000}, {"extra": {"service_tier": asked}}
    assert billed(Responses, "gpt-6-luna", usage, table, service_tier=served) == 1_500 * times


def test_the_worst_case_has_the_dearer_tier_and_the_dearer_cache_write():
    assert worst() == worst(service_tier="flex") == pytest.approx(10_000 * 0.125 + 500)
    assert worst(service_tier="priority") == pytest.approx(2 * worst())
    assert worst(prompt_cache_options={"ttl": "12h"}) == pytest.approx(10_000 * 0.2 + 500)


@pytest.mark.parametrize(("size", "input_times", "output_times"), [(1, 1, 1), (100, 2, 1.5)])
def test_openais_cache(size, input_times, output_times):
    details = {"cached_tokens": 2_000 * size, "cache_write_tokens": 1_000 * size}
    details["cache_write_tokens_details"] = {"ttl_12h_tokens": 400 * size, "ttl_30m_tokens": 600 * size}
    usage = {"input_tokens": 3_500 * size, "output_tokens": 100, "input_tokens_details": details}
    prompt = 500 * 0.1 + 2_000 * 0.01 + 600 * 0.125 + 400 * 0.2
    assert billed(Responses, "gpt-6-luna", usage) == prompt * size * input_times + 50 * output_times


@pytest.mark.parametrize(("size", "times"), [(1, 1), (30, 5)])
def test_anthropics_cache_counts_towards_the_long_context_rate(size, times):
    usage = {"input_tokens": 500 * size, "output_tokens": 100, "cache_read_input_tokens": 2_000 * size}
    usage |= {"cache_creation_input_tokens": 1_000 * size, "cache_creation": {"ephemeral_1h_input_tokens": 400 * size}}
    prompt = 500 * 0.1 + 2_000 * 0.01 + 600 * 0.125 + 400 * 0.2
    assert billed(Messages, "claude-haiku-5-5", usage) == (prompt * size + 50) * times


def test_the_owners_price_stands_whatever_the_tier():
    table = {"usd_per_mtok": {"input": 1, "output": 4, "cached_input": 0.1}}
    details = {"cached_tokens": 1_000, "cache_write_tokens": 400}
    usage = {"input_tokens": 1_500, "output_tokens": 10, "input_tokens_details": details}
    assert billed(Responses, "gpt-6-luna", usage, table, service_tier="priority") == 100 + 100 + 500 + 40
