"""What code can say about one step of working."""

from dataclasses import dataclass

from metareason.metrics.arithmetic import Claim, check_arithmetic
from metareason.metrics.arithmetic_values import spell


@dataclass(frozen=True)
class StepCheck:
    """The verdict of code on a step.

    Attributes:
        holds: None when there is nothing that code can check.
        reason: Why the step is refuted, in words for the model that wrote it.
        repaired: The step up to and including its first corrected value, if the fault is a wrong value.
        complete: Whether the check covers the whole step, so that no model need judge it.
    """

    holds: bool | None
    reason: str = ""
    repaired: str | None = None
    complete: bool = False


def check_step(step: str) -> StepCheck:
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
