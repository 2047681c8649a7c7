"""Compile a program with one of DSPy's optimizers, and keep the result only if it is better."""

from metareason.optimize.compiling import compile

__all__ = ["compile"]
