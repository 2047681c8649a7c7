"""The checkers, which give code's verdict on one step of working. `checks` reads the step's claims for them."""

from metareason.metrics.steps.algebra import check_algebra
from metareason.metrics.steps.checker import Checker, StepCheck, run_checkers
from metareason.metrics.steps.equations import check_equations

__all__ = ["Checker", "StepCheck", "check_algebra", "check_equations", "check_step"]

CHECKERS: tuple[Checker, ...] = (check_equations, check_algebra)


def check_step(step: str) -> StepCheck:
    """Check a step or a whole reply as a `MathTask` does, and repair its first wrong value."""
    return run_checkers(CHECKERS, step)
