"""Find the numeric claims in a text and check them exactly."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from metareason.metrics.checks.allowances import agrees, bracket_fractions, is_excused, is_fraction, stated_number
from metareason.metrics.checks.passage import Passage
from metareason.metrics.checks.readings import reads_as_true
from metareason.metrics.checks.sides import Equation, equations
from metareason.metrics.checks.tokens import Token, tokenize
from metareason.metrics.checks.values import evaluate, spell

MAX_CHARACTERS = 100_000
_RELATION = re.compile(r"[=≈≃]|\\approx|\\simeq|equal|\bis (?:[a-z]+ )?[-\\$€£(\d]")
_REMAINDER = re.compile(
    r"(?:[ ,($]|\\[() ,]|\\text ?\{){0,8}(?:[a-z]+,? ){0,2}?(?:with (?:a )?)?(?:remainder|rem\.?|R|r)(?: of| is|:)?"
    r"(?:[ }$]|\\[() ,]){0,8}(-?\d{1,30})(?![.,/]?\d| ?[-+*×] ?[\d(])"
)


@dataclass(frozen=True)
class Claim:
    """One equation. It reads `text`, and stands at `start:end` of what was checked.

    Attributes:
        value: What the left side really comes to.
        result_start: Where the right side begins, after any currency sign.
        correction: For a wrong number, the right one in the writer's style, to stand at `result_start:end`.
            None if the claim holds, or if its right side is itself a calculation.
    """

    text: str
    start: int
    end: int
    holds: bool
    value: Fraction
    result_start: int
    correction: str | None = None


def check_arithmetic(text: str) -> list[Claim]:
    """Return the numeric claims of `text` in order. Doubtful ones are left out.

    A chain `a = b = c` makes two claims. A text longer than 100,000 characters is not read, and has no claims.
    """
    if not isinstance(text, str):
        raise TypeError(f"check_arithmetic needs a string, not {type(text).__name__}.")
    return list(claims(text))


def claims(text: str) -> Iterator[Claim]:
    """The same claims, each checked only when it is asked for."""
    if len(text) > MAX_CHARACTERS or not _RELATION.search(text):
        return
    for equation in _without_detours(list(equations(tokenize(text)))):
        left, right = equation.left, equation.right
        if not equation.sure or (stated_number(left) and stated_number(right)):
            continue
        divides_fractions = any(token.text in ("÷", r"\div") for token in left)  # 1/2 ÷ 3/4
        value, stated = evaluate(bracket_fractions(left) if divides_fractions else left), evaluate(right)
        if value is None or stated is None:
            continue
        end, correction = right[-1].end, None
        if (remainder := _REMAINDER.match(text, end)) and (division := _whole_division(equation)):
            quotient, rest = divmod(division[0], division[1])
            holds = stated * division[1] + int(remainder[1]) == division[0]
            end, correction = remainder.end(), f"{quotient}{text[end : remainder.start(1)]}{rest}"
        elif not (holds := agrees(equation, value, stated)):
            if remainder or _may_be_sound(equation, value, stated, text):
                continue
            correction = _correction(right, value, stated, text)
        start = left[0].start
        start -= left[0].money and text[start - 1] in text[start:end]  # A currency sign, and not LaTeX's dollar.
        yield Claim(text[start:end], start, end, holds, value, right[0].start, None if holds else correction)


def _without_detours(found: list[Equation]) -> Iterator[Equation]:
    """Leave out both links of `a = b = c` if only b is off. To repair them would spoil a right result."""
    detours: set[int] = set()
    for at, (first, second) in enumerate(pairwise(found)):
        if first.right[0] is second.left[0]:
            start, middle, end = map(evaluate, (first.left, first.right, second.right))
            if start is not None and start == end != middle:
                detours |= {at, at + 1}
    return (equation for at, equation in enumerate(found) if at not in detours)


def _may_be_sound(equation: Equation, value: Fraction, stated: Fraction, text: str) -> bool:
    """Whether an equation that is false as written may yet be no fault in the working."""
    passage = Passage.around(text, equation.left[0].start, equation.right[-1].end)
    return (
        is_excused(equation, value, stated, text)
        or not passage.is_asserted()
        or passage.is_corrected(value)
        or any(not modulus or (value - stated) % modulus == 0 for modulus in passage.moduli())
        or reads_as_true(equation, value, stated, passage)
    )


def _whole_division(equation: Equation) -> tuple[int, int] | None:
    """Return the dividend and the divisor if the equation divides one whole number by another."""
    if not is_fraction(equation.left) or stated_number(equation.right) is None:
        return None
    top, bottom = (token.value for token in equation.left if token.kind == "number")
    top *= -1 if equation.left[0].kind == "-" else 1
    return (int(top), int(bottom)) if top.denominator == bottom.denominator == 1 else None


def _correction(right: list[Token], value: Fraction, stated: Fraction, text: str) -> str | None:
    """Write `value` in the style of the right side, if that is a single number or fraction."""
    inner = right
    while inner[0].kind == "(" and inner[-1].kind == ")":  # Keep the braces of \boxed{}.
        inner = inner[1:-1]
    before, written, after = (
        text[start:end] for start, end in pairwise((right[0].start, inner[0].start, inner[-1].end, right[-1].end))
    )
    number = stated_number(inner)
    if is_fraction(inner) or (number and "frac" in written):
        return before + spell(value, fraction=r"\frac{{{}}}{{{}}}" if "frac" in written else "{}/{}") + after
    if number is None:
        return None
    # The left side of "20 + 15 = 36%" is in percent already, and that of "1/4 = 20%" is not.
    if inner[-1].kind == "%" and abs(value) <= max(Fraction(1), 10 * abs(stated)):
        value *= 100
    spelled = spell(abs(value), number.places, grouped="," in number.text, money=number.money)
    if "{,}" in number.text:
        spelled = spelled.replace(",", "{,}")
    currency = text[inner[0].start : number.start].lstrip("-−– ")
    return f"{before}{'-' if value < 0 else ''}{currency}{spelled}{text[number.end : inner[-1].end]}{after}"
