"""The source of a user's own code, so that a run notices when it is edited."""

import ast
import functools
import inspect
import linecache
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import dspy

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def sources_of(*values: Any) -> list[str]:
    """The source of these classes and functions, and of the user's helpers and constants that they use, in turn.

    Installed libraries are left out. So is the rest of a file, which may hold a metric or the call of `run` itself.
    """
    sources: dict[str, None] = {}
    waiting = [function for value in values for function in _functions_in(value)]
    seen = set(waiting)
    while waiting:
        function = waiting.pop(0)
        names = list(_names_in(function.__code__))
        sources[_source(function)] = None
        sources |= dict.fromkeys(_assignments(function.__code__.co_filename, names))
        used = [function.__globals__.get(name) for name in names]
        for module in [each for each in used if isinstance(each, ModuleType) and _is_users(vars(each))]:
            sources |= dict.fromkeys(_assignments(str(module.__file__), names))
            used += [vars(module).get(name) for name in names]
        for helper in (function for value in used for function in _functions_in(value)):
            if helper not in seen:
                seen.add(helper)
                waiting.append(helper)
    return list(sources)


def _source(function: FunctionType) -> str:
    """Empty if it was typed at a prompt. A lambda's is without the rest of its line."""
    code = function.__code__
    if function.__name__ == "<lambda>":
        text, tree = _parsed(code.co_filename)
        lambdas = [each for each in ast.walk(tree) if isinstance(each, ast.Lambda)]
        return "".join(
            ast.get_source_segment(text, each) or "" for each in lambdas if each.lineno == code.co_firstlineno
        )
    try:
        return inspect.getsource(function)
    except OSError:
        return ""


def _parsed(file: str) -> tuple[str, ast.Module]:
    linecache.checkcache(file)
    text = "".join(linecache.getlines(file))
    return text, _syntax_tree(text)


@functools.lru_cache(maxsize=16)
def _syntax_tree(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:  # A notebook's cell may hold commands that are not Python.
        return ast.parse("")


def _functions_in(value: Any) -> list[FunctionType]:
    """The user's own functions that a function, tool, class or object consists of."""
    while isinstance(value, functools.partial | dspy.Tool):
        value = value.func
    if inspect.isroutine(value):
        members = [value]
    else:
        kind = value if isinstance(value, type) else type(value)
        members = [member for base in kind.__mro__ for member in vars(base).values()]
    unwrapped = [inspect.unwrap(getattr(each, "__func__", each)) for each in members if inspect.isroutine(each)]
    return [each for each in unwrapped if isinstance(each, FunctionType) and _is_users(each.__globals__)]


def _is_users(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module that is neither installed nor ours."""
    name, file = namespace.get("__name__", ""), namespace.get("__file__")
    if file is None:
        return name == "__main__"  # A notebook.
    return not file.startswith(_INSTALLED) and name.partition(".")[0] != "metareason"


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _assignments(file: str, names: list[str]) -> Iterator[str]:
    """The file's statements that give these names a value, at its top or in a class."""
    top = _parsed(file)[1].body
    in_classes = [each for statement in top if isinstance(statement, ast.ClassDef) for each in statement.body]
    for statement in (*top, *in_classes):
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            bound = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            if any(isinstance(node.ctx, ast.Store) and node.id in names for node in bound):
                yield ast.unparse(statement)
