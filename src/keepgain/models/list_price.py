"""What an answer costs at list prices. Unlike the bill, that does not depend on what a cache happened to hold."""

from keepgain.models.base import Provider
from keepgain.models.http.provider import HttpProvider
from keepgain.models.prices import Prices, Tokens
from keepgain.store.details import SampleDetail
from keepgain.store.files import Json


def list_price(provider: Provider, tokens: Tokens) -> float | None:
    """None if the price is unknown. The embedded model has one only if the owner gives it."""
    if isinstance(provider, HttpProvider):
        return provider.prices.usd(tokens)
    return Prices(provider.table, "").usd(tokens) if provider.table.usd_per_mtok else None


def priced(provider: Provider, usage: Json | None) -> SampleDetail:
    """The tokens and the price of one reply, as far as its `usage` tells them."""
    try:
        if isinstance(provider, HttpProvider):
            counted = provider.tokens(usage or {})
        else:
            counted = Tokens((usage or {})["input_tokens"], (usage or {})["output_tokens"])
        tokens = Tokens(int(counted.input), int(counted.output))
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        return {}
    if tokens.input <= 0 or tokens.output < 0:
        return {}
    detail = SampleDetail(input_tokens=tokens.input, output_tokens=tokens.output)
    usd = list_price(provider, tokens)
    return detail if usd is None else detail | SampleDetail(usd=usd)
