"""Find the numeric claims in a text and check them exactly."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from metareason.metrics.arithmetic_allowances import agrees, is_excused, is_supposed, stated_number
from metareason.metrics.arithmetic_sides import Equation, equations
from metareason.metrics.arithmetic_tokens import Token, tokenize
from metareason.metrics.arithmetic_values import evaluate, spell

MAX_CHARACTERS = 100_000
_RELATION = re.compile(r"[=≈≃]|\\approx|\\simeq|equal|\bis (?:[a-z]+ )?[-\\$€£(\d]")
_REMAINDER = re.compile(
    r"(?:[ ,($]|\\[() ,]|\\text ?\{){0,8}(?:[a-z]+,? ){0,2}?(?:with (?:a )?)?(?:remainder|rem\.?|R|r)(?: of| is|:)?"
    r"(?:[ }$]|\\[() ,]){0,8}(\d{1,30})(?![.,/]?\d)"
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
    if len(text) > MAX_CHARACTERS or not _RELATION.search(text):
        return []
    return list(_claims(text))


def _claims(text: str) -> Iterator[Claim]:
    for equation in equations(tokenize(text)):
        left, right = equation.left, equation.right
        if not equation.sure or (stated_number(left) and stated_number(right)):
            continue
        if (value := evaluate(left)) is None or (stated := evaluate(right)) is None:
            continue
        end, correction = right[-1].end, None
        if (remainder := _REMAINDER.match(text, end)) and (division := _whole_division(equation)):
            quotient, rest = divmod(*division)
            holds = (stated, int(remainder[1])) == (quotient, rest)
            end, correction = remainder.end(), f"{quotient}{text[end : remainder.start(1)]}{rest}"
        elif not (holds := agrees(equation, value, stated)):
            if remainder or is_supposed(equation, text) or is_excused(equation, value, stated, text):
                continue
            correction = _correction(right, value, text)
        start = left[0].start
        start -= left[0].money and text[start - 1] in text[start:end]  # A currency sign, and not LaTeX's dollar.
        yield Claim(text[start:end], start, end, holds, value, right[0].start, None if holds else correction)


def _whole_division(equation: Equation) -> tuple[int, int] | None:
    """Return the dividend and the divisor if the equation divides one whole number by another."""
    kinds = " ".join(token.kind for token in equation.left)
    if kinds not in ("number / number", "frac ( number ) ( number )") or len(equation.right) != 1:
        return None
    top, bottom = (token.value for token in equation.left if token.kind == "number")
    return (int(top), int(bottom)) if top.denominator == bottom.denominator == 1 else None


def _correction(right: list[Token], value: Fraction, text: str) -> str | None:
    """Write `value` in the style of the right side, if that is a single number or fraction."""
    kinds = " ".join(token.kind for token in right).removeprefix("- ")
    written = text[right[0].start : right[-1].end]
    if kinds == "number / number":
        return spell(value, fraction="{}/{}")
    if kinds == "frac ( number ) ( number )" or (kinds == "number" and "frac" in written):
        return spell(value, fraction=r"\frac{{{}}}{{{}}}")
    number = stated_number(right)
    if number is None:
        return None
    percent = "%" in kinds
    spelled = spell(value * 100 if percent else value, number.places, grouped="," in number.text, money=number.money)
    if "{,}" in number.text:
        spelled = spelled.replace(",", "{,}")
    before, after = text[right[0].start : number.start], text[number.end : right[-1].end]
    return re.sub("[-−–] ?", "", before) + spelled + after
