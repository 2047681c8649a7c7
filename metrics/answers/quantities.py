"""Whether two quantities, each one expression with perhaps a unit, are the same."""

import re
from fractions import Fraction

from metareason.metrics import symbolic
from metareason.metrics.answers.forms import Quantity
from metareason.metrics.answers.tolerance import Tolerance

_FLOAT_ERROR = 1e-13
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)"


def _exact(latex: str) -> Fraction | None:
    """The value of a plain number. Most answers are one, and need no SymPy."""
    sign, text = (-1, latex[1:]) if latex.startswith("-") else (1, latex)
    if match := re.fullmatch(rf"({_DECIMAL})(?:\*10\^\{{([-+]?\d{{1,3}})\}})?", text):
        return sign * Fraction(match[1]) * Fraction(10) ** int(match[2] or 0)
    if match := re.fullmatch(r"(\d*)\.(\d*)\\(?:overline|bar)\{?(\d+)\}?", text):
        repeating = Fraction(int(match[3]), 10 ** len(match[3]) - 1)
        return sign * (int(match[1] + match[2] or 0) + repeating) / 10 ** len(match[2])
    match = re.fullmatch(rf"(\d*)\\frac\{{({_DECIMAL})\}}\{{({_DECIMAL})\}}", text)
    if (match := match or re.fullmatch(rf"()({_DECIMAL})/({_DECIMAL})", text)) and Fraction(match[3]):
        return sign * (int(match[1] or 0) + Fraction(match[2]) / Fraction(match[3]))
    return None


def _is_float(latex: str) -> bool:
    """Whether a program printed this, as in 0.30000000000000004. Any shorter decimal is taken to be exact."""
    match = re.fullmatch(r"-?(\d+\.\d{8,17})(?:\*10\^\{.*\})?|-?(0\.0+\d{14,17})", latex)
    return match is not None and len((match[1] or match[2]).replace(".", "").lstrip("0")) >= 15


def _number(latex: str) -> Fraction | None:
    """The value of any real number, to 40 digits."""
    if (exact := _exact(latex)) is not None:
        return exact
    digits = symbolic.ask("value", latex)
    return Fraction(digits) if digits else None


def _same_value(gold: str, given: str, ratio: Fraction, tolerance: Tolerance | None) -> bool:
    """Whether gold = ratio * given."""
    if gold == given and ratio == 1:
        return True
    if tolerance:
        x, y = _number(gold), _number(given)
        if x is not None and y is not None and tolerance.allows(x, ratio * y):
            return True
    error = _FLOAT_ERROR if _is_float(gold) or _is_float(given) else 0
    x, y = _exact(gold), _exact(given)
    if x is not None and y is not None:
        return abs(x - ratio * y) <= Fraction(error) * abs(x)
    scaled = given if ratio == 1 else rf"\frac{{{ratio.numerator}}}{{{ratio.denominator}}}*({given})"
    return bool(gold and given) and symbolic.holds("equal", gold, scaled, error)


def _measures(quantity: Quantity, dimension: str) -> bool:
    return quantity.unit is not None and quantity.unit.measures(dimension)


def _in_radians(quantity: Quantity) -> bool:
    return r"\pi" in quantity.latex and (not quantity.unit or _measures(quantity, "radian"))


def same_quantity(gold: Quantity, given: Quantity, tolerance: Tolerance | None = None) -> bool:
    """A unit on one side is ignored, and two are converted. A tolerance is in the gold answer's unit."""
    if gold.unit or given.unit:
        gold, given = (x.otherwise if isinstance(x.otherwise, Quantity) else x for x in (gold, given))
    ratio = Fraction(given.factor, gold.factor)
    if gold.latex != given.latex:
        if _measures(gold, "degree") and _in_radians(given):
            return _same_value(gold.latex, rf"\frac{{{given.latex}}}{{\pi}}", ratio * 180, tolerance)
        if _measures(given, "degree") and _in_radians(gold):
            return _same_value(gold.latex, rf"({given.latex})*\pi", ratio / 180, tolerance)
    ratios = [ratio]
    if gold.unit and given.unit:
        if gold.unit.clashes(given.unit):
            return False
        if gold.unit.dimensions == given.unit.dimensions:
            ratios = [ratio * given.unit.size / gold.unit.size]
    elif _measures(gold, "percent"):
        ratios.append(ratio * 100)
    elif _measures(given, "percent"):
        ratios.append(ratio / 100)
    return any(_same_value(gold.latex, given.latex, ratio, tolerance) for ratio in ratios)
