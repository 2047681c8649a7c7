"""Evaluate tokens exactly, within bounds, and write values as a person would."""

import math
from collections.abc import Sequence
from fractions import Fraction

from metareason.metrics.checks.tokens import Token

MAX_TOKENS = 400
_MAX_DEPTH = 60
_MAX_BITS = 2000
_MAX_FACTORIAL = 250
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def evaluate(tokens: Sequence[Token]) -> Fraction | None:
    """Return the exact value, or None if the tokens are no expression or it is undefined, irrational or huge."""
    if len(tokens) > MAX_TOKENS:
        return None
    parser = _Parser(tokens)
    try:
        value = parser.sum()
    except (_NoValueError, ZeroDivisionError):
        return None
    return value if parser.at == len(tokens) else None


class _NoValueError(Exception):
    pass


class _Parser:
    """Recursive descent, with the usual precedence."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        self.kinds = [token.kind for token in tokens] + ["end"]
        self.at = 0
        self.depth = 0

    def take(self, *kinds: str) -> str | None:
        kind = self.kinds[self.at]
        if kind not in kinds:
            return None
        self.at += 1
        return kind

    def sum(self) -> Fraction:
        value = self.product()
        while sign := self.take("+", "-"):
            value = _bounded(value + self.product() if sign == "+" else value - self.product())
        return value

    def product(self) -> Fraction:
        value = self.signed()
        while (sign := self.take("*", "/")) or self.kinds[self.at] in ("(", "frac", "sqrt", "binom"):
            value = _bounded(value / self.signed() if sign == "/" else value * self.signed())
        return value

    def signed(self) -> Fraction:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise _NoValueError
        if self.take("-"):
            value = -self.signed()
        else:
            value = self.atom()
            if self.take("!"):
                value = Fraction(math.factorial(_whole(value, _MAX_FACTORIAL)))
            if self.take("^"):
                value = _power(value, self.signed())
            if self.take("%"):
                value /= 100
        self.depth -= 1
        return value

    def atom(self) -> Fraction:
        kind = self.take("number", "(", "frac", "sqrt", "binom")
        if kind is None:
            raise _NoValueError
        token = self.tokens[self.at - 1]
        if kind == "number":
            return token.value
        if kind == "(":
            value = self.sum()
            if not self.take(")") or self.tokens[self.at - 1].text != _CLOSERS[token.text]:
                raise _NoValueError
            return value
        first = self.argument()
        if kind == "sqrt":
            return _power(first, Fraction(1, 2))
        if kind == "frac":
            return _bounded(first / self.argument())
        return Fraction(math.comb(_whole(first, _MAX_BITS), _whole(self.argument(), _MAX_BITS)))

    def argument(self) -> Fraction:
        # A square bracket after \sqrt holds the degree of the root.
        if self.kinds[self.at] not in ("(", "number") or self.tokens[self.at].text == "[":
            raise _NoValueError
        return self.atom()


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _bounded(value: Fraction) -> Fraction:
    if _bits(value) > _MAX_BITS:
        raise _NoValueError
    return value


def _whole(value: Fraction, limit: int) -> int:
    if value.denominator != 1 or not 0 <= value <= limit:
        raise _NoValueError
    return value.numerator


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator == 2 and base >= 0:
        root = Fraction(math.isqrt(base.numerator), math.isqrt(base.denominator))
        if root * root == base:
            base, exponent = root, exponent * 2
    if exponent.denominator != 1 or (_bits(base) - 1) * abs(exponent) > _MAX_BITS or base == exponent == 0:
        raise _NoValueError
    return _bounded(base**exponent.numerator)


def last_place(places: int) -> Fraction:
    """Return the worth of the last digit of a number with so many decimal places."""
    return Fraction(10) ** -places


def spell(
    value: Fraction, places: int = 0, *, fraction: str | None = None, grouped: bool = False, money: bool = False
) -> str:
    """Write a value out: exactly if four decimal places will do, and otherwise rounded.

    Args:
        places: The decimal places of the number that it replaces.
        fraction: A template such as "{}/{}", to have a fraction instead of a decimal.
        grouped: Whether commas separate the thousands.
        money: Whether cents take two digits.
    """
    sign, size = "-" if value < 0 else "", abs(value)
    if fraction and size.denominator != 1:
        return sign + fraction.format(size.numerator, size.denominator)
    shown = next((count for count in range(max(places, 4) + 1) if 10**count % size.denominator == 0), None)
    if shown is None:
        shown = min(max(places, 2), 4)
        while size * 10**shown < 10:  # Keep two significant digits.
            shown += 1
    elif money and (shown or places):
        shown = max(shown, 2)
    whole, part = divmod(round(size * 10**shown), 10**shown)
    return sign + format(whole, "," if grouped else "") + (f".{part:0{shown}}" if shown else "")
