"""The checker of arithmetic."""

from collections.abc import Sequence

from metareason.metrics.checks.arithmetic import Claim, check_arithmetic
from metareason.metrics.checks.checker import StepCheck
from metareason.metrics.checks.values import spell


def check_equations(step: str, previous: Sequence[str] = ()) -> StepCheck:
    """Check the arithmetic of a step or of a whole reply, and repair its first wrong value."""
    claims = check_arithmetic(step)
    wrong = next((claim for claim in claims if not claim.holds), None)
    if wrong is None:
        return StepCheck(True if claims else None)
    reason = (
        f"{' '.join(wrong.text.split())} is wrong: the left side comes to {wrong.correction or spell(wrong.value)}."
    )
    return StepCheck(False, reason, _repair(step, wrong))


def _repair(step: str, wrong: Claim) -> str | None:
    if wrong.correction is None:
        return None
    kept = step[: wrong.result_start]
    if wrong.correction.startswith("-") and kept.endswith(("= $", "= \\$", "€", "£")):  # -$5, not $-5
        sign = 2 if kept.endswith("\\$") else 1
        return f"{kept[:-sign]}-{kept[-sign:]}{wrong.correction[1:]}"
    return kept + wrong.correction
