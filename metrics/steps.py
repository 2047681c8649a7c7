"""What code can say about one step of working."""

from dataclasses import dataclass

from metareason.metrics.arithmetic import check_arithmetic


@dataclass(frozen=True)
class StepCheck:
    """The verdict of code on a step. `holds` is None when there is nothing that code can check."""

    holds: bool | None
    reason: str = ""
    repaired: str | None = None
    complete: bool = False


def check_step(step: str) -> StepCheck:
    """Check the arithmetic of a step, and repair its first wrong value."""
    claims = check_arithmetic(step)
    for claim in claims:
        if not claim.holds:
            left, _, stated = claim.text.partition("=")
            value = str(claim.value) if claim.value.denominator == 1 else f"{float(claim.value):g}"
            repaired = step[: claim.end - len(stated.strip())] + value
            return StepCheck(False, f"{claim.text} is wrong: {left.strip()} is {value}.", repaired)
    return StepCheck(True if claims else None)
