"""The few distributions that the referee needs, on the standard library alone."""

import math
from functools import lru_cache
from statistics import NormalDist


def t_cdf(t: float, df: float) -> float:
    """P(T <= t) under Student's t."""
    tail = 0.5 * _incomplete_beta(df / 2, 0.5, df / (df + t * t))
    return 1 - tail if t > 0 else tail


def f_tail(f: float, df1: float, df2: float) -> float:
    """P(F > f) under Fisher's F."""
    return _incomplete_beta(df2 / 2, df1 / 2, df2 / (df2 + df1 * f))


@lru_cache(maxsize=4096)
def t_quantile(p: float, df: float) -> float:
    """The t with P(T <= t) = p: `t_quantile(0.975, n - 1)` gives a two-sided 95% interval."""
    if not (0 < p < 1 and df > 0):
        raise ValueError(f"no t quantile at p = {p} with {df} degrees of freedom")
    if p <= 0.5:
        return 0.0 if p == 0.5 else -t_quantile(1 - p, df)
    low = NormalDist().inv_cdf(p)
    high = 2 * low
    while t_cdf(high, df) < p:
        low, high = high, 2 * high
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if t_cdf(middle, df) < p else (low, middle)
    return high


@lru_cache(maxsize=256)
def signed_rank_cut(n: int, tail: float = 0.025) -> int:
    """The largest k with P(W < k) <= tail, for Wilcoxon's signed-rank sum W of n differences; 0 if n is too small."""
    ways = [1] + [0] * (n * (n + 1) // 2)
    for rank in range(1, n + 1):
        for total in range(rank * (rank + 1) // 2, rank - 1, -1):
            ways[total] += ways[total - rank]
    k = below = 0
    while (below := below + ways[k]) <= tail * 2**n:
        k += 1
    return k


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22) and Lentz's method."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)
    front = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)) / a
    fraction, c, d = 1.0, 1.0, 0.0
    for i in range(1, 10_000):
        m = i // 2
        term = (-(a + m) * (a + b + m) if i % 2 else m * (b - m)) * x / ((a + i - 1) * (a + i))
        d = 1 / ((1 + term * d) or 1e-300)
        c = (1 + term / c) or 1e-300
        fraction *= c * d
        if abs(c * d - 1) < 1e-15:
            break
    return front / fraction
