"""Reading and comparing formulas, with math-verify's LaTeX reader and SymPy. It runs only in the worker."""

import random
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import sympy

from metareason.metrics.symbolic.math_verify_compat import parse_latex

_POINTS = 12
_MAX_DIGITS = 200_000
_REWRITES = [
    (r"(?<![\d.])(\d+)\\frac\{(\d+)\}\{(\d+)\}(?!\^)", r"(\1+\\frac{\2}{\3})"),
    (r"(\d+(?:\.\d+)?)°", r"(\\frac{\1\\pi}{180})"),
    (r"(\d*)\.(\d+)", lambda m: rf"{{\frac{{{int(m[1] + m[2])}}}{{{10 ** len(m[2])}}}}}"),  # Exact, not floats.
    (r"(?<![\\a-zA-Z])[a-zA-Z]+", lambda m: m[0].replace("d", r"\xi ")),  # Not a differential.
    (r"^(?=\{)", "0+"),  # Braces round the whole would make it a set.
    (r"\\gamma", r"\\chi_{0}"),  # A variable, not the function.
    (r"\*", r"\\cdot "),
]
# What the reader drops or misreads without complaint.
_MISREAD = re.compile(r"!!|\d \d|[%']|\^\{T\}|\\(?:gcd|lcm)[({][^)}]*[a-z]|\\begin|\.")


def value_at(node: Any, point: dict[str, Any]) -> Any:
    """Evaluate from the leaves up, refusing a number too large to write down before trying to."""
    if isinstance(node, sympy.Symbol):
        return sympy.I if node.name == "i" else point.get(node.name, node)
    if isinstance(node, sympy.Sum | sympy.Product | sympy.Integral | sympy.Limit | sympy.Derivative):
        return node.subs({s: value_at(s, point) for s in node.free_symbols}).doit()
    if not node.args:
        return node
    args = [value_at(arg, point) for arg in node.args]
    if node.is_Pow and args[0].is_number and args[1].is_Rational:
        base, exponent = args
        digits = (max(abs(base.p), base.q).bit_length() - 1) * 0.3 if base.is_Rational else 1
        if abs(exponent) * digits > _MAX_DIGITS:
            raise OverflowError
        if base.is_negative and exponent.q % 2:  # In school the cube root of -8 is -2.
            return (-1) ** (exponent.p % 2) * (-base) ** exponent
    if isinstance(node, sympy.factorial) and args[0].is_Integer and args[0] > _MAX_DIGITS // 4:
        raise OverflowError
    return node.func(*args)


@lru_cache(maxsize=2048)
def expression_of(text: str) -> Any:
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    if _MISREAD.search(text):
        raise ValueError(text)
    expression = parse_latex(text)
    if not isinstance(expression, sympy.Expr):
        raise ValueError(text)
    return expression


def _coordinate(name: str, index: int, counting: bool) -> Any:
    draw = random.Random(f"{name} {index}")
    if counting and name not in "xyzt":
        return sympy.Integer(index + 4 if name == "n" else draw.randint(1, 7))
    return sympy.Rational(draw.randint(11, 30 * (index + 1) ** 2), 37) * (
        -1 if index > 3 and draw.random() < 0.5 else 1
    )


def _samples(*texts: str) -> Iterator[list[Any]]:
    """The expressions' values at fixed points where all are defined. Formulas that count get whole numbers."""
    expressions = [expression_of(text) for text in texts]
    whole = sympy.Tuple(*expressions)
    names = {symbol.name for symbol in whole.free_symbols}
    imaginary, names = "i" in names or whole.has(sympy.I), names - {"i"}
    counting = whole.has(sympy.factorial, sympy.binomial, sympy.floor, sympy.ceiling, sympy.Sum, sympy.Product) or any(
        power.exp.free_symbols for power in whole.atoms(sympy.Pow)
    )
    for index in range(_POINTS if names else 1):
        point = {name: _coordinate(name, index, counting) for name in names}
        values = [value_at(expression, point) for expression in expressions]
        undefined = any(value.has(sympy.nan, sympy.zoo) for value in values)
        unreal = names and not imaginary and len({bool(value.evalf().has(sympy.I)) for value in values}) > 1
        if not undefined and not unreal:
            yield values


def _is_zero(value: Any) -> bool:
    """A difference that is really zero keeps shrinking as the precision grows; any other settles."""
    if value.is_Rational or not value.is_number:
        return bool(sympy.expand(value) == 0)
    rough, fine = abs(value.evalf(30, maxn=400)), abs(value.evalf(200, maxn=1200))
    return bool(fine.is_Number and fine.is_finite and fine <= (rough or sympy.Float("1e-100")) / 10**50)


def readable(text: str) -> bool:
    next(_samples(text), None)
    return True


def equal(a: str, b: str, tolerance: float) -> bool:
    def same(x: Any, y: Any) -> bool:
        return bool(x == y or _is_zero(x - y) or (tolerance and abs((x - y).evalf(30)) <= tolerance * abs(x.evalf(30))))

    verdicts = (same(x, y) for x, y in _samples(a, b))
    return next(verdicts, False) and all(verdicts)


def value(text: str) -> str | bool:
    """A real number's first 40 digits, or False for anything else."""
    values = next(_samples(text), None)
    if not values or {symbol.name for symbol in expression_of(text).free_symbols} - {"i"}:
        return False
    number = values[0].evalf(40)
    return str(number) if number.is_Float and 1e-300 < abs(number) < 1e300 else number == 0 and "0"


def proportional(a: str, b: str, positive: bool) -> bool:
    """Whether one is a constant multiple of the other, so that both say the same when compared with 0."""
    pairs = list(_samples(a, b))
    ratios = [x / y for x, y in pairs if x != 0 and y != 0]
    if len(ratios) < 2 or any((x == 0) != (y == 0) for x, y in pairs):
        return False
    return all(_is_zero(ratio - ratios[0]) for ratio in ratios) and (not positive or bool(ratios[0] > 0))
