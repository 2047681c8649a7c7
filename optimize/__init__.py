"""Fit a program's prompts or its spending to data, and keep the result only if it is better."""

from metareason.optimize.compiling import compile
from metareason.optimize.selector import CalledRoles

__all__ = ["CalledRoles", "compile"]
