"""Signs, visible to code, that an attempt has misread its problem. None is proof, so they only weaken its vote."""

import re

from metareason.metrics.checks.carrying import numbers_in

_AMOUNT = re.compile(r"(?i)\bhow (many|much|long|old|far)\b")
_FRACTIONAL = re.compile(r"\d\.\d*[1-9]|\d/\d|frac")


def doubt(problem: str, working: str, answer: str) -> str | None:
    """Why this working and its answer look wrong, or None."""
    given = numbers_in(problem)
    # A percentage is often used as its decimal, and a 1 often needs no mention.
    used = {number * scale for number in numbers_in(working) for scale in (1, 100)} | {1}
    if unused := sorted(given - used):
        return f"The working never uses the problem's {unused[0]:f}."
    asked = {word.lower() for word in _AMOUNT.findall(problem)}
    if asked and re.match(r"\W{0,3}-\W{0,3}\d", answer):
        return "An amount cannot be negative."
    if asked and _FRACTIONAL.search(answer) and all(number == int(number) for number in given):
        return "The problem asks for an amount and gives whole numbers, but the answer is not one."
    return None
