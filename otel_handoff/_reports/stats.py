"""Intervals and tests for proportions. SciPy is too large a dependency for these; the tests hold them against it."""

from collections.abc import Sequence
from math import exp, hypot, lgamma, sqrt
from statistics import NormalDist


def wilson(hits: int, trials: int, alpha: float = 0.05) -> tuple[float, float]:
    """Wilson's score interval for `hits / trials`."""
    z = NormalDist().inv_cdf(1 - alpha / 2)
    centre = hits + z * z / 2
    spread = z * sqrt(hits * (trials - hits) / trials + z * z / 4)
    scale = trials + z * z
    return (centre - spread) / scale if hits else 0.0, (centre + spread) / scale if hits < trials else 1.0


def difference_interval(a: int, m: int, b: int, n: int, alpha: float = 0.05) -> tuple[float, float]:
    """Newcombe's interval for `b / n - a / m`."""
    (a_low, a_high), (b_low, b_high) = wilson(a, m, alpha), wilson(b, n, alpha)
    difference = b / n - a / m
    return difference - hypot(b / n - b_low, a_high - a / m), difference + hypot(b_high - b / n, a / m - a_low)


def fisher(a: int, m: int, b: int, n: int) -> float:
    """Fisher's exact test of `a / m` against `b / n`: twice the smaller tail."""
    if a * n > b * m:
        a, m, b, n = b, n, a, m
    term = exp(_log_choose(m, a) + _log_choose(n, b) - _log_choose(m + n, a + b))
    tail = 0.0
    while term > tail * 1e-15:
        tail += term
        term *= a * (n - b) / ((m - a + 1) * (b + 1))
        a, b = a - 1, b + 1
    return min(1.0, 2 * tail)


def smallest_p(hits: int, m: int, n: int) -> float:
    """The lowest p that `fisher` can give, however `hits` fall between samples of `m` and `n`."""
    in_first, in_second = min(hits, m), min(hits, n)
    return min(fisher(in_first, m, hits - in_first, n), fisher(hits - in_second, m, in_second, n))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment of p-values for their number."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[index] * (len(p_values) - rank)))
        adjusted[index] = highest
    return adjusted


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
