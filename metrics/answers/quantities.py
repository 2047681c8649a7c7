"""Whether two quantities, each one expression with perhaps a unit, are the same."""

import re
from dataclasses import replace
from fractions import Fraction

from metareason.metrics import symbolic
from metareason.metrics.answers.forms import Quantity
from metareason.metrics.answers.notation import exact
from metareason.metrics.answers.tolerance import Tolerance

_FLOAT_ERROR = 1e-13
_FEWEST_ROUNDED_DIGITS = 3


def _is_float(latex: str) -> bool:
    """Whether a program printed this, as in 0.30000000000000004. Any shorter decimal is taken to be exact."""
    match = re.fullmatch(r"-?(\d+\.\d{8,17})(?:\*10\^\{.*\})?|-?(0\.0+\d{14,17})", latex)
    return match is not None and len((match[1] or match[2]).replace(".", "").lstrip("0")) >= 15


def _number(latex: str) -> Fraction | None:
    """The value of any real number, to 40 digits."""
    if (plain := exact(latex)) is not None:
        return plain
    digits = symbolic.ask("value", latex)
    return Fraction(digits) if digits else None


def _rounding(gold: Quantity, given: Quantity) -> Tolerance | None:
    """A gold answer such as 6.46 has been rounded, if the answer is a number that no decimal can give, as 84/13 is."""
    decimal = re.fullmatch(r"-?(\d*)\.(\d{1,30})", gold.latex)
    if not decimal:
        return None
    if len((decimal[1] + decimal[2]).strip("0")) < _FEWEST_ROUNDED_DIGITS and given.approximately != gold.latex:
        return None
    number = _number(given.latex)
    if number is None or ((number * 10**30).denominator == 1 and given.approximately != gold.latex):
        return None
    return Tolerance("places", Fraction(len(decimal[2])))


def _same_value(gold: str, given: str, ratio: Fraction, tolerance: Tolerance | None) -> bool:
    """Whether gold = ratio * given."""
    if gold == given and ratio == 1:
        return True
    if tolerance:
        x, y = _number(gold), _number(given)
        if x is not None and y is not None and tolerance.allows(x, ratio * y):
            return True
    error = _FLOAT_ERROR if _is_float(gold) or _is_float(given) else 0
    x, y = exact(gold), exact(given)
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
    if re.search(r"\\log(?!_)", gold.latex) and r"\ln" in given.latex and r"\ln" not in gold.latex:
        gold = replace(gold, latex=re.sub(r"\\log(?!_)", r"\\ln", gold.latex))  # Many write log for ln.
    tolerance = tolerance or _rounding(gold, given)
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
    elif gold.unit and gold.unit.measures("percent"):
        ratios.append(ratio / gold.unit.size)
    elif given.unit and given.unit.measures("percent"):
        ratios.append(ratio * given.unit.size)
    return any(_same_value(gold.latex, given.latex, ratio, tolerance) for ratio in ratios)
