"""Reading the function that a model wrote for a problem, and refusing it unless it earns the answer."""

import ast
import builtins
import keyword
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from metareason.optimize.methodologies.calculating import call_tree, is_beyond_chance, recopied_calls, values_of
from metareason.optimize.methodologies.cases import Case, spelled
from metareason.optimize.methodologies.conventions import Convention, best_convention, without_rounding
from metareason.programs.methodologies import EntryCall, Methodology, run_call
from metareason.programs.methodologies.calling import with_named_arguments, with_variables_filled_in
from metareason.programs.methodologies.functions import definitions_in, main_function, names_in, parse
from metareason.programs.methodologies.quantities import (
    USUAL_CONSTANTS,
    numbers_in,
    quantities_in,
    stated_numbers,
    unstated_numbers,
)

_CODE_BLOCK = re.compile(r"(?s)```[^\n]*\n(.*?)(?:```|\Z)")
_EMPTY_VERB = re.compile(r"^(?:calculate|compute|calc|get|find)_(?=[a-zA-Z])")
_TELLING_DIGITS = 3  # A rule may well have a constant that equals a shorter answer.


class Proposal(NamedTuple):
    """A function and its call for one case. `fault` says why it is refused, in words for the model, if it is."""

    name: str = ""
    source: str = ""
    call: str = ""
    value: float | None = None
    fault: str = ""

    @property
    def is_wrong(self) -> bool:
        """Whether it did not give the answer, however it is written."""
        return self.value is None

    def convention(self, case: Case, usual_places: int) -> Convention:
        """The scale and the rounding that make its value the case's answer, if any do."""
        return best_convention({case: self.value}, usual_places, self.source)


class _Unusable(Exception):
    """A reply holds no function with a call."""


def read_proposal(reply: str, case: Case, usual_places: int) -> Proposal:
    """What a reply proposes. It has no fault if some scale and rounding make its value the case's answer."""
    try:
        written = _read(reply)
    except SyntaxError as error:
        return Proposal(fault=f"The code did not parse: {error.msg}.")
    except (_Unusable, RecursionError) as error:
        return Proposal(fault=str(error))
    if _holds_the_answer(written, case):
        return written._replace(fault="It holds the answer. It must calculate that from the facts.")
    for source in dict.fromkeys([without_rounding(written.source), written.source]):
        if found := _giving_the_answer(written._replace(source=source), case, usual_places):
            if _ignores_its_arguments(found):
                return written._replace(fault="Its result does not depend on its arguments.")
            return found
    [value] = values_of(written.source, [written.call])
    if value is not None:
        return written._replace(fault=miss(value, case))
    entry = Methodology(name=written.name, when="", what="", function=written.source)
    return written._replace(fault=run_call(EntryCall(entry, written.call)).error or "It does not return a number.")


def miss(value: float, case: Case) -> str:
    """The fault of a function that gives another value than the case's answer."""
    return f"It gives {value:.10g}, but the right answer is {spelled(case.gold)}."


def _giving_the_answer(proposal: Proposal, case: Case, usual_places: int) -> Proposal | None:
    """The proposal with a call that gives the answer: its own, or one with the numbers copied afresh."""
    calls = list(dict.fromkeys([proposal.call, *recopied_calls(proposal.call, case)]))
    values = values_of(proposal.source, calls)
    if not is_beyond_chance(case, len(set(values))):
        calls = calls[:1]
    right, unscaled = [], []
    for call, value in zip(calls, values, strict=False):
        called = proposal._replace(call=call, value=value)
        convention = called.convention(case, usual_places)
        if case.accepts(convention.apply(value)):
            right.append(called)
            unscaled += [] if convention.power else right[-1:]
    # A scale that only undoes a slip in the zeros would spoil every later answer.
    may_have_slipped = bool(unstated_numbers(proposal.call, case.text))
    return next(iter(unscaled + right if may_have_slipped else right), None)


def _read(reply: str) -> Proposal:
    tree = parse("\n".join(_CODE_BLOCK.findall(reply)) or reply)
    functions = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
    uses = [node for each in tree.body if not isinstance(each, ast.FunctionDef) for node in ast.walk(each)]
    calls = [node for node in uses if isinstance(node, ast.Call) and ast.unparse(node.func) in functions]
    if not calls:
        raise _Unusable("There must be a function, and then a call of it with the facts of the problem.")
    function = functions[ast.unparse(calls[0].func)]
    call = with_variables_filled_in(with_named_arguments(calls[0], function), uses, before=calls[0].lineno)
    _drop_unread_parameters(function, call)
    kept = _needed_by(function, tree)
    if ast.get_docstring(function) and len(function.body) > 1:  # The entry's own words say the same.
        del function.body[0]
    short = _EMPTY_VERB.sub("", function.name)
    taken = {*keyword.kwlist, *dir(builtins), *(name for each in kept for name in _defined_by(each))}
    if short not in taken and function.name not in names_in(function):
        function.name = short
    call.func = ast.Name(function.name)
    source = ast.unparse(ast.Module(kept, []))
    main = main_function(source)
    if main is None or main.name != function.name:
        raise _Unusable("The function must return its result.")
    return Proposal(function.name, source, ast.unparse(call))


def _drop_unread_parameters(function: ast.FunctionDef, call: ast.Call) -> None:
    """A parameter that is never read would have every caller look for a fact that does not matter."""
    read, parameters = names_in(function), function.args
    required = parameters.args[: len(parameters.args) - len(parameters.defaults)]
    unread = set() if call.args or function.name in read else {each.arg for each in required} - read
    parameters.args = [each for each in parameters.args if each.arg not in unread]
    call.keywords = [each for each in call.keywords if each.arg not in unread]


def _needed_by(function: ast.FunctionDef, tree: ast.Module) -> list[ast.stmt]:
    """The function, with the imports, constants and helpers that it uses, in their order."""
    definitions = list(definitions_in(tree))
    needed: list[ast.stmt] = [function]
    for statement in needed:
        own = {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
        if isinstance(statement, ast.FunctionDef):
            own |= _assigned_in(statement)
        wanted = (names_in(statement) - own) | {"*"}
        needed += [each for each in definitions if each not in needed and _defined_by(each) & wanted]
    return [each for each in definitions if each in needed]


def _assigned_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(each.asname or each.name).partition(".")[0] for each in statement.names}
    return {statement.name} if isinstance(statement, ast.FunctionDef | ast.ClassDef) else _assigned_in(statement)


def _holds_the_answer(proposal: Proposal, case: Case) -> bool:
    """Whether the answer is written in the function, or is passed to it though the problem does not state it."""
    answers = {float(f"{abs(case.gold) * scale:.15g}") for scale in (1, 100, 0.01)}
    numbers = {
        *numbers_in(parse(proposal.source)),
        *(set(numbers_in(parse(proposal.call))) - stated_numbers(case.text)),
    }
    return case.digits >= _TELLING_DIGITS and bool(answers & numbers)


def facts_written_in(proposal: Proposal, case: Case, neighbours: Sequence[Case]) -> list[float]:
    """The problem's own numbers that are in the function's body, and are not passed to it.

    A number that its nearest neighbour states too is a constant of the rule.
    """
    shared = stated_numbers(neighbours[0].text) if neighbours else set()
    passed = set(numbers_in(parse(proposal.call)))
    inside = set(numbers_in(parse(proposal.source))) - USUAL_CONSTANTS - shared
    forms = [{abs(each.written), abs(each.value)} for each in quantities_in(case.text)]
    return sorted({number for each in forms if not each & passed for number in each & inside})


def _varied_calls(call: str) -> list[str]:
    """The call with other arguments: each number larger or smaller, and each truth value turned over."""
    varied = []
    for place, node in enumerate(ast.walk(call_tree(call))):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            others = [not node.value] if isinstance(node.value, bool) else [node.value * 3 + 1, node.value // 3]
            for other in others:
                tree = call_tree(call)
                vars(list(ast.walk(tree))[place])["value"] = other
                varied.append(ast.unparse(tree))
    return varied


def _ignores_its_arguments(proposal: Proposal) -> bool:
    """Whether the function reads no parameter, only hands one back, or gives the same whatever they are."""
    function = main_function(proposal.source)
    parameters = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)} if function else set()
    if function is None or not parameters & names_in(function):
        return True
    first = function.body[0]
    if isinstance(first, ast.Return) and isinstance(first.value, ast.Name):
        return True
    has_words = bool(re.search("['\"]", proposal.call))  # Code cannot tell which other words it knows.
    varied = values_of(proposal.source, _varied_calls(proposal.call))
    return not has_words and all(each is not None and math.isclose(each, proposal.value or 0) for each in varied)
