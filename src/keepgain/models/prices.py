"""What tokens cost: the owner's price, or the one in the genai-prices tables."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from keepgain.store.files import Json, amount, at
from keepgain.study.models import ModelTable

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Both vendors charge these multiples of the input price for a write to the cache: a brief one, and one kept for hours.
_CACHE_WRITE, _LONG_CACHE_WRITE = 1.25, 2.0
_LONG_TTLS = ("1h", "12h")
_TIER_FIELDS = ("service_tier", "speed")
_UNLISTED_TIERS = {"priority": 2.5, "fast": 2.5, "ultrafast": 6.0}
"""The multiple of the standard price that is assumed for a faster tier, where the tables have no rate for it."""

Tier = dict[str, str]
"""The fields of a request or reply that choose among a model's rates, such as `{"service_tier": "flex"}`."""


@dataclass(frozen=True)
class Tokens:
    input: int
    """All of the prompt, the two cached parts included."""
    output: int
    cache_read: int = 0
    cache_write: int = 0
    long_write: int = 0
    """The part of `cache_write` that is kept for hours."""


class Prices:
    def __init__(self, table: ModelTable, base_url: str) -> None:
        self._table, self._base_url = table, base_url
        self._asked = _tier(table.extra)
        self._from_tables = lru_cache(maxsize=256)(self._look_up)  # one call's price is asked for several times

    def usd(self, tokens: Tokens, tier: Tier | None = None) -> float | None:
        """What these tokens cost, by default at the tier that `extra` asks for. None if the price is unknown."""
        tier = self._asked if tier is None else tier
        if self._table.usd_per_mtok:
            usd: float | None = self._owners(tokens)
        else:
            usd = self._from_tables(tokens, tuple(tier.items()), time.time() // 60)
        if usd is None or not tokens.long_write:
            return usd
        input_rate = (self.usd(Tokens(tokens.input, 0), tier) or 0.0) / tokens.input
        return usd + tokens.long_write * input_rate * (_LONG_CACHE_WRITE - _CACHE_WRITE)

    def bill(self, payload: Json, count: Callable[[Json], Tokens]) -> float | None:
        """What a reply cost; None if it does not say. `count` reads the tokens from its `usage`."""
        usage = payload["usage"] if isinstance(payload.get("usage"), dict) else {}
        charged = None if self._table.usd_per_mtok else amount(usage.get("cost"))
        if charged is None:
            return self._by_tokens(payload, usage, count)
        # With the user's own provider key, OpenRouter charges only a fee, and the provider bills the upstream cost.
        # Without one, the upstream cost is a part of the charge, and so cannot exceed it.
        upstream = amount(at(usage, "cost_details", "upstream_inference_cost"))
        if not usage.get("is_byok", (upstream or 0.0) > charged):
            return charged
        if upstream is None:
            upstream = self._by_tokens(payload, usage, count)
        return None if upstream is None else charged + upstream

    def worst_usd(self, prompt: int, cap: int, body: Json | None = None) -> float | None:
        """The most that a call can cost: nothing is read from the cache, and a cheaper tier is not granted.

        A `body` that keepgain did not write may choose a tier and a time in the cache, as `extra` may.
        """
        fields = (body or {}) | self._table.extra
        long_write = prompt if _asks_for_long_cache(fields) else 0
        usages = [Tokens(prompt, cap), Tokens(prompt, cap, cache_write=prompt, long_write=long_write)]
        tiers = [_tier(fields), {}] if _tier(fields) else [{}]
        costs = [self.usd(tokens, tier) for tokens in usages for tier in tiers]
        return None if None in costs else max(cost or 0.0 for cost in costs)

    def _by_tokens(self, payload: Json, usage: Json, count: Callable[[Json], Tokens]) -> float | None:
        try:
            tokens = replace(count(usage), long_write=_long_write(usage))
            plain = tokens.input - tokens.cache_read - tokens.cache_write
            counts = (plain, tokens.cache_write - tokens.long_write, *vars(tokens).values())
        except (AttributeError, LookupError, TypeError):
            return None
        # No call reads zero tokens: a server that says so has not counted them.
        if not tokens.input or not all(type(n) is int and 0 <= n < 2**40 for n in counts):
            return None
        # The tier that served the call may not be the one asked for. OpenAI names it beside `usage`, Anthropic in it.
        return self.usd(tokens, self._asked | _tier(payload) | _tier({"speed": usage.get("speed")}))

    def _owners(self, tokens: Tokens) -> float:
        price = self._table.usd_per_mtok
        assert price
        plain = tokens.input - tokens.cache_read - tokens.cache_write
        cached = tokens.cache_read * (price.input if price.cached_input is None else price.cached_input)
        prompt = (plain + tokens.cache_write * _CACHE_WRITE) * price.input + cached
        return (prompt + tokens.output * price.output) / 1e6

    def _look_up(self, tokens: Tokens, chosen: tuple[tuple[str, str], ...], _minute: float) -> float | None:
        """The listed price, which for some models depends on the time of day."""
        tier = dict(chosen)
        if self._listed is None:
            return None
        from genai_prices import Usage

        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
        model, provider = self._listed.model, self._listed.provider
        usd = float(model.calc_price(usage, provider, price_context=tier).total_price)
        listed = [variant.when for variant in model.price_variants or ()]
        unlisted = [name for field, name in tier.items() if {field: name} not in listed]
        return usd * max((_UNLISTED_TIERS.get(name, 1.0) for name in unlisted), default=1.0)

    @cached_property
    def _listed(self) -> "PriceCalculation | None":
        from genai_prices import Usage, calc_price

        usage, name = Usage(input_tokens=1000, output_tokens=1000), self._table.name
        found = None
        with contextlib.suppress(LookupError):
            found = calc_price(usage, name, provider_api_url=self._base_url)
        with contextlib.suppress(LookupError):
            vendor = "anthropic" if self._table.api == "anthropic" else "openai"
            found = found or calc_price(usage, name, provider_id=vendor)
        # The tables list some models with no price at all.
        return found if found and found.total_price > 0 else None


def _tier(fields: Json) -> Tier:
    return {name: fields[name] for name in _TIER_FIELDS if isinstance(fields.get(name), str)}


def _asks_for_long_cache(value: object) -> bool:
    if isinstance(value, dict):
        return value.get("ttl") in _LONG_TTLS or any(map(_asks_for_long_cache, value.values()))
    return isinstance(value, list) and any(map(_asks_for_long_cache, value))


def _long_write(usage: Json) -> int:
    anthropic = at(usage, "cache_creation", "ephemeral_1h_input_tokens")
    openai = at(usage, "input_tokens_details", "cache_write_tokens_details", "ttl_12h_tokens")
    written = anthropic or openai
    return written if isinstance(written, int) else 0
