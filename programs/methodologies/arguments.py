"""Slips in a call's arguments that an entry's examples reveal: 3% as 3 or as 0.03, and money with the wrong zeros."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from metareason.programs.methodologies.calling import EntryCall, with_named_arguments
from metareason.programs.methodologies.entry import Methodology
from metareason.programs.methodologies.functions import parse
from metareason.programs.methodologies.quantities import (
    Form,
    Quantity,
    form_of,
    plain_number,
    quantities_in,
    with_digits_of,
)


def percentage_forms(entry: Methodology) -> dict[str, Form]:
    """The parameters that are given a percentage in the entry's examples, and always in one form."""
    forms: dict[str, set[Form | None]] = {}
    for name, argument, quantities in _example_arguments(entry):
        forms.setdefault(name, set()).add(form_of(argument, quantities))
    return {name: form for name, (form, *others) in forms.items() if form and form.is_percentage and not others}


def copied_units(entry: Methodology) -> dict[str, str]:
    """The unit of each parameter that the entry's examples give a measure as it stands, such as 180 for "180 cm"."""
    units: dict[str, set[str]] = {}
    for name, argument, quantities in _example_arguments(entry):
        number = plain_number(argument)
        units.setdefault(name, set()).update(each.unit for each in quantities if each.written == number)
    return {name: found.pop() for name, found in units.items() if len(found) == 1 and "" not in found}


def in_forms_of_examples(call: EntryCall, problem: str) -> EntryCall:
    """The call, with each of the problem's percentages that it passes in the other form put right."""
    quantities, arguments = quantities_in(problem), _arguments(call.code, call.entry)
    percentages = [each for each in quantities if each.is_percentage]
    mended = dict(arguments)
    for name, wanted in percentage_forms(call.entry).items():
        given = form_of(arguments[name], quantities) if name in arguments else None
        if given and given.is_percentage:
            number = float(ast.unparse(arguments[name]))
            if all(wanted.of(each) != number for each in percentages):
                meant = next(each for each in percentages if given.of(each) == number)
                mended[name] = ast.parse(f"{wanted.of(meant):.15g}", mode="eval").body
    if mended == arguments:
        return call
    keywords = [ast.keyword(name, argument) for name, argument in mended.items()]
    return call._replace(code=ast.unparse(ast.Call(ast.Name(call.entry.definition.name), [], keywords)))


def miscopied_amount(call: EntryCall, problem: str) -> str | None:
    """Why an argument looks like one of the problem's amounts of money with the wrong zeros, if one does.

    Only money is checked, since any other quantity may have been converted to the function's unit. It is not put right,
    since it may also be a product that the model has worked out.
    """
    amounts = _amounts_among(quantities_in(problem))
    for name, argument in _arguments(call.code, call.entry).items():
        alike = with_digits_of(argument, amounts)
        if alike and not _is_one_of(argument, alike) and _takes_money(call.entry, name):
            stated = " and ".join(f"{each.value:.15g}" for each in alike)
            return f"The problem has {stated}, not {ast.unparse(argument)}. Copy it, or write how {name} is found."
    return None


def _takes_money(entry: Methodology, name: str) -> bool:
    """Whether the examples give this parameter an amount of money as their problems state it."""
    copied = [
        _is_one_of(argument, _amounts_among(quantities))
        for parameter, argument, quantities in _example_arguments(entry)
        if parameter == name
    ]
    return bool(copied) and all(copied)


def _amounts_among(quantities: list[Quantity]) -> list[Quantity]:
    return [each for each in quantities if each.is_money]


def _is_one_of(argument: ast.expr, amounts: list[Quantity]) -> bool:
    """A loss may be stated as a positive amount."""
    size = abs(plain_number(argument) or 0)
    return any(size in (abs(each.written), abs(each.value)) for each in amounts)


def _example_arguments(entry: Methodology) -> Iterator[tuple[str, ast.expr, list[Quantity]]]:
    """Each argument in the entry's examples, with its name and the quantities of its problem."""
    for example in entry.examples:
        quantities = quantities_in(example.problem)
        for name, argument in _arguments(example.call, entry).items():
            yield name, argument, quantities


def _arguments(code: str, entry: Methodology) -> dict[str, ast.expr]:
    """The arguments by name, if the code is one plain call of the entry's function. An example may be any text."""
    with suppress(SyntaxError):
        match parse(code).body:
            case [ast.Expr(ast.Call(func=ast.Name(name)) as call)] if name == entry.definition.name:
                named = with_named_arguments(call, entry.definition)
                if not named.args and all(each.arg for each in named.keywords):
                    return {str(each.arg): each.value for each in named.keywords}
    return {}
