"""Whether a function takes 3% as 3 or as 0.03. Models mix the two up, and an entry's examples show which it is."""

import ast
from contextlib import suppress

from metareason.programs.methodologies.calling import EntryCall, with_named_arguments
from metareason.programs.methodologies.entry import Methodology
from metareason.programs.methodologies.functions import parse
from metareason.programs.methodologies.quantities import Form, form_of, quantities_in


def percentage_forms(entry: Methodology) -> dict[str, Form]:
    """The parameters that are given a percentage in the entry's examples, and always in one form."""
    forms: dict[str, set[Form | None]] = {}
    for example in entry.examples:
        quantities = quantities_in(example.problem)
        for name, argument in _arguments(example.call, entry).items():
            forms.setdefault(name, set()).add(form_of(argument, quantities))
    return {name: form for name, (form, *others) in forms.items() if form and form.is_percentage and not others}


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


def _arguments(code: str, entry: Methodology) -> dict[str, ast.expr]:
    """The arguments by name, if the code is one plain call of the entry's function. An example may be any text."""
    with suppress(SyntaxError):
        match parse(code).body:
            case [ast.Expr(ast.Call(func=ast.Name(name)) as call)] if name == entry.definition.name:
                named = with_named_arguments(call, entry.definition)
                if not named.args and all(each.arg for each in named.keywords):
                    return {str(each.arg): each.value for each in named.keywords}
    return {}
