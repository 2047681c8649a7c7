"""Trying a function on problems with no model: guessing its calls from their numbers, and running many at once."""

import ast
import json
import math
from collections.abc import Sequence
from itertools import islice, permutations, product

from metareason.optimize.methodologies.cases import Case, spelled
from metareason.programs.methodologies.calling import TIMEOUT, with_named_arguments
from metareason.programs.methodologies.quantities import form_of, quantities_in, with_digits_of
from metareason.runtime.sandbox import run_python

_MOST_GUESSES = 120
# Of every so many guesses, about one matches an answer of one significant digit by chance.
_GUESSES_A_DIGIT = 10
_CHANCE = 0.2
_DIGITS_OF_A_CLOSE_MATCH = 2
_CALLS_A_RUN = 600  # Their values must fit in what the sandbox passes on.
_RUN_ALL = """
def _value(call):
    import math
    try:
        value = eval(call)
        return float(value) if not isinstance(value, (str, bool)) and math.isfinite(value) else None
    except Exception:
        return None
"""


def values_of(source: str, calls: Sequence[str]) -> list[float | None]:
    """What each call returns in the sandbox. None stands for a failure, and for whatever is no number."""
    values: list[float | None] = []
    for start in range(0, len(calls), _CALLS_A_RUN):
        batch = list(calls[start : start + _CALLS_A_RUN])
        program = f"{source}\n{_RUN_ALL}\nimport json\nprint('\\n' + json.dumps([_value(call) for call in {batch!r}]))"
        values += _read_values(run_python(program, TIMEOUT).stdout, len(batch))
    return values


def reproduces(source: str, case: Case, calls: Sequence[str]) -> bool:
    """Whether any of the calls reproduces the case's answer."""
    return any(map(case.is_reproduced_by, values_of(source, calls)))


def guessed_calls(known_call: str, known_problem: str, case: Case) -> list[str]:
    """Calls for a case, like one that is known to be right, with the case's numbers in every order.

    An argument that was a percentage gets a percentage, in the same form. One that was no number of the known problem
    stays as it is. There are none where so many orders are possible that one might give the answer by chance.
    """
    call = call_tree(known_call)
    known, given = quantities_in(known_problem), quantities_in(case.text)
    forms = {each.arg: form for each in call.keywords if (form := form_of(each.value, known))}
    kinds = (False, True)
    names = [[name for name, form in forms.items() if form.is_percentage == kind] for kind in kinds]
    numbers = [[each for each in given if each.is_percentage == kind] for kind in kinds]
    orders = [list(islice(permutations(numbers[k], len(names[k])), _MOST_GUESSES + 1)) for k in kinds]
    if not forms or len(orders[0]) * len(orders[1]) > _MOST_GUESSES:
        return []
    calls = []
    for plain, percentages in product(*orders):
        chosen = dict(zip([*names[0], *names[1]], [*plain, *percentages], strict=True))
        for keyword in call.keywords:
            if keyword.arg in chosen:
                number = forms[keyword.arg].of(chosen[keyword.arg])
                keyword.value = ast.parse(spelled(number), mode="eval").body
        calls.append(ast.unparse(call))
    return list(dict.fromkeys(calls))


def recopied_calls(call: str, case: Case) -> list[str]:
    """The call with its numbers copied afresh from the problem, and each percentage in either form.

    A model often writes the right function, and then slips in the zeros or the sign of an argument.
    """
    tree, quantities = call_tree(call), quantities_in(case.text)
    options = []
    for keyword in tree.keywords:
        alike = with_digits_of(keyword.value, quantities)
        form = form_of(keyword.value, alike)
        numbers = [each.value for each in alike] + [each.written for each in alike if each.is_percentage]
        is_sound = not alike or (form and not form.is_percentage)
        options.append([ast.unparse(keyword.value)] if is_sound else list(dict.fromkeys(map(spelled, numbers))))
    calls = []
    for arguments in islice(product(*options), _MOST_GUESSES):
        for keyword, argument in zip(tree.keywords, arguments, strict=True):
            keyword.value = ast.parse(argument, mode="eval").body
        calls.append(ast.unparse(tree))
    return calls


def is_beyond_chance(case: Case, different_values: int, match: float | None = None) -> bool:
    """Whether enough digits of the case's answer are matched that none of so many wrong values is likely to do so."""
    is_exact = match is None or case.is_rounded_from(match)
    digits = case.digits if is_exact else min(case.digits, _DIGITS_OF_A_CLOSE_MATCH)
    return different_values <= _CHANCE * _GUESSES_A_DIGIT**digits


def as_call_of(function: ast.FunctionDef, call: str) -> str:
    """Another function's call as a call of this one: by the arguments' names if it has them, or else by their order."""
    tree = call_tree(call)
    tree.func = ast.Name(function.name)
    if not {each.arg for each in tree.keywords} <= {each.arg for each in function.args.args}:
        tree.args, tree.keywords = [*tree.args, *(each.value for each in tree.keywords)], []
    return ast.unparse(with_named_arguments(tree, function))


def call_tree(call: str) -> ast.Call:
    """The syntax tree of a call that `find_call` has read."""
    tree = ast.parse(call, mode="eval").body
    if not isinstance(tree, ast.Call):
        raise ValueError(f"{call} is no call.")
    return tree


def _read_values(printed: str, count: int) -> list[float | None]:
    """The values on the last line. The function may have printed anything, or ended the program."""
    try:
        values = json.loads(printed.strip().rpartition("\n")[2])
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, list) or len(values) != count:
        return [None] * count
    return [each if isinstance(each, float) and math.isfinite(each) else None for each in values]
