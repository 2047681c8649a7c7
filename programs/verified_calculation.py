"""One step of MDToC's monitoring phase (section 3.2 of the paper)."""

from collections.abc import Sequence
from typing import Literal, Unpack

import dspy

from metareason.metrics import Task
from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.checks.carrying import carry_corrections
from metareason.metrics.steps import StepCheck
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose
from metareason.programs.core.role import Role
from metareason.programs.core.steps import Rejection, note, record
from metareason.runtime.errors import BranchError, CutOffError
from metareason.signatures import Evaluate, Fix, Generate
from metareason.signatures.mdtoc import GenerateAhead


class VerifiedCalculation(Program):
    """Generate the next calculation, check it, regenerate it from the reason, and in the end have it fixed.

    Beyond the paper, code checks the arithmetic first. It corrects a wrong value in place and drops what followed,
    and the evaluator is not asked about a step whose claims all hold.

    Called with `ahead=True`, the generator may write a first calculation that runs all the way to the answer. That is
    checked like any other, and saves sending the problem again for each step.

    The result has `calculation`, `finished` (the generator says that it reaches the objective) and `steps`. Raises
    `BranchError` if no calculation can be had.

    Args:
        attempts: How many calculations are generated and checked before the fixer is asked.
        faithful: Leave all checking to the evaluator, as the paper does.
        strict: Ask the evaluator even when the arithmetic holds, since the step may still be the wrong one.

    Example:
        >>> VerifiedCalculation()(problem="What is 12 * 13 + 4?", previous=["12 * 13 = 156"]).calculation
    """

    @configured
    def __init__(
        self, attempts: Count = 2, faithful: bool = False, strict: bool = False, **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.attempts, self.faithful, self.strict = attempts, faithful, strict
        self.generator = Role("generator", Generate)
        self.evaluator = Role("evaluator", Evaluate, tries=2)
        self.fixer = Role("fixer", Fix)

    @metered
    def forward(
        self,
        problem: str,
        task: Task | None = None,
        plan: str = "",
        previous: Sequence[str] = (),
        ahead: bool = False,
    ) -> dspy.Prediction:
        problem, task = pose(problem, task)
        known = {"problem": problem, "calculations_so_far": "\n".join(previous)}
        rejected: list[Rejection] = []
        whole: dspy.Prediction | None = None
        remark = ""
        if ahead and not previous and not task.step_hint:  # Steps with a form of their own are checked one by one.
            try:
                whole = self._write_ahead(problem, plan)
            except CutOffError:
                remark = "One step at a time, since the whole working was cut off."

        def accept(text: str, verdict: str, finished: bool, *replies: dspy.Prediction) -> dspy.Prediction:
            step = record("calculation", text, *replies, verdict=verdict, rejected=rejected, reason=remark)
            return dspy.Prediction(calculation=text, finished=finished, steps=[step])

        def checked(reply: dspy.Prediction) -> tuple[str, StepCheck]:
            check = StepCheck(None) if self.faithful else task.check_step(reply.calculation, previous)
            if check.holds is False:
                reject(reply, check.reason, "code", repaired=check.repaired is not None)
            if check.repaired is None:
                return reply.calculation, check
            to_the_end = reply.get("finished") and reply is whole
            carried = carry_corrections(reply.calculation, problem) if to_the_end else None
            return carried or check.repaired, StepCheck(True, complete=check.complete)

        def reject(
            reply: dspy.Prediction, reason: str, by: Literal["code", "evaluator"], repaired: bool = False
        ) -> None:
            note(reply).faults.append(reason)
            rejected.append(Rejection(text=reply.calculation, reason=reason, by=by, repaired=repaired))

        for _ in range(self.attempts):
            retry = {"rejected": rejected[-1].text, "reason": rejected[-1].reason} if rejected else {}
            reply = whole if whole and not retry else self.generator(**known, rule=task.step_hint, plan=plan, **retry)
            text, check = checked(reply)
            # After a correction, the rest of a whole working is for the solver.
            finished = reply.finished and (reply is whole or not note(reply).faults)
            if check.holds is False:
                continue
            if check.holds and (check.complete or not self.strict):
                return accept(text, "code", finished, reply)
            try:
                opinion = self.evaluator(**known, plan=plan, new_calculation=text)
            except BranchError:
                return accept(text, "unchecked", finished, reply)
            if opinion.correct:
                return accept(text, "evaluator", finished, reply, opinion)
            note(opinion).answers = []  # Nothing shows that a rejection was right.
            reject(reply, opinion.reason or "The evaluator found it wrong.", "evaluator")

        reply = self.fixer(
            **known, rule=task.step_hint, faulty_calculation=rejected[-1].text, reason=rejected[-1].reason
        )
        text, check = checked(reply)
        if check.holds is False:
            raise RefutedError(f"even the fixer's calculation was refuted: {check.reason}", rejected)
        return accept(text, "fixer", False, reply)

    def _write_ahead(self, problem: str, plan: str) -> dspy.Prediction:
        """All the calculations in one reply. Whatever the generator has been taught still applies."""
        signature, tuned = GenerateAhead, self.generator.signature.instructions
        if tuned != Generate.instructions:
            signature = signature.with_instructions(f"{tuned}\n{signature.instructions}")
        reply = self.generator(signature=signature, retry_cut_off=False, problem=problem, plan=plan)
        reply.finished = reply.finished or bool(stated_answer(reply.calculation))
        return reply


class RefutedError(BranchError):
    """No try at a calculation stood."""

    def __init__(self, message: str, rejected: Sequence[Rejection] = ()) -> None:
        super().__init__(message)
        self.rejected = list(rejected)
