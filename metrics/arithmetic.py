"""Find the numeric claims in a text and check them exactly."""

import re
from dataclasses import dataclass
from fractions import Fraction

_N = r"\d{1,30}(?:\.\d{1,30})?"
_EQUATION = re.compile(
    rf"(?:^|(?<=[a-z:] ))({_N}(?: ?[-+*/] ?{_N}){{1,30}}) ?= ?(-?{_N})(?![\d,.]\d|\d| ?[-+*/%^])", re.M
)


@dataclass(frozen=True)
class Claim:
    """One equation: `text` stands at `start:end`, and `value` is what its left side really comes to."""

    text: str
    start: int
    end: int
    holds: bool
    value: Fraction


def check_arithmetic(text: str) -> list[Claim]:
    """Return the numeric claims of `text` in order. Doubtful ones are left out."""
    claims = []
    for match in _EQUATION.finditer(text):
        total = Fraction(0)
        try:
            for term in re.findall(r"[-+]?[^-+]+", match[1].replace(" ", "")):
                product = Fraction(1)
                for sign, number in re.findall(r"([*/]?)([^*/]+)", term):
                    product = product / Fraction(number) if sign == "/" else product * Fraction(number)
                total += product
        except ZeroDivisionError:
            continue
        holds = abs(total - Fraction(match[2])) < Fraction(1, 10 ** len(match[2].partition(".")[2]))
        claims.append(Claim(match[0], match.start(), match.end(), holds, total))
    return claims
