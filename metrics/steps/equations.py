"""The checker of arithmetic."""

from collections.abc import Sequence

from metareason.metrics.checks.arithmetic import Claim, claims
from metareason.metrics.checks.delimiters import as_formula, closing_delimiters
from metareason.metrics.checks.quotations import is_quoted
from metareason.metrics.checks.values import spell
from metareason.metrics.steps.checker import StepCheck


def check_equations(step: str, previous: Sequence[str] = ()) -> StepCheck:
    """Check the arithmetic of a step or of a whole reply, and repair its first wrong value."""
    holds = None
    for claim in claims(step):
        if claim.holds:
            holds = True
        elif not is_quoted(claim):
            value = claim.correction or spell(claim.value)
            reason = f"{as_formula(' '.join(claim.text.split()))} is wrong: the left side comes to {value}."
            return StepCheck(False, reason, _repair(step, claim))
    return StepCheck(holds)


def _repair(step: str, wrong: Claim) -> str | None:
    if wrong.correction is None:
        return None
    kept, closing = step[: wrong.result_start], closing_delimiters(step, wrong.end)
    if wrong.correction.startswith("-") and kept.endswith(("= $", "= \\$", "€", "£")):  # -$5, not $-5
        sign = 2 if kept.endswith("\\$") else 1
        return f"{kept[:-sign]}-{kept[-sign:]}{wrong.correction[1:]}{closing}"
    return kept + wrong.correction + closing
