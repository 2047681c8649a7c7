"""95% intervals for an accuracy, and for the difference between two accuracies on the same problems."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

from metareason.runtime.errors import InputError

_Z = 1.959963984540054


class Interval(NamedTuple):
    """The bounds of a 95% interval."""

    low: float
    high: float


class Difference(NamedTuple):
    """One accuracy less another, from -1 to 1, with the bounds of its 95% interval."""

    difference: float
    low: float
    high: float


def interval(correct: int, n: int) -> Interval:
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


def _upper_bound(wins: int, losses: int, n: int) -> float:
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
