"""Reading a call of an entry's function from a reply, and running it in the sandbox."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from metareason.metrics.answers.sections import FENCE
from metareason.programs.methodologies.entry import Methodology
from metareason.programs.methodologies.functions import names_in, parse
from metareason.runtime.sandbox import run_python

TIMEOUT = 10

Node = TypeVar("Node", bound=ast.expr)

_LONGEST_CALL, _LONGEST_VALUE = 4000, 1000
_LABEL = re.compile(r"\A\W*Call\W*?:\**")
_OPERATOR_BEFORE, _OPERATOR_AFTER = re.compile(r"[\d)] ?[-+*/×] ?\Z"), re.compile(r" ?[-+*/×] ?[\d(]")
# It runs in the sandbox. Each entry has constants and helpers of its own, and sees only the others' main functions.
_DEFINE = """
import math
_spaces, _offered = [], {}
def _define(name, source):
    space = dict(_offered)
    exec(source, space)
    _offered[name] = space[name]
    for other in _spaces:
        other.setdefault(name, space[name])
    _spaces.append(space)
    return space[name]
"""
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
    """An entry, and one line of Python that calls its function, such as `margin(income=3, revenue=12)`."""

    entry: Methodology
    code: str


class Calculated(NamedTuple):
    """What a call returned, as text, or else why it failed."""

    output: str
    error: str | None = None


def find_call(text: str, entries: Sequence[Methodology]) -> EntryCall | None:
    """What a reply calculates with these entries' functions, with the arguments named. None if it calls none.

    Code counts whole, so `2 * pay(40)` is not taken for `pay(40)`. Raises `SyntaxError` if a call cannot
    be read, or if prose does more with it than state it.
    """
    by_name = {entry.definition.name: entry for entry in entries if entry.function}
    if re.match(r"\W*(?:Call\W+)?None\b", text):
        return None
    expression = _value_of_code(text[:_LONGEST_CALL], by_name) or _call_in_prose(text, by_name)
    if expression is None:
        return None
    calls = _calls_in(expression, by_name)
    for call in calls:
        named = with_named_arguments(call, by_name[ast.unparse(call.func)].definition)
        call.args, call.keywords = named.args, named.keywords
    return EntryCall(by_name[ast.unparse(calls[0].func)], ast.unparse(expression))


def _calls_in(node: ast.AST, names: Collection[str]) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call) and ast.unparse(each.func) in names]


def _value_of_code(text: str, names: Collection[str]) -> ast.expr | None:
    """What the last statement of a reply's code prints, assigns or is, if that calls one of the functions."""
    blocks = [block["code"] for block in FENCE.finditer(text)]
    try:
        statements = parse(blocks[-1] if blocks else _LABEL.sub("", text).strip("`\n ")).body
    except SyntaxError:
        return None
    if not statements or not isinstance(last := statements[-1], ast.Expr | ast.Assign):
        return None
    value = last.value
    if isinstance(value, ast.Call) and ast.unparse(value.func) == "print" and value.args:
        value = value.args[-1]
    value = with_variables_filled_in(value, statements[:-1], before=last.lineno + 1)
    is_arithmetic = isinstance(value, ast.Call | ast.BinOp | ast.UnaryOp | ast.Subscript)
    return value if is_arithmetic and _calls_in(value, names) else None


def _call_in_prose(text: str, by_name: Mapping[str, Methodology]) -> ast.Call | None:
    calls: dict[str, ast.Call] = {}
    end = 0
    for start in re.finditer(r"(?<!def )\b(\w+)\(", text):
        entry = by_name.get(start[1])
        # A model may quote the function's header before it calls it.
        is_header = entry and text.startswith(entry.header, start.start()) and text.count(start[0]) > 1
        if entry is None or is_header or start.start() < end:
            continue
        call, length = _call_at_start(text[start.start() :][:_LONGEST_CALL])
        end = start.start() + length
        calls[ast.unparse(with_named_arguments(call, entry.definition))] = call
        is_operand = _OPERATOR_BEFORE.search(text[: start.start()][-20:]) or _OPERATOR_AFTER.match(text, end)
        if is_operand or len(calls) > 1:
            raise SyntaxError("write the whole calculation as one line of Python, and nothing else")
    return next(iter(calls.values()), None)


def with_variables_filled_in(expression: Node, statements: Sequence[ast.AST], before: int) -> Node:
    """The expression with the values that these statements assign before a line. Models often set variables first."""
    known: dict[str, ast.AST] = {}

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            return known.get(node.id, node)

    for node in statements:
        if isinstance(node, ast.Assign) and node.lineno < before and len(ast.unparse(node)) < _LONGEST_VALUE:
            value = Fill().visit(ast.parse(ast.unparse(node.value), mode="eval").body)
            if len(ast.unparse(value)) < _LONGEST_VALUE:
                known[ast.unparse(node.targets[0])] = value
    return Fill().visit(expression)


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
    """A program that defines the entries' functions that this code needs, directly or through one another."""
    sources = {entry.definition.name: entry.function for entry in entries if entry.function}
    needed = sorted(names_in(parse(code)) & sources.keys())
    for name in needed:
        needed += sorted(names_in(parse(sources[name])) & sources.keys() - set(needed))
    return "\n".join([_DEFINE, *(f"{name} = _define({name!r}, {sources[name]!r})" for name in reversed(needed))])


def _call_at_start(text: str) -> tuple[ast.Call, int]:
    """The call that opens a text, and its length."""
    reason = "a bracket is never closed"
    for end in re.finditer(r"\)", text):
        try:
            match parse(text[: end.end()]).body:
                case [ast.Expr(ast.Call() as call)]:
                    return call, end.end()
        except SyntaxError as error:
            reason = error.msg
    raise SyntaxError(reason)
