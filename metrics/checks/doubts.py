"""Signs, visible to code, that an attempt has misread its problem. None is proof, so they only weaken its vote."""

import re

from metareason.metrics.checks.passage import numbers_in

_AMOUNT = re.compile(r"(?i)\bhow (many|much|long|old|far)\b")
_NEGATIVE = re.compile(r"\W{0,3}-\W{0,3}\d")
_FRACTIONAL = re.compile(r"\d\.\d*[1-9]|\d/\d|frac")


def unused_number(problem: str, working: str, answer: str) -> str | None:
    # A percentage is often used as its decimal, and a 1 often needs no mention.
    used = {number * scale for number in numbers_in(working) for scale in (1, 100)} | {1}
    unused = numbers_in(problem) - used
    return f"The working never uses the problem's {min(unused):f}." if unused else None


def negative_amount(problem: str, working: str, answer: str) -> str | None:
    return "An amount cannot be negative." if _AMOUNT.search(problem) and _NEGATIVE.match(answer) else None


def fractional_amount(problem: str, working: str, answer: str) -> str | None:
    if _AMOUNT.search(problem) and _FRACTIONAL.search(answer) and all(n == int(n) for n in numbers_in(problem)):
        return "The problem asks for an amount and gives whole numbers, but the answer is not one."
    return None


SIGNS = (unused_number, negative_amount, fractional_amount)


def weak_doubt(problem: str, working: str, answer: str) -> str | None:
    """Why this working and its answer look wrong, or None. It tells little about a strong model."""
    return next(filter(None, (sign(problem, working, answer) for sign in SIGNS)), None)
