"""One step of MDToC's monitoring phase (section 3.2 of the paper)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, Unpack

import dspy

from metareason.metrics import Task
from metareason.metrics.steps import StepCheck
from metareason.programs.adapter.values import items_in
from metareason.programs.core.chains import Chain
from metareason.programs.core.interpreter import GivenTools, Toolbox, Tools, describe_tools, run_programs
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose
from metareason.programs.core.role import Role
from metareason.programs.core.steps import Rejection, Step, note, record
from metareason.runtime.errors import BranchError
from metareason.signatures import Evaluate, Fix, Generate

_STEP_TOKENS, _PROGRAM_SECONDS = 400, 60


@dataclass
class _Trial:
    """The tries at the calculation that follows a chain."""

    problem: str
    task: Task
    plan: str
    chain: Chain
    rejected: list[Rejection] = field(default_factory=list)

    @property
    def known(self) -> dict[str, str]:
        return {"problem": self.problem, "calculations_so_far": "\n".join(self.chain.calculations)}

    def reject(self, text: str, reply: dspy.Prediction, reason: str, by: Literal["code", "evaluator"]) -> None:
        note(reply).faults.append(reason)
        self.rejected.append(Rejection(text=text, reason=reason, by=by))

    def accept(self, text: str, check: StepCheck, verdict: str, *replies: dspy.Prediction) -> Chain:
        step = record("calculation", text, *replies, verdict=verdict, rejected=self.rejected)
        self.rejected = []
        # Where code follows the whole state, it knows better than the generator whether the end is reached.
        finished = bool(check.answer) if check.state else replies[0].get("finished", False)
        return Chain(step, (*self.chain.calculations, text), finished, check)


class VerifiedCalculation(Program):
    """Generate the next calculation, evaluate it, regenerate it from the reason, and in the end have it fixed.

    Beyond the paper, the task's checks come first: they correct a wrong value in place, and a step that they settle in
    full needs no evaluator. Where there are tools, a calculation may be a program that calls them.

    The result has `calculation`, `finished` (it reaches the objective) and `steps`. Raises `BranchError` if no
    calculation can be had.

    Args:
        attempts: How many calculations are generated and evaluated before the fixer is asked.
        faithful: Use no check and no tool of ours.
        strict: Ask the evaluator even about a step that code has settled.
        tools: Functions that a calculation may call, beside the task's own.

    Example:
        >>> VerifiedCalculation()(problem="What is 12 * 13 + 4?", previous=["12 * 13 = 156"]).calculation
    """

    is_whole = False

    @configured
    def __init__(
        self,
        attempts: Count = 2,
        faithful: bool = False,
        strict: bool = False,
        *,
        tools: GivenTools = None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        self.attempts, self.faithful, self.strict, self.tools = attempts, faithful, strict, Toolbox(tools)
        self.generator = Role("generator", Generate, reply_tokens=_STEP_TOKENS)
        self.evaluator = Role("evaluator", Evaluate, tries=2)
        self.fixer = Role("fixer", Fix, reply_tokens=_STEP_TOKENS)

    @metered
    def forward(
        self, problem: str, task: Task | None = None, plan: str = "", previous: Sequence[str] = (), ahead: bool = False
    ) -> dspy.Prediction:
        """`ahead` has no effect."""
        grown = self.extend(*pose(problem, task), plan, Chain(Step(kind="sub_concept", text=plan), tuple(previous)))
        return dspy.Prediction(calculation=grown.calculations[-1], finished=grown.finished, steps=[grown.tip])

    def extend(self, problem: str, task: Task, plan: str, chain: Chain) -> Chain:
        """The chain with one more calculation."""
        trial = _Trial(problem, task, plan, chain)
        for _ in range(self.attempts):
            reply = self._generate(trial)  # P2, and after a rejection P4
            if grown := self._evaluate(trial, reply.calculation, reply):  # P3
                return grown
        last = trial.rejected[-1]
        reply = self.fixer(**trial.known, rule=task.step_hint, faulty_calculation=last.text, reason=last.reason)  # P5
        text, check = self._check(trial, reply.calculation, reply)
        if check.holds is False:
            raise RefutedError(f"even the fixer's calculation was refuted: {check.reason}", trial.rejected)
        return trial.accept(text, check, "fixer", reply)

    def branch_out(self, problem: str, task: Task, plan: str, chain: Chain, most: int) -> list[Chain]:
        """Ours: several alternatives from one call, a line each. One that is rejected is dropped."""
        trial = _Trial(problem, task, plan, chain)
        rule, signature = task.listing_hint(chain.check.state), _listing(self.generator.signature, most)
        reply = self._generate(trial, rule=rule, signature=signature)
        lines = list(dict.fromkeys(items_in(reply.calculation)))[:most]
        grown = [longer for line in lines if (longer := self._evaluate(trial, line, reply))]
        if not grown:
            raise RefutedError("no proposed calculation stood", trial.rejected)
        grown[-1].tip.rejected += trial.rejected
        return grown

    def _generate(self, trial: _Trial, **call: Any) -> dspy.Prediction:
        retry = {"rejected": trial.rejected[-1].text, "reason": trial.rejected[-1].reason} if trial.rejected else {}
        ours = {"tools": describe_tools(self._tools(trial)), "state": trial.chain.check.state}
        return self.generator(
            **{**trial.known, "plan": trial.plan, "rule": trial.task.step_hint, **retry, **ours, **call}
        )

    def _evaluate(self, trial: _Trial, text: str, reply: dspy.Prediction) -> Chain | None:
        """The longer chain, or None if the calculation is rejected."""
        text, check = self._check(trial, text, reply)
        if check.holds is False:
            return None
        if check.complete and not self.strict:
            return trial.accept(text, check, "code", reply)
        try:
            opinion = self.evaluator(**trial.known, plan=trial.plan, new_calculation=text)
        except BranchError:
            return trial.accept(text, check, "unchecked", reply)
        if opinion.correct:
            return trial.accept(text, check, "evaluator", reply, opinion)
        note(opinion).answers = []  # Nothing shows that a rejection was right.
        trial.reject(text, reply, opinion.reason or opinion.working or "The evaluator found it wrong.", "evaluator")
        return None

    def _check(self, trial: _Trial, text: str, reply: dspy.Prediction) -> tuple[str, StepCheck]:
        """Ours: the calculation with its program's real output or its wrong value corrected, and code's verdict."""
        if self.faithful:
            return text, StepCheck(None)
        if (tools := self._tools(trial)) and (ran := run_programs(text, _PROGRAM_SECONDS, tools)):
            text, check = f"{ran.text}\nOutput: {ran.output}", StepCheck(not ran.error, ran.error or "")
        else:
            check = trial.task.check_step(text, trial.chain.calculations)
        if check.holds is False:
            trial.reject(text, reply, check.reason, "code")
        if check.holds is False and check.repaired:
            text, check = check.repaired, trial.task.check_step(check.repaired, trial.chain.calculations)
            trial.rejected[-1].repaired = check.holds is not False
        return text, check

    def _tools(self, trial: _Trial) -> Tools:
        return {} if self.faithful else {**trial.task.tools(), **self.tools}


@lru_cache(maxsize=64)
def _listing(signature: type[dspy.Signature], most: int) -> type[dspy.Signature]:
    """The generator's prompt, tuned or not, with a list in place of one calculation."""
    wanted = f"a list of {most} different possible next steps, one on each line, and nothing else"
    return signature.delete("finished").with_updated_fields("calculation", desc=wanted)


class RefutedError(BranchError):
    """No try at a calculation stood."""

    def __init__(self, message: str, rejected: Sequence[Rejection] = ()) -> None:
        super().__init__(message)
        self.rejected = list(rejected)
