"""Reading the source of an entry's function. It is parsed here, and never run."""

import ast
from collections.abc import Iterator

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)


def parse(source: str) -> ast.Module:
    """The syntax tree of untrusted source. Whatever keeps it from being parsed is raised as `SyntaxError`."""
    try:
        tree = ast.parse(source)
        compile(tree, "<function>", "exec", dont_inherit=True)  # It finds a repeated parameter, and runs nothing.
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None
    return tree


def names_in(node: ast.AST) -> set[str]:
    """The names whose values this code reads."""
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}


def definitions_in(tree: ast.Module) -> Iterator[ast.stmt]:
    """The imports, constants and functions of a program, without the statements that use its functions."""
    own = {each.name for each in tree.body if isinstance(each, ast.FunctionDef)}
    for statement in tree.body:
        is_use = isinstance(statement, ast.Assign | ast.AnnAssign) and names_in(statement) & own
        if isinstance(statement, _DEFINITIONS) and not is_use:
            yield statement


def main_function(source: str, name: str = "") -> ast.FunctionDef | None:
    """The function that some source offers: the one with this `name`, or else the last that no other one uses.

    It is None if the source does more than define things, or if that function returns no value. Raises `SyntaxError`.
    """
    tree = parse(source)
    statements = tree.body[1:] if ast.get_docstring(tree) else tree.body
    if statements != list(definitions_in(tree)):
        return None
    functions = [each for each in statements if isinstance(each, ast.FunctionDef)]
    helpers = {used for each in functions for used in names_in(each) - {each.name, *_parameters_of(each)}}
    offered = [each for each in functions if each.name == name] or [
        each for each in functions if each.name not in helpers
    ]
    if offered and any(isinstance(node, ast.Return) and node.value for node in ast.walk(offered[-1])):
        return offered[-1]
    return None


def _parameters_of(function: ast.FunctionDef) -> set[str]:
    return {each.arg for each in ast.walk(function) if isinstance(each, ast.arg)}
