"""Finding the first wrong step of a solution that someone else wrote, with a model beside the checks."""

from collections.abc import Sequence
from dataclasses import replace

import dspy

from metareason.metrics import check_solution
from metareason.programs.core.role import Role
from metareason.runtime.errors import BranchError, ModelError
from metareason.signatures import Evaluate


class SolutionReview(dspy.Module):
    """Code checks each step, and MDToC's evaluator judges those that code cannot, as far as the first wrong one.

    The result has `checked`, which is a `CheckedSolution`, and the `failures` of the model to give a verdict.

    Args:
        strict: Have the evaluator also judge the steps whose equations hold.
    """

    def __init__(self, strict: bool = False) -> None:
        super().__init__()
        self.strict = strict
        self.evaluator = Role("evaluator", Evaluate, tries=2)

    def forward(self, problem: str, working: Sequence[str]) -> dspy.Prediction:
        checked = check_solution(problem, list(working))
        steps, failures = list(checked.steps), []
        for place, step in enumerate(steps):
            if step.text.strip() and (step.verdict == "not checked" or (self.strict and step.verdict == "proved")):
                before = "\n".join(earlier.text for earlier in steps[:place])
                try:
                    opinion = self.evaluator(problem=problem, calculations_so_far=before, new_calculation=step.text)
                except (BranchError, ModelError) as error:
                    failures.append(str(error))
                    continue
                reason = "" if opinion.correct else opinion.reason or "The evaluator found it wrong."
                steps[place] = replace(step, verdict="accepted" if opinion.correct else "rejected", reason=reason)
            if steps[place].is_wrong:  # What follows rests on a fault.
                break
        return dspy.Prediction(checked=replace(checked, steps=tuple(steps)), failures=failures)
