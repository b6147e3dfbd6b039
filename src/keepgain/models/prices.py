"""What tokens cost: the owner's price, or the one in the genai-prices tables."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from keepgain.store.files import Json
from keepgain.study.models import ModelTable

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Writing to a provider's cache costs more than plain input; the owner's price does not say how much.
_CACHE_WRITE = 1.25


@dataclass(frozen=True)
class Tokens:
    input: int
    """All of the prompt, the two cached parts included."""
    output: int
    cache_read: int = 0
    cache_write: int = 0


class Prices:
    def __init__(self, table: ModelTable, base_url: str) -> None:
        self._table, self._base_url = table, base_url

    def usd(self, tokens: Tokens) -> float | None:
        if price := self._table.usd_per_mtok:
            plain = tokens.input - tokens.cache_read - tokens.cache_write
            cached = tokens.cache_read * (price.input if price.cached_input is None else price.cached_input)
            prompt = (plain + tokens.cache_write * _CACHE_WRITE) * price.input + cached
            return (prompt + tokens.output * price.output) / 1e6
        if self._listed is None:
            return None
        from genai_prices import Usage

        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
        return float(self._listed.model.calc_price(usage, self._listed.provider).total_price)

    def bill(self, payload: Json, count: Callable[[Json], Tokens]) -> float | None:
        """What a reply cost; None if it does not say. `count` reads the tokens from its `usage`."""
        usage = payload["usage"] if isinstance(payload.get("usage"), dict) else {}
        if isinstance(cost := usage.get("cost"), int | float) and cost >= 0 and not self._table.usd_per_mtok:
            return float(cost)
        try:
            tokens = count(usage)
            counts = (tokens.input - tokens.cache_read - tokens.cache_write, *vars(tokens).values())
        except (AttributeError, LookupError, TypeError):
            return None
        # No call reads zero tokens: a server that says so has not counted them.
        return self.usd(tokens) if tokens.input and all(type(n) is int and 0 <= n < 2**40 for n in counts) else None

    def worst_usd(self, prompt: int, cap: int) -> float | None:
        plain, written = self.usd(Tokens(prompt, cap)), self.usd(Tokens(prompt, cap, cache_write=prompt))
        return None if plain is None or written is None else max(plain, written)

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
