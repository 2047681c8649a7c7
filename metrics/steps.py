"""What code can say about one step of working."""

from metareason.metrics.checks.algebra import check_algebra
from metareason.metrics.checks.checker import Checker, StepCheck, run_checkers
from metareason.metrics.checks.equations import check_equations

__all__ = ["Checker", "StepCheck", "check_algebra", "check_equations", "check_step"]

CHECKERS: tuple[Checker, ...] = (check_equations, check_algebra)


def check_step(step: str) -> StepCheck:
    """Check a step or a whole reply as a `MathTask` does, and repair its first wrong value."""
    return run_checkers(CHECKERS, step)
