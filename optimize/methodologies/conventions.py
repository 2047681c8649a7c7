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
        rounding: `round` as Python does, `half up`, `ceil`, `floor`, or nothing.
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
            return getattr(math, self.rounding)(round(value, 9))
        if self.rounding:
            return round(value + _NUDGE if self.rounding == "half up" else value, self.places)
        return value

    def written_into(self, source: str) -> str:
        """A function's source, changed so that it follows the convention."""
        tree, main = parse(source), main_function(source)
        for statement in tree.body:
            if main and isinstance(statement, ast.FunctionDef) and statement.name == main.name:
                for returned in _returns(statement):
                    returned.value = returned.value and self._around(returned.value)
        imports = "import math\n" if "math" in names_in(tree) and "import math\n" not in source else ""
        return ast.unparse(parse(imports + ast.unparse(tree)))

    def _around(self, value: ast.expr) -> ast.expr:
        code = f"({ast.unparse(value)})"
        if self.power:
            code += f" {'*' if self.power > 0 else '/'} {10 ** abs(self.power)}"
        if self.rounding in ("ceil", "floor"):
            code = f"math.{self.rounding}(round({code}, 9))"
        elif self.rounding:
            code = f"round({code}{f' + {_NUDGE}' if self.rounding == 'half up' else ''}, {self.places})"
        return ast.parse(code, mode="eval").body


def best_convention(values: Mapping[Case, float | None], usual_places: int) -> Convention:
    """The convention that makes the most of these values right. A tie goes to the plainer one."""
    best, most = Convention(), 0
    for convention in _conventions(usual_places):
        held = [case for case, value in values.items() if case.accepts(convention.apply(value))]
        is_shown = sum(case.digits for case in held) >= _digits_needed(convention, usual_places)
        if len(held) > most and is_shown:
            best, most = convention, len(held)
        if most == len(values):
            break
    return best


def without_rounding(source: str) -> str:
    """The source without its rounding to decimal places, which would lose digits before a change of scale."""

    class Unround(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            self.generic_visit(node)
            is_round = isinstance(node.func, ast.Name) and node.func.id == "round" and len(node.args) == 2
            return node.args[0] if is_round else node

    return ast.unparse(Unround().visit(parse(source)))


def _digits_needed(convention: Convention, usual_places: int) -> int:
    is_whole = convention.rounding in ("ceil", "floor")
    is_coarse = is_whole or (convention.rounding and convention.places < usual_places)
    if is_coarse or convention.power not in _USUAL_POWERS:
        return _DIGITS_FOR_UNUSUAL
    return 1 if convention.power else 0


def _conventions(usual_places: int) -> Iterator[Convention]:
    # Where answers have some places, one that is whole was still rounded to them.
    usual = [("round", usual_places)] if 0 < usual_places <= _MOST_PLACES else []
    to_places = [(how, places) for places in range(_MOST_PLACES, -1, -1) for how in ("round", "half up")]
    for roundings in ([*usual, ("", 0)], [*to_places, ("ceil", 0), ("floor", 0)]):
        yield from (Convention(power, *rounding) for power in _POWERS for rounding in roundings)


def _returns(node: ast.AST) -> Iterator[ast.Return]:
    """A function's own `return` statements, without those of functions inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child
        elif not isinstance(child, ast.FunctionDef):
            yield from _returns(child)
