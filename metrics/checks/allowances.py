"""The ways in which an equation can be inexact and still be no mistake."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import dropwhile, pairwise, takewhile

from metareason.metrics.checks.sides import Equation
from metareason.metrics.checks.tokens import Token, word_set
from metareason.metrics.checks.values import evaluate, last_place
from metareason.metrics.checks.words import OPERATORS
from metareason.metrics.units import UNITS, Unit, factors, measures

_APPROXIMATE = Fraction(1, 20)
_CLOSE = Fraction(1, 100)
_CALCULATOR = Fraction(1, 10**9)
_LAST_DIGIT_ERROR = 5
_MAX_ROUNDED = 8
# A Legendre symbol, and a product of permutations such as (12)(13) = (132).
_OTHER_NOTATION = re.compile(
    r"\( frac \( number \) \( number \) \) = (- )?number|(\( number \) (\* )?){2,}=( \( number \))+"
)
# Words for a rate, and the unit that they imply.
_RATES = {
    word: UNITS[unit]
    for unit, words in {
        "minute": "rpm bpm wpm",
        "hour": "mph kph kmph hourly",
        "day": "daily",
        "week": "weekly",
        "month": "monthly",
        "year": "yearly annually",
    }.items()
    for word in words.split()
}
_SHARES = word_set("part unit share portion")


def stated_number(side: list[Token]) -> Token | None:
    """Return the number if the side is only that, with perhaps a sign, brackets or a percent sign."""
    rest = [token for token in side if token.kind not in ("(", ")", "%", "-")]
    return rest[0] if len(rest) == 1 and rest[0].kind == "number" else None


def is_fraction(side: list[Token]) -> bool:
    """Whether the side is one number over another, with perhaps a sign."""
    kinds = " ".join(token.kind for token in side).removeprefix("- ")
    return kinds in ("number / number", "frac ( number ) ( number )")


def agrees(equation: Equation, value: Fraction, stated: Fraction) -> bool:
    """Whether the stated result is the value, or the value rounded or cut off at the digits shown."""
    if value == stated:
        return True
    number = stated_number(equation.right)
    if number is None:
        return False
    step = _step(equation.right, number)
    if number.places:
        return abs(value - stated) < step
    divides = any(token.kind in ("/", "frac") for token in equation.left)
    return (divides or equation.relation.kind == "≈") and stated != 0 and 2 * abs(value - stated) <= step


def is_excused(equation: Equation, value: Fraction, stated: Fraction, text: str) -> bool:
    """Whether an equation that does not hold as written may be right as meant."""
    if _may_be_no_calculation(equation):
        return True
    slack = _slack(equation, value, stated)
    if slack is None:
        return True
    if any(
        abs(reading - stated) < slack or reading == stated for reading in (value, *_readings(equation, value, text))
    ):
        return True
    if (
        _runs_on(equation, value)
        or _is_ambiguous(equation)
        or _adds_unlike_things(equation)
        or _stands_for(equation, value)
    ):
        return True
    return _converts(equation, value, stated, slack)


def _may_be_no_calculation(equation: Equation) -> bool:
    """Whether the left side may be a name or a scale, or only the end of the sentence's subject."""
    left = equation.left
    if stated_number(left):  # day 2 = 3 + 4
        return True
    kinds = " ".join(token.kind for token in (*left, equation.relation, *equation.right))
    if _OTHER_NOTATION.fullmatch(kinds) and (left[1].kind != "frac" or equation.right[-1].value == 1):
        return True
    if is_fraction(left) and left[-1].label and not left[-1].spaced:  # 1/2 inch = 20 miles
        return True
    if equation.relation.text.startswith("which"):  # In "9 - 20% of 5, which is 1", only the last term is meant.
        return is_fraction(left) or any(token.kind in ("+", "-") for token in left) or not stated_number(equation.right)
    if equation.relation.text.startswith("is"):  # the largest odd factor of 5! is 15
        return not equation.opens_clause or not (stated_number(equation.right) or is_fraction(equation.right))
    return False


def _step(side: list[Token], number: Token) -> Fraction:
    return last_place(number.places + 2 * any(token.kind == "%" for token in side))


def _slack(equation: Equation, value: Fraction, stated: Fraction) -> Fraction | None:
    """Return how far apart rounding may have put the two sides, or None if there is no telling."""
    slack = Fraction(0)
    number = stated_number(equation.right)
    if number is not None and (number.places or value.denominator != 1 or stated.denominator != 1):
        slack = _step(equation.right, number)
    if any(token.places for token in equation.right):
        slack = max(slack, abs(value) * _CALCULATOR)
    if equation.relation.kind == "≈" and number is not None and number.places > 1:
        slack = max(slack * _LAST_DIGIT_ERROR, abs(value) * _CLOSE)  # So many digits claim more than a rough size.
    elif equation.relation.kind == "≈":
        slack += abs(value) * _APPROXIMATE
        if number is not None and number.value and number.value.denominator == 1:  # 1449 ≈ 1000
            digits = str(number.value)
            slack += Fraction(10 ** (len(digits) - len(digits.rstrip("0"))), 2)
    # Rounded operands: see how far the last digit of each one moves its side.
    for side, total in ((equation.left, value), (equation.right, stated)):
        if side is equation.right and number is not None:
            continue
        fresh = side is equation.right
        rounded = [at for at, token in enumerate(side) if token.places and (fresh or _looks_rounded(token))]
        if len(rounded) > _MAX_ROUNDED:
            return None
        for at in rounded:
            nudged = replace(side[at], value=side[at].value + last_place(side[at].places))
            moved = evaluate([*side[:at], nudged, *side[at + 1 :]])
            if moved is None:
                return None
            slack += abs(moved - total) * _rounding(side[at], fresh)
    return slack


def _rounding(number: Token, fresh: bool) -> Fraction:
    """Return how far off the last digit may be: a whole unit if it may have been cut off, as in 0.66."""
    return Fraction(1) if fresh or number.text.endswith(("6", ".", "…", "dots")) else Fraction(1, 2)


def _looks_rounded(number: Token) -> bool:
    """Tell 0.33 and 1.4142 from 0.15 and $19.99, which are most likely exact."""
    decimals = number.text.partition(".")[2]
    if not decimals.isdecimal() or decimals.endswith(("33", "67", "66")):
        return True
    return len(decimals) >= 3 or (len(decimals) == 2 and not number.money and decimals[-1] not in "05")


def _readings(equation: Equation, value: Fraction, text: str) -> list[Fraction]:
    """Return the other values that the left side may be meant to have."""
    left = equation.left
    variants = [left, bracket_fractions(left), _bracket_negative_bases(left), *_with_a_rate(left)]
    if text[max(0, left[0].start - 2) : left[0].start] == "- ":  # What looked like a bullet may be a sign.
        variants.append([Token("-", "-", 0, 0), *left])
    if [token.kind for token in left[1::2]] == ["/"] * 3:  # 200 ÷ 50 / 250 ÷ 50 is one quotient over another.
        variants.append([*left[:4], Token("(", "(", 0, 0), *left[4:], Token(")", ")", 0, 0)])
    if left[0].kind == "-" and _may_be_a_bullet(left, text):
        variants.append(left[1:])
    numbers = [token for token in left if token.kind == "number"]
    percents = sum(token.kind == "%" for token in left)
    if percents and (percents == len(numbers) or any(token.value == 100 for token in numbers)):
        variants.append([token for token in left if token.kind != "%"])
    readings = [reading for variant in variants if (reading := evaluate(variant)) is not None]
    if any(token.kind == "%" for token in equation.right):
        readings += [value / 100, value * 100]
    return readings


def bracket_fractions(side: list[Token]) -> list[Token]:
    """Read `6 / 2/3` as `6 / (2/3)`."""
    result: list[Token] = []
    for token in side:
        result.append(token)
        if [last.kind for last in result[-3:]] == ["number", "/", "number"] and not result[-2].spaced:
            result[-3:] = [Token("(", "(", 0, 0), *result[-3:], Token(")", ")", 0, 0)]
    return result


def _bracket_negative_bases(side: list[Token]) -> list[Token]:
    """Read `-1.5^2` as `(-1.5)^2`, since writers take the sign of a decimal for part of the number."""
    if [token.kind for token in side[:3]] != ["-", "number", "^"] or not side[1].places:
        return side
    return [replace(side[1], value=-side[1].value), *side[2:]]


def _with_a_rate(side: list[Token]) -> Iterator[list[Token]]:
    """Read `3 * 2 degrees/10 minutes` as 3 times 2, where "degrees per 10 minutes" is the unit."""
    if sum(token.kind == "number" for token in side) < 3:
        return
    for at, token in enumerate(side):
        before = [earlier.kind for earlier in side[max(0, at - 2) : at]]
        if token.label and (before[-1:] == ["/"] or before == [")", "("]):
            yield [*side[:at], replace(token, value=Fraction(1)), *side[at + 1 :]]


def _may_be_a_bullet(side: list[Token], text: str) -> bool:
    """Whether the minus that opens a side may be a list's dash, as in `Legs: - 13 * 2` or `-13 humans * 2`."""
    before = text[max(0, side[0].start - 9) : side[0].start].rstrip(" *")
    counts_things = any(word not in UNITS and word != "degrees" for word in side[1].label[:1])
    return before[-1:] in "\n.,:;)>" and (side[1].spaced or counts_things)


def _runs_on(equation: Equation, value: Fraction) -> bool:
    """Whether the equals sign means "and then", as in `3 + 4 = 7 * 2 = 14`."""
    right = equation.right
    if equation.continues and all(a.text == b.text for a, b in zip(equation.left, right, strict=False)):
        return True  # 2 * 3 * 4 = 2 * 3 = 6 begins on the first two.
    if not equation.continues and not any(token.label for token in right) and "of" not in (t.text for t in right):
        return False
    ends = [at for at, token in enumerate(right) if token.kind in OPERATORS and at][:3]
    return any(evaluate(right[:end]) == value for end in ends)


def _is_ambiguous(equation: Equation) -> bool:
    """Whether people disagree on what the notation means."""
    for side in (equation.left, equation.right):
        kinds = " ".join(token.kind for token in side)
        if (
            "/ number (" in kinds
            or "number frac" in kinds
            or ("/ (" in kinds and ") (" in kinds and "frac" not in kinds)
        ):
            return True
        # "Half of 6 + 4" may be 7 or 5.
        if any(token.kind in ("+", "-") for token in dropwhile(lambda token: token.text != "of", side)):
            return True
        # 50 + 10% may be 55.
        percents = kinds.count("%")
        if percents < kinds.count("number") and any(
            f"{sign} number % {end}" in f"{kinds} end" for sign in "+-" for end in ("end", "+", "-")
        ):
            return True
        if any(token.kind == "number" and "frac" in token.text and side is equation.left for token in side):
            return True
        # The bracket in "$10 (25% fee)" is a note.
        noted = side is equation.right or any(token.label or token.money for token in side)
        if noted and any(a.kind == "number" and b.text == "(" and b.spaced for a, b in pairwise(side)):
            return True
        if any(len(token.text) > 1 and token.text.isdecimal() and token.text[0] == "0" for token in side):
            return True
    return False


def _adds_unlike_things(equation: Equation) -> bool:
    """Whether a term may stand for several of what the result counts, as in `3 boxes + 2 pens = 26 pens`."""
    if any(token.kind in ("*", "/") for token in equation.left):
        return False
    counted, *terms = (
        {word for word in takewhile(lambda word: word != "of", token.label) if word.endswith("s")}
        for token in (equation.right[-1], *equation.left)
    )
    return any(term & counted for term in terms) and any(term and not term & counted for term in terms)


def _stands_for(equation: Equation, value: Fraction) -> bool:
    """Whether the sign says what a share is worth, as in `2 + 3 parts = 40 sweets` or `100% - 60% = 18 members`."""
    left, result = equation.left, equation.right[-1]
    named = {token.label[0].removesuffix("s") for token in left if token.label}
    if named & {word.removesuffix("s") for word in result.label} or result.kind == "%":
        return False
    if any(token.kind == "*" for token in left) or not any(token.kind in ("+", "-") for token in left):
        return False
    if named and named <= _SHARES:
        return True
    if not (result.label or result.money) or any(token.money for token in left):
        return False
    kinds = [token.kind for token in left]
    is_share = kinds.count("%") == kinds.count("number") or (0 < value < 1 and result.value > 1)
    return is_share or (len(named) == 1 and not {"/", "frac"} & set(kinds) and result.value % (value or 1) == 0)


def _units(side: list[Token]) -> list[Unit]:
    named = [unit for token in side for word in token.label if (unit := UNITS.get(word) or _RATES.get(word))]
    return named + [UNITS["dollar"] for token in side if token.money]


def _converts(equation: Equation, value: Fraction, stated: Fraction, slack: Fraction) -> bool:
    """Whether a change of unit may explain the difference, as in `2 hours * 3 = 360 minutes`."""
    left, right = equation.left, equation.right
    given, wanted = set(_units(left)), set(_units(right))
    units = given | wanted
    sums = any(token.kind in "+-" for token in (*left[1:], *right[1:]))
    labels = {token.label[0] for token in left if token.label} - {"/"}
    if any(len(label) == 1 for label in labels) and not any(token.label for token in right):  # 2 m + 3 = 7
        return True
    # 2 adults + 3 children = $40 speaks of their prices.
    if sums and labels and wanted and not given and not any(token.kind in "*/" for token in left):
        return True
    ratios = {1 / unit.size for unit in units if unit.dimension == "count"}
    ratios |= {1 / ratio for ratio in ratios}
    if sums and ratios and any(_units([token]) != _units(right) for token in left if token.kind == "number"):
        return True
    converted = set()
    for one in units:
        for other in units - {one}:
            if measures(one) != measures(other):
                continue
            converted.add(measures(one))
            if sums or len(converted) > 1:
                return True
            if one.dimension == other.dimension:
                ratios |= {(one.size / other.size) ** power for power in (1, 2, 3)}
            elif not (stated and Fraction(1, 2) < value / stated < 2):
                return True
    if not value or not stated:
        return False
    if any(_distance(value * ratio, stated) < _distance(value, stated) for ratio in ratios):
        return True
    # With no unit to convert from or to, only an exact fit counts.
    shared = set(map(measures, given)) & set(map(measures, wanted))
    silent = {factor for unit in wanted if measures(unit) not in shared for factor in factors(unit)}
    silent |= {1 / factor for unit in given if measures(unit) not in {*shared, "money"} for factor in factors(unit)}
    return any(abs(value * factor - stated) <= slack for factor in silent)


def _distance(one: Fraction, other: Fraction) -> Fraction:
    return max(abs(one / other), abs(other / one))
