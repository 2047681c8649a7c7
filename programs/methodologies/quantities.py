"""The numbers that a problem states, against which the arguments of a call are compared."""

import ast
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from metareason.metrics.units import UNITS, Unit
from metareason.programs.methodologies.functions import parse

USUAL_CONSTANTS = frozenset({0, 1, 2, 10, 12, 60, 100, 365, 1000})
UNIT = r"(?P<unit>[A-Za-z][\w^]*(?:(?:/| per )[\w^]+)*)"

_MAGNITUDES = {"thousand": 1e3, "k": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_QUANTITY = re.compile(
    r"(?<![\w.])(?P<minus>[-−][$€£]?)?(?P<money>(?<=[$€£]))?(?P<digits>\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d*\.?\d+)"
    rf"(?:(?P<percent> ?(?:%|per ?cent))| ?(?P<magnitude>{'|'.join(_MAGNITUDES)})\b)?",
    re.IGNORECASE,
)
_UNIT_OF_NUMBER = re.compile(f" ?{UNIT}")
_INCHES = re.compile(r" ?in\b(?! \w)")  # It is a unit only where it ends the phrase.
# A problem gives these in words, such as "quarterly", or they convert its units.
_IMPLIED = {*range(13), 0.25, 0.5, 0.75, 24, 30, 52, 60, 100, 360, 365, 1e3, 1e6, 1e9}


class Quantity(NamedTuple):
    """A number as it is `written`, and its `value`: 5 and 0.05 for "5%", and 2 and 2000000 for "2 million".

    `unit` is that of a common measure, such as "cm" or "mg/dL", and is otherwise empty.
    """

    written: float
    value: float
    is_percentage: bool
    is_money: bool
    unit: str


class Form(NamedTuple):
    """How an argument is taken from a problem: from which kind of quantity, and as it is written or as its value."""

    is_percentage: bool
    is_written: bool

    def of(self, quantity: Quantity) -> float:
        return quantity.written if self.is_written else quantity.value


def plain_number(argument: ast.expr) -> float | None:
    """The number that an argument is, if it is nothing more."""
    try:
        return float(ast.unparse(argument))
    except ValueError:
        return None


def with_digits_of(argument: ast.expr, quantities: Sequence[Quantity]) -> list[Quantity]:
    """The quantities that an argument may have been copied from, with a slip in its zeros or its sign."""
    number = plain_number(argument)
    return [each for each in quantities if _digits(each.written) == _digits(number)] if number else []


def _digits(number: float) -> str:
    return f"{abs(number):.12e}".partition("e")[0]


def form_of(argument: ast.expr, quantities: Sequence[Quantity]) -> Form | None:
    """The form in which an argument is one of these quantities, if it is."""
    number = plain_number(argument)
    forms = ((Form(each.is_percentage, is_written), each) for is_written in (False, True) for each in quantities)
    return next((form for form, quantity in forms if form.of(quantity) == number), None)


def quantities_in(text: str) -> list[Quantity]:
    """The numbers of a text, in order."""
    found = []
    for match in _QUANTITY.finditer(text):
        written = float(match["digits"].replace(",", "")) * (-1 if match["minus"] else 1)
        factor = 0.01 if match["percent"] else _MAGNITUDES.get((match["magnitude"] or "").casefold(), 1)
        value = float(f"{written * factor:.15g}")
        is_money = match["money"] is not None
        unit = "" if is_money or factor != 1 else _unit_at(text, match.end())
        found.append(Quantity(written, value, bool(match["percent"]), is_money, unit))
    return [each for each in found if math.isfinite(each.value)]


def _unit_at(text: str, place: int) -> str:
    if _INCHES.match(text, place):
        return "inches"
    word = _UNIT_OF_NUMBER.match(text, place)
    return word["unit"] if word and leading_unit(word["unit"]) else ""


def leading_unit(unit: str) -> Unit | None:
    """The milligram of "mg/dL", or None if the table of units lacks it."""
    return UNITS.get(re.split("[^a-z]", unit.casefold())[0])


def numbers_in(node: ast.AST) -> list[float]:
    """The numbers that are written in some code, without their signs."""
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [each for each in constants if isinstance(each, int | float) and not isinstance(each, bool)]


def stated_numbers(text: str) -> set[float]:
    """The numbers of a text, as they are written and as their values, without their signs."""
    return {abs(number) for each in quantities_in(text) for number in (each.written, each.value)}


def unstated_numbers(call: str, problem: str) -> list[float]:
    """The numbers in a call that the problem neither states nor is likely to imply."""
    stated = stated_numbers(problem)
    return [number for number in numbers_in(parse(call)) if number not in stated and number not in _IMPLIED]
