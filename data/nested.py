"""Lists and objects inside a cell, which a CSV file or a workbook can hold only as text."""

import ast
import json
import re
import warnings
from contextlib import suppress
from decimal import Decimal
from typing import Any

_LONGEST_LITERAL = 200_000  # Python's parser takes hundreds of bytes for each character.
# NumPy prints an array with no commas between its items, and as array([...], dtype=object) inside an object.
_NUMPY = re.compile(
    r"""(?P<item>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[\d.}\]])(?P<gap>\s++(?=[-\d'"{\[]))?"""
    r"|array\(|,\s++dtype=[^()]*+\)|\)"
)


def structured(value: Any) -> Any:
    """The list or object that a text spells, as JSON or as pandas writes it. Any other value comes back as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value, parse_float=Decimal)
    if len(value) > _LONGEST_LITERAL:
        return value
    literal = _NUMPY.sub(lambda found: (found["item"] or "") + ("," if found["gap"] else ""), value.strip())
    errors = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)
    with suppress(*errors), warnings.catch_warnings(action="ignore"):  # Python warns of LaTeX's backslashes.
        return ast.literal_eval(literal)
    return value
