"""Mending, with no model, a function that is one edit away from the rule that the answers follow."""

import ast
from collections.abc import Iterator, Sequence
from itertools import islice

from metareason.optimize.methodologies.calculating import guessed_calls, reproduces, values_of
from metareason.optimize.methodologies.cases import Case
from metareason.optimize.methodologies.conventions import without_rounding
from metareason.optimize.methodologies.proposals import Proposal
from metareason.programs.methodologies.functions import main_function, parse

_MOST_EDITS, _MOST_FOLLOWED_UP = 200, 8
_FEWEST_NEIGHBOURS = 2
_OPPOSITES: dict[type[ast.operator], ast.operator] = {
    ast.Add: ast.Sub(),
    ast.Sub: ast.Add(),
    ast.Mult: ast.Div(),
    ast.Div: ast.Mult(),
}
# It runs in the sandbox, so that one run can try every edit.
_CALL_IN = """
def _call_in(source, call):
    space = {"math": __import__("math")}
    exec(source, space)
    return eval(call, space)
"""


def mended(proposal: Proposal, case: Case, neighbours: Sequence[Case], usual_places: int) -> Proposal | None:
    """The proposal after one edit that makes it reproduce its own answer, and those of half its neighbours.

    Among so many edits, one may match a single answer by chance.
    """
    needed = max(_FEWEST_NEIGHBOURS, len(neighbours) / 2)
    if len(neighbours) < needed:
        return None
    sources = list(islice(_edited(without_rounding(proposal.source)), _MOST_EDITS))
    values = values_of(_CALL_IN, [f"_call_in({source!r}, {proposal.call!r})" for source in sources])
    right = []
    for source, value in zip(sources, values, strict=True):
        edited = Proposal(proposal.name, source, proposal.call, value)
        convention = edited.convention(case, usual_places)
        if case.is_reproduced_by(convention.apply(value)):
            right.append((edited, convention))
    if not right:
        return None

    calls = {other: guessed_calls(proposal.call, case.text, other) for other in neighbours}
    best, most = None, 0
    for edited, convention in right[:_MOST_FOLLOWED_UP]:
        source = convention.written_into(edited.source)
        count = sum(reproduces(source, other, calls[other]) for other in neighbours)
        if count > most:
            best, most = edited, count
    return best if most >= needed else None


def _edited(source: str) -> Iterator[str]:
    """The source with an operator turned over, an operand left out, or a parameter added or subtracted at the end."""
    tree, main = parse(source), main_function(source)
    for place, node in enumerate(ast.walk(tree)):
        if isinstance(node, ast.BinOp):
            if opposite := _OPPOSITES.get(type(node.op)):
                yield _replaced(source, place, ast.BinOp(node.left, opposite, node.right))
            yield _replaced(source, place, node.left)
            yield _replaced(source, place, node.right)
    for place, node in enumerate(ast.walk(tree)):
        if main and isinstance(node, ast.Return) and node.value:
            for parameter in main.args.args:
                for operator in (ast.Add(), ast.Sub()):
                    yield _replaced(source, place, ast.Return(ast.BinOp(node.value, operator, ast.Name(parameter.arg))))


def _replaced(source: str, place: int, new: ast.AST) -> str:
    """The source with another node at this place of the walk over its tree."""
    tree = parse(source)
    old = list(ast.walk(tree))[place]

    class Replace(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return new if node is old else self.generic_visit(node)

    return ast.unparse(Replace().visit(tree))
