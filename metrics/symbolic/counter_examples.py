"""The search for counter-examples. It runs only in the worker, and answers in JSON values."""

from collections.abc import Iterator
from typing import Any

import sympy

from metareason.metrics.symbolic.comparisons import expression_of, value_at

_TRIALS = 4
_VALUES = (2, 3, 5, 7, 4, 11, 6, 13, 9, 17)
_ELSEWHERE = (-1, sympy.Rational(1, 17), sympy.Rational(-1, 17), 50)
_DIGITS = 40
_HIGHEST_DEGREE = 12

Point = dict[str, Any]


def _points(names: list[str]) -> Iterator[Point]:
    for trial in range(_TRIALS):
        values = (_VALUES[(trial + at * (1 + 2 * (trial % 2))) % len(_VALUES)] for at in range(len(names)))
        yield dict(zip(names, map(sympy.Integer, values), strict=True))


def _names(*expressions: Any) -> list[str]:
    return sorted({symbol.name for expression in expressions for symbol in expression.free_symbols} - {"i"})


def _is_finite(value: Any) -> bool:
    return bool(value.is_number and value.evalf(_DIGITS).is_finite)


def _differ(a: Any, b: Any, slack: float) -> bool:
    if a.is_Rational and b.is_Rational and not slack:
        return bool(a != b)
    a, b = a.evalf(_DIGITS), b.evalf(_DIGITS)
    return bool(abs(a - b) > max(slack, 1e-25) * max(abs(a), abs(b)) + 1e-30)


def _spelled(value: Any) -> str:
    return (
        str(value) if value.is_Rational and len(str(value)) < 40 else str(value.evalf(6, chop=True)).replace("*I", "i")
    )


def _where(point: Point) -> str:
    # The reader has other names for these two.
    return ", ".join(f"{'d' if name == 'xi' else name} = {_spelled(value)}" for name, value in point.items())


def unequal(left: str, right: str, slack: float) -> dict[str, str] | bool:
    """A point at which two expressions differ, and their values there. True if they agree, False if we cannot tell.

    Expressions that agree at some points only, as |x - 3| and x - 3 do, may hold on the writer's domain.
    """
    sides = expression_of(left), expression_of(right)
    names = _names(*sides)
    points = list(_points(names)) if names else [{}]
    compared = list(_compared(sides, points, slack))
    differing = [(point, a, b) for point, a, b, differ in compared if differ]
    if not differing:
        return bool(compared)
    if names and not all(_expression(side).is_rational_function() for side in (left, right)):
        elsewhere = [{name: value * scale for name, value in points[0].items()} for scale in _ELSEWHERE]
        if not all(differ for *_, differ in (*compared, *_compared(sides, elsewhere, slack))):
            return False
    point, a, b = differing[0]
    return {"where": _where(point), "left": _spelled(a), "right": _spelled(b)}


def _compared(sides: tuple[Any, Any], points: list[Point], slack: float) -> Iterator[tuple[Point, Any, Any, bool]]:
    """Each point where both sides are defined, their values, and whether those differ."""
    is_complex = any(symbol.name == "i" for side in sides for symbol in side.free_symbols)
    for point in points:
        a, b = (value_at(side, point).doit() for side in sides)
        if _is_finite(a) and _is_finite(b) and (is_complex or (a.is_real and b.is_real)):
            yield point, a, b, _differ(a, b, slack)


def _expression(text: str) -> Any:
    return value_at(expression_of(text), {}).doit()


def _numerator(left: str, right: str) -> Any:
    """The polynomial that is zero where an equation holds. Raises unless both sides are rational functions."""
    difference = _expression(left) - _expression(right)
    if not difference.is_rational_function():
        raise ValueError(difference)
    return sympy.expand(sympy.numer(sympy.cancel(difference)))


def related(left: str, right: str, other_left: str, other_right: str) -> bool:
    """Whether two equations, neither an identity, have a factor in common."""
    one, other = _numerator(left, right), _numerator(other_left, other_right)
    return bool(one != 0 and other != 0 and sympy.gcd(one, other).free_symbols)


def alike(left: str, right: str) -> bool:
    """Whether two rational functions grow alike in some variable, as one does and a faulty rewriting of it."""
    sides = _expression(left), _expression(right)
    if not all(side.is_rational_function() for side in sides):
        return False
    point = next(_points(_names(*sides)))
    far = [point | {name: value * 10**9} for name, value in point.items()]
    return not all(differ for *_, differ in _compared(sides, far, 1e-4))


def _roots(polynomial: Any) -> list[Any]:
    if polynomial.degree() > _HIGHEST_DEGREE:
        raise OverflowError
    return polynomial.sqf_part().nroots(n=_DIGITS, maxsteps=200)


def lost_solution(left: str, right: str, new_left: str, new_right: str, slack: float) -> dict[str, str] | bool:
    """A solution of the first equation, if the second shares none of them. True if it shares one, False if unsure.

    Sharing one is enough, since a writer may drop a root that the problem rules out.
    """
    old, new = _numerator(left, right), _numerator(new_left, new_right)
    if not old.free_symbols or old.free_symbols != new.free_symbols:
        return False
    unknown, *others = sorted(old.free_symbols, key=lambda symbol: (sympy.degree(old, symbol), symbol.name))
    if others and sympy.gcd(old, new).free_symbols:
        return True
    for point in _points([symbol.name for symbol in others]):
        first, second = (sympy.Poly(value_at(each, point), unknown) for each in (old, new))
        if first.degree() < 1 or second.is_zero:
            continue
        roots, kept = _roots(first), _roots(second)
        if all(_differ(root, other, slack) for root in roots for other in kept):
            root = min(roots, key=lambda root: not root.is_real)
            exact = sympy.Rational(root).limit_denominator(10_000) if root.is_real else root
            return {"where": _where({**point, unknown.name: exact if first.eval(exact) == 0 else root})}
        if not others:
            return True
    return False


def remainders(left: str, right: str, modulus: int) -> list[int] | bool:
    """What two whole numbers leave on division by the modulus."""
    values = [_expression(left), _expression(right)]
    return all(value.is_Integer for value in values) and [int(value % modulus) for value in values]


QUESTIONS = {question.__name__: question for question in (unequal, related, alike, lost_solution, remainders)}
