"""Check the moves and the final expression of a Game of 24."""

import ast
import operator
import re
from collections.abc import Sequence
from fractions import Fraction

from metareason.metrics.steps import StepCheck

_OPS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_N = r"-?\d{1,9}(?:\.\d{1,9})?"
_MOVE = re.compile(rf"({_N} ?[-+*/] ?{_N}) ?= ?({_N})(?: \(left: ([^)]*)\))?")


def _value(node: ast.expr, used: list[Fraction]) -> Fraction:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPS:
        return _OPS[type(node.op)](_value(node.left, used), _value(node.right, used))
    used.append(Fraction(ast.unparse(node)))
    return used[-1]


def expression_fault(numbers: Sequence[int], expression: str) -> str | None:
    """Say why `expression` does not solve the puzzle, or return None when it does."""
    used: list[Fraction] = []
    try:
        value = _value(ast.parse(expression.partition("=")[0].strip()[:200], mode="eval").body, used)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return "The expression cannot be worked out."
    if sorted(used) != sorted(numbers):
        return "The expression must use each number once."
    return None if value == 24 else f"The expression equals {value}, not 24."


def check_move(numbers: Sequence[int], step: str, previous: Sequence[str] = ()) -> StepCheck:
    """Check a step such as `4 + 8 = 12 (left: 4 6 12)` against the numbers left by the previous steps."""
    left = [Fraction(n) for n in numbers]
    for text in (*previous, step):
        moves = _MOVE.findall(text)
        if len(left) == 1 and expression_fault(numbers, text.rpartition(":")[2]) is None:
            continue
        for move, result, listed in moves or [("", "", "")]:
            refusal = StepCheck(False, f"Illegal move; the numbers left are {' '.join(map(str, left))}.", None, True)
            used: list[Fraction] = []
            try:
                value = _value(ast.parse(move, mode="eval").body, used)
                for number in used:
                    left.remove(number)
            except (SyntaxError, ValueError, ZeroDivisionError):
                return refusal
            left.append(Fraction(result))
            if abs(value - left[-1]) > 0.01 or (
                listed and sorted(map(Fraction, re.findall(_N, listed))) != sorted(left)
            ):
                return refusal
    return StepCheck(True, complete=True)
