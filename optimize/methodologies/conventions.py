"""The scale and the rounding that a set of answers shows, and writing them into a function."""

import ast
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from metareason.optimize.methodologies.cases import Case
from metareason.programs.methodologies.functions import main_function, names_in, parse

_USUAL_POWERS = (0, 2, -2, 3, -3)
_POWERS = (*_USUAL_POWERS, 1, -1, 6, -6, 9, -9)
_MOST_PLACES = 6
# Hard rounding or an odd scale makes a wrong value right by chance, unless the answers have this many digits in all.
_DIGITS_FOR_UNUSUAL = 3
_NUDGE = 1e-9  # A float may lie just under the half or the whole number that it stands for.


class Convention(NamedTuple):
    """What is done to a formula's value: it is multiplied by ten to the `power`, and then rounded.

    Attributes:
        rounding: `round` as Python does, `half up`, `ceil`, `floor`, to significant `figures`, or nothing.
    """

    power: int = 0
    rounding: str = ""
    places: int = 0

    def apply(self, value: float | None) -> float | None:
        """What the function that `written_into` gives would return, in place of this value."""
        if value is None:
            return None
        value = value * 10**self.power if self.power >= 0 else value / 10**-self.power
        if not math.isfinite(value):
            return None
        if self.rounding in ("ceil", "floor"):
            return getattr(math, self.rounding)(round(value * 10**self.places, 9)) / 10**self.places
        if self.rounding == "figures":
            return float(format(value, f".{self.places}g"))
        if self.rounding:
            return round(value + _NUDGE if self.rounding == "half up" else value, self.places)
        return value

    def written_into(self, source: str) -> str:
        """A function's source, changed so that it follows the convention."""
        tree, main = parse(source), main_function(source)
        for statement in tree.body:
            if main and isinstance(statement, ast.FunctionDef) and statement.name == main.name:
                for returned in _returns(statement):
                    returned.value = returned.value and self._around(returned.value, "Decimal" in source)
        imports = "import math\n" if "math" in names_in(tree) and "import math\n" not in source else ""
        return ast.unparse(parse(imports + ast.unparse(tree)))

    def _around(self, value: ast.expr, is_decimal: bool) -> ast.expr:
        code = f"{'float' if is_decimal else ''}({ast.unparse(value)})"  # A `Decimal` and a float cannot be added.
        if self.power:
            code += f" {'*' if self.power > 0 else '/'} {10 ** abs(self.power)}"
        if self.rounding in ("ceil", "floor"):
            scale = 10**self.places
            code = (
                f"math.{self.rounding}(round({code} * {scale}, 9)) / {scale}"
                if self.places
                else f"math.{self.rounding}(round({code}, 9))"
            )
        elif self.rounding == "figures":
            code = f"float(format({code}, '.{self.places}g'))"
        elif self.rounding:
            code = f"round({code}{f' + {_NUDGE}' if self.rounding == 'half up' else ''}, {self.places})"
        return ast.parse(code, mode="eval").body


def best_convention(values: Mapping[Case, float | None], usual_places: int, source: str) -> Convention:
    """The convention that makes the most of a function's values right. A tie goes to the plainer one."""
    if any(_is_rounding(each.value) for each in ast.walk(parse(source)) if isinstance(each, ast.Return)):
        usual_places = 0  # It rounds by a rule of its own, which more rounding might spoil on other problems.
    best, most = Convention(), 0
    for convention in _conventions(usual_places):
        held = [case for case, value in values.items() if case.accepts(convention.apply(value))]
        if _is_coarse(convention, usual_places):  # It might only nudge a wrong value into a tolerance.
            held = [case for case in held if convention.apply(values[case]) == case.gold]
        is_shown = sum(case.digits for case in held) >= _digits_needed(convention, usual_places)
        if len(held) > most and is_shown:
            best, most = convention, len(held)
        if most == len(values):
            break
    return best


def without_rounding(source: str) -> str:
    """The source without a last rounding to fixed places, which would lose digits before a change of scale.

    Any other rounding is part of the rule.
    """
    tree = parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.Return(ast.Call(ast.Name("round"), [value, ast.Constant()])):
                node.value = value
    return ast.unparse(tree)


def _is_rounding(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Call) and ast.unparse(value.func) == "round"


def _is_coarse(convention: Convention, usual_places: int) -> bool:
    if convention.rounding in ("ceil", "floor", "figures"):
        return True
    return bool(convention.rounding) and convention.places < usual_places


def _digits_needed(convention: Convention, usual_places: int) -> int:
    if _is_coarse(convention, usual_places) or convention.power not in _USUAL_POWERS:
        return _DIGITS_FOR_UNUSUAL
    return 1 if convention.power else 0


def _conventions(usual_places: int) -> Iterator[Convention]:
    # Where answers have some places, one that is whole was still rounded to them.
    usual = [("round", usual_places)] if 0 < usual_places <= _MOST_PLACES else []
    to_places = [(how, places) for places in range(_MOST_PLACES, -1, -1) for how in ("round", "half up")]
    cut = [(how, places) for places in dict.fromkeys([0, usual_places]) for how in ("ceil", "floor")]
    to_figures = [("figures", count) for count in (4, 3, 2)]
    for roundings in ([*usual, ("", 0)], [*to_places, *cut, *to_figures]):
        yield from (Convention(power, *rounding) for power in _POWERS for rounding in roundings)


def _returns(node: ast.AST) -> Iterator[ast.Return]:
    """A function's own `return` statements, without those of functions inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child
        elif not isinstance(child, ast.FunctionDef):
            yield from _returns(child)
