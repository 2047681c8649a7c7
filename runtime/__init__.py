"""Models, budgets, fan-out, the sandbox and errors."""

from .sandbox import run_python

__all__ = ["run_python"]
