import inspect
import re
from pathlib import Path

import pytest
from latex2sympy2_extended.latex2sympy2 import _Latex2Sympy

from metareason.metrics.symbolic.math_verify_compat import parse_latex


@pytest.mark.parametrize(
    ("method", "first_parameters"),
    [
        ("__init__", ["variable_values", "is_real", "convert_degrees", "config"]),
        ("convert_postfix_list", ["arr", "i"]),
        ("convert_postfix", ["postfix"]),
        ("mul_flat", ["lh", "rh"]),
        ("parse", ["latex_str"]),
    ],
)
def test_the_private_names_are_where_we_expect(method, first_parameters):
    parameters = list(inspect.signature(getattr(_Latex2Sympy, method)).parameters)
    assert parameters[1 : 1 + len(first_parameters)] == first_parameters


def test_our_changes_to_the_reader_take_effect():
    assert parse_latex("(2)(3)").doit() == 6
    assert len(parse_latex("R-r").free_symbols) == 2


def test_no_other_source_file_imports_the_library():
    root = Path(__file__).parents[2]
    folders = ("api", "data", "evaluate", "metrics", "optimize", "programs", "runtime", "signatures")
    importing = [
        path.name
        for folder in folders
        for path in (root / folder).rglob("*.py")
        if re.search(r"(?m)^\s*(?:from|import) (?:latex2sympy2|math_verify)", path.read_text(encoding="utf-8"))
    ]
    assert importing == ["math_verify_compat.py"]
