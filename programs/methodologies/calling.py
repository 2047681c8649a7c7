"""Reading a call of an entry's function from a reply, and running it in the sandbox."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from metareason.programs.methodologies.entry import Methodology
from metareason.programs.methodologies.functions import names_in, parse
from metareason.runtime.sandbox import run_python

TIMEOUT = 10

_LONGEST_CALL = 4000
# It runs in the sandbox. Fifteen digits are all that a float holds, so 0.1 + 0.2 is shown as 0.3.
SHOW = """
def _show(value):
    import decimal, json, math, numbers
    if value is None:
        raise ValueError("the function returned nothing")
    if isinstance(value, (bool, dict, list, tuple)):
        return json.dumps(value, default=float)
    if isinstance(value, numbers.Integral) or not isinstance(value, numbers.Number):
        return str(value)
    if not math.isfinite(value):
        raise ValueError(f"the result is {value}")
    return format(decimal.Decimal(f"{float(value) + 0.0:.15g}"), "f")
"""


class EntryCall(NamedTuple):
    """An entry, and a call of its function as one line of Python, such as `margin(income=3, revenue=12)`."""

    entry: Methodology
    code: str


class Calculated(NamedTuple):
    """What a call returned, as text, or else why it failed."""

    output: str
    error: str | None = None


def find_call(text: str, entries: Sequence[Methodology]) -> EntryCall | None:
    """The first call of one of these entries' functions in a reply, with its arguments named. None if there is none.

    Raises `SyntaxError` if the reply starts such a call and it cannot be read.
    """
    by_name = {entry.definition.name: entry for entry in entries if entry.function}
    for start in re.finditer(r"(?<!def )\b(\w+)\(", text):
        entry = by_name.get(start[1])
        # A model may quote the function's header before it calls it.
        if entry and not (text.startswith(entry.header, start.start()) and text.count(start[0]) > 1):
            call = _call_at_start(text[start.start() :][:_LONGEST_CALL])
            return EntryCall(entry, ast.unparse(with_named_arguments(call, entry.definition)))
    return None


def with_named_arguments(call: ast.Call, function: ast.FunctionDef) -> ast.Call:
    """The call with every argument under its parameter's name, if the function allows that."""
    parameters = [each.arg for each in function.args.args]
    is_unpacked = any(isinstance(each, ast.Starred) for each in call.args)
    if function.args.posonlyargs or len(call.args) > len(parameters) or is_unpacked:
        return call
    named = [ast.keyword(name, value) for name, value in zip(parameters, call.args, strict=False)]
    return ast.Call(call.func, [], [*named, *call.keywords])


def run_call(call: EntryCall, others: Sequence[Methodology] = (), timeout: float = TIMEOUT) -> Calculated:
    """Run a call in the sandbox. The function and the arguments may use the functions of the `others`."""
    source = definitions_for(call.code, [*others, call.entry])
    run = run_python(f"{source}\n{SHOW}\nprint('\\n' + _show({call.code}).replace('\\n', ' '))", timeout)
    if run.error:
        return Calculated("", re.sub(r" \(line \d+\)$", "", run.error))  # The model has not seen those lines.
    return Calculated(run.stdout.removesuffix("\n").rpartition("\n")[2])  # The function may have printed too.


def definitions_for(code: str, entries: Sequence[Methodology]) -> str:
    """The source of the entries' functions that this code needs, directly or through one another."""
    unused = {entry.definition.name: entry.function for entry in entries if entry.function}
    needed = [code]
    for source in needed:
        needed += [unused.pop(name) for name in sorted(names_in(parse(source))) if name in unused]
    return "\n".join(reversed(needed[1:]))


def _call_at_start(text: str) -> ast.Call:
    reason = "a bracket is never closed"
    for end in re.finditer(r"\)", text):
        try:
            match parse(text[: end.end()]).body:
                case [ast.Expr(ast.Call() as call)]:
                    return call
        except SyntaxError as error:
            reason = error.msg
    raise SyntaxError(reason)
