"""Every use of a private name of math-verify's LaTeX reader, `latex2sympy2-extended`."""

from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy

_CONFIG = ConversionConfig(lowercase_symbols=False)  # Else R - r is 0.


class _Reader(_Latex2Sympy):
    """The library's reader takes (2)(3) for a mixed number, and so for 5. Its setting for that has no effect."""

    def convert_postfix_list(self, arr: list[Any], i: int = 0) -> Any:
        if i + 1 < len(arr) and isinstance(first := self.convert_postfix(arr[i]), sympy.Expr):
            return self.mul_flat(first, self.convert_postfix_list(arr, i + 1))
        return super().convert_postfix_list(arr, i)


def parse_latex(text: str) -> Any:
    """The text as an unevaluated SymPy object. The library raises a bare `Exception` for what it cannot read."""
    return _Reader(None, None, False, config=_CONFIG).parse(text)
