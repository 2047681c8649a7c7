"""How near to the gold answer a number must be."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from metareason.runtime.errors import InputError

_AMOUNT = r"(?:±|\+/?-)? ?((?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:e[-+]?\d\d?)?)"


class Tolerance(NamedTuple):
    """An allowed error, or a number of digits to which both values are rounded."""

    kind: Literal["absolute", "relative", "places", "figures"]
    amount: Fraction

    def allows(self, gold: Fraction, given: Fraction) -> bool:
        if self.kind in ("places", "figures"):
            return self._rounded(gold) == self._rounded(given)
        return abs(gold - given) <= self.amount * (abs(gold) if self.kind == "relative" else 1)

    def _rounded(self, value: Fraction) -> Fraction:
        """Halves go away from zero, as in school."""
        places = int(self.amount)
        if self.kind == "figures":
            places -= (Decimal(value.numerator) / value.denominator).adjusted() + 1
        step = Fraction(10) ** -places
        return math.floor(abs(value) / step + Fraction(1, 2)) * step * (-1 if value < 0 else 1)


def read_tolerance(text: str) -> Tolerance:
    """The tolerance that a short text such as `0.01`, `1%`, `2 dp` or `3 sf` states. Raises `InputError` otherwise."""
    said = " ".join(text.lower().split())
    if match := re.fullmatch(rf"{_AMOUNT}( ?%)?", said):
        amount = Fraction(match[1])
        return Tolerance("relative", amount / 100) if match[2] else Tolerance("absolute", amount)
    if match := re.fullmatch(r"(\d\d?) ?(?:d\.?p\.?|decimals?|(?:decimal )?places?)", said):
        return Tolerance("places", Fraction(match[1]))
    if match := re.fullmatch(r"([1-9]\d?) ?(?:s\.?f\.?|sig(?:nificant)? (?:figs?|figures?|digits?))", said):
        return Tolerance("figures", Fraction(match[1]))
    raise InputError(
        f"The tolerance {text[:40]!r} cannot be read. Write 0.01 (absolute), 1% (relative), "
        "2 dp (decimal places) or 3 sf (significant figures)."
    )
