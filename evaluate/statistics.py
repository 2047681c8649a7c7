"""95% intervals for accuracies and their differences, pass@k and maj@k.

These take plain numbers. `metareason.evaluate.epochs` applies them to a run's records.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from math import ceil, comb, sqrt
from statistics import fmean
from typing import NamedTuple

from metareason.runtime.errors import InputError

_Z = 1.959963984540054


class Interval(NamedTuple):
    """The bounds of a 95% interval."""

    low: float
    high: float


class Mean(NamedTuple):
    """A mean of scores, with the bounds of its 95% interval."""

    mean: float
    low: float
    high: float


class Difference(NamedTuple):
    """One mean score less another, with the bounds of its 95% interval."""

    difference: float
    low: float
    high: float


def interval(correct: float, n: float) -> Interval:
    """Wilson's score interval for `correct` out of `n`. With no problems it is all of 0 to 1."""
    if not 0 <= correct <= n:
        raise InputError(f"{correct} cannot be right out of {n}.")
    if n == 0:
        return Interval(0.0, 1.0)
    centre = (correct + _Z**2 / 2) / (n + _Z**2)
    half = _Z * sqrt(correct * (n - correct) / n + _Z**2 / 4) / (n + _Z**2)
    return Interval(0.0 if correct == 0 else centre - half, 1.0 if correct == n else centre + half)


def paired_difference(a: Sequence[bool], b: Sequence[bool]) -> Difference:
    """The accuracy of `a` less that of `b`, which say for the same problems whether each was solved.

    The interval is Tango's score interval. Unlike a bootstrap or a normal approximation, it keeps its width when the
    two never disagree. It leaves out 0 exactly when McNemar's test rejects. With no problems it is all of -1 to 1.
    """
    if len(a) != len(b):
        raise InputError(f"{len(a)} results cannot be paired with {len(b)}.")
    n = len(a)
    if n == 0:
        return Difference(0.0, -1.0, 1.0)
    wins = sum(1 for x, y in zip(a, b, strict=True) if x and not y)
    losses = sum(1 for x, y in zip(a, b, strict=True) if y and not x)
    return Difference((wins - losses) / n, -_upper_bound(losses, wins, n), _upper_bound(wins, losses, n))


def clustered_mean(scores: Sequence[float], clusters: Sequence[Hashable]) -> Mean:
    """The mean of scores. `clusters` names each score's problem, which its epochs and duplicates share.

    The interval is Wilson's, on as many independent problems as the scores are worth. It equals `interval` when each
    problem has one score of 0 or 1, and repeating every score leaves it as it is. Scores that go beyond 0 to 1 are
    taken to lie between the lowest and the highest of them.
    """
    if not scores:
        return Mean(0.0, 0.0, 1.0)
    lowest, span = _scale_of(scores)
    shares = [(score - lowest) / span for score in scores]
    mean = fmean(shares)
    n = _effective_size(shares, clusters, mean * (1 - mean))
    low, high = interval(mean * n, n)
    return Mean(fmean(scores), lowest + span * low, lowest + span * high)


def clustered_difference(a: Sequence[float], b: Sequence[float], clusters: Sequence[Hashable]) -> Difference:
    """The mean of `a` less that of `b`, which hold paired scores. `clusters` names each pair's problem.

    It is to `paired_difference` what `clustered_mean` is to `interval`.
    """
    if len(a) != len(b):
        raise InputError(f"{len(a)} results cannot be paired with {len(b)}.")
    if not a:
        return Difference(0.0, -1.0, 1.0)
    _, span = _scale_of([*a, *b])
    gains = [(x - y) / span for x, y in zip(a, b, strict=True)]
    won, lost = fmean(max(gain, 0) for gain in gains), fmean(max(-gain, 0) for gain in gains)
    n = _effective_size(gains, clusters, won + lost - (won - lost) ** 2)
    low, high = -_upper_bound(lost * n, won * n, n), _upper_bound(won * n, lost * n, n)
    return Difference(span * (won - lost), span * low, span * high)


def pass_at_k(right: int, n: int, k: int) -> float:
    """The chance that at least one is right, of `k` tries drawn from a problem's `n`, of which `right` were."""
    if not (0 <= right <= n and 1 <= k <= n):
        raise InputError(f"{k} tries cannot be drawn from {n} with {right} right.")
    return 1 - comb(n - right, k) / comb(n, k)


def majority_at_k(right: int, wrong: Sequence[int], n: int, k: int) -> float:
    """The chance that the commonest answer is right, of `k` tries drawn from a problem's `n`. Ties are drawn by lot.

    `right` tries gave the right answer, and `wrong` counts those that gave each wrong one. The rest gave none.
    The result is rounded to 12 places, and the time grows no faster than the square of `n`.
    """
    import numpy as np  # It is slow to import, and few commands need it.

    blank = n - right - sum(wrong)
    if not (right >= 0 and blank >= 0 and 1 <= k <= n):
        raise InputError(f"{k} tries cannot be drawn from {n} with {right} right and {sum(wrong)} wrong.")
    # Let each try be drawn on its own with chance k/n. Given that k were drawn, this is the same draw. But now the
    # answers' votes are independent, so their generating functions multiply, and the chance wanted is the coefficient
    # of z^k. A Fourier sum finds it. The number drawn is so concentrated that 5 sqrt(n) points are off by under e^-49.
    points = ceil(5 * sqrt(n))
    z = np.exp(2j * np.pi * np.arange(points) / points)
    one_try = np.polynomial.Polynomial([1 - k / n, k / n])
    exactly = {}  # For an answer with so many tries, row m is the chance that m of them are drawn, times z^m.
    for size in {right, *wrong}:
        chances = np.polynomial.polynomial.polypow(one_try.coef, size, maxpower=None)
        exactly[size] = chances[:, None] * z ** np.arange(size + 1)[:, None]
    at_most = {size: terms.cumsum(axis=0) for size, terms in exactly.items()}

    # The right answer draws a lot from 0 to 1, which is its chance against each answer that is level with it. Gauss's
    # quadrature averages over the lot: 3 sqrt(t) nodes integrate its t-th power to a float's precision.
    nodes, weights = np.polynomial.legendre.leggauss(ceil(3 * sqrt(len(wrong))) + 1)
    lots, weights = (nodes + 1) / 2, weights / 2

    wins = np.zeros(points, complex)
    rivals = Counter(size for size in wrong if size)
    for votes in range(1, min(right, k) + 1):
        harmless = n - right - sum(size * count for size, count in rivals.items())
        unbeaten = np.ones((len(lots), points), complex)
        for size, count in rivals.items():
            unbeaten *= (at_most[size][votes - 1] + np.outer(lots, exactly[size][votes])) ** count
        wins += exactly[right][votes] * one_try(z) ** harmless * (weights @ unbeaten)
        del rivals[votes]  # These answers have too few tries to draw level with more votes.
    chance = (wins @ z**-k).real / (one_try(z) ** n @ z**-k).real
    return min(abs(round(float(chance), 12)), 1.0)


def _scale_of(scores: Sequence[float]) -> tuple[float, float]:
    """The lowest score that is thought possible, and the distance from it to the highest."""
    lowest, highest = min(scores), max(scores)
    if lowest == highest or (lowest >= 0 and highest <= 1):
        lowest, highest = min(lowest, 0), max(highest, 1)
    return lowest, highest - lowest


def _effective_size(values: Sequence[float], clusters: Sequence[Hashable], variance: float) -> float:
    """How many independent values of this variance would give as sure a mean as these clustered ones do."""
    if len(values) != len(clusters):
        raise InputError(f"{len(values)} results cannot belong to {len(clusters)} problems.")
    mean, sizes = fmean(values), Counter(clusters)
    residuals: dict[Hashable, float] = defaultdict(float)
    for value, cluster in zip(values, clusters, strict=True):
        residuals[cluster] += value - mean
    squares = sum(size**2 for size in sizes.values())
    worst = len(values) ** 2 / squares  # If a problem's values always agree.
    if variance < 1e-12:
        return worst
    share = sum(residual**2 for residual in residuals.values()) / (variance * squares)
    # A few problems can look alike by chance, so two more of the worst kind are counted in.
    share = (share * len(sizes) + 2) / (len(sizes) + 2)
    return worst / min(share, 1.0)


def _upper_bound(wins: float, losses: float, n: float) -> float:
    """The largest true difference that the score test does not reject, found by bisection."""
    kept, rejected = (wins - losses) / n, 1.0
    for _ in range(50):
        delta = (kept + rejected) / 2
        # The likeliest chance of a loss, given this difference, is the larger root of a quadratic.
        linear = (2 * n - wins + losses) * delta - wins - losses
        loss = (sqrt(max(0.0, linear**2 + 8 * n * losses * delta * (1 - delta))) - linear) / (4 * n)
        variance = n * (2 * loss + delta * (1 - delta))
        if (wins - losses - n * delta) ** 2 <= _Z**2 * variance:
            kept = delta
        else:
            rejected = delta
    return kept
