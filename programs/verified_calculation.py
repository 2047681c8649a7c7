"""One step of MDToC's monitoring phase (section 3.2 of the paper)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

from metareason.metrics import Task
from metareason.metrics.steps import StepCheck
from metareason.programs.core.call import Call
from metareason.programs.core.interpreter import GivenTools, Toolbox, Tools, describe_tools, run_programs, tools_at_hand
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, Count, configured
from metareason.programs.core.steps import Rejection, Step, Verdict, announce
from metareason.programs.core.unchecked import UncheckedTask
from metareason.programs.generator import Generator, listed_steps
from metareason.runtime.errors import BranchError
from metareason.signatures import Evaluate, Fix

_STEP_TOKENS = 400
_PROGRAM_SECONDS = 60


class RefutedError(BranchError):
    """No try at a calculation stood."""

    def __init__(self, message: str, rejected: Sequence[Rejection] = ()) -> None:
        super().__init__(message)
        self.rejected = list(rejected)


@dataclass
class _Tries:
    """What the tries at one calculation know, and those of them that were rejected."""

    problem: str
    task: Task
    plan: str
    previous: tuple[str, ...]
    tools: Tools
    rejected: list[Rejection] = field(default_factory=list)

    @property
    def known(self) -> dict[str, str]:
        """The inputs that every role is given."""
        return {"problem": self.problem, "calculations_so_far": "\n".join(self.previous)}

    def state(self) -> str:
        """Where the calculations so far have led, if the task follows that. An empty step shows the opening state."""
        *earlier, last = self.previous or [""]
        return self.task.check_step(last, tuple(earlier)).state

    def check(self, text: str, call: Call) -> tuple[str, StepCheck]:
        """Ours: the calculation with its program's real output or its wrong value corrected, and code's verdict."""
        ran = run_programs(text, _PROGRAM_SECONDS, self.tools) if self.tools else None
        if ran:
            text, check = f"{ran.text}\nOutput: {ran.output}", StepCheck(not ran.error, ran.error or "")
        else:
            check = self.task.check_step(text, self.previous)
        if check.holds is False:
            rejection = Rejection(text=text, reason=check.reason, by="code", calls=[call])
            if check.repaired:
                text, check = check.repaired, self.task.check_step(check.repaired, self.previous)
                rejection = rejection.copy_with(changed_by="code", repaired=check.holds is not False)
            self.rejected.append(rejection)
        return text, check

    def accept(self, text: str, verdict: Verdict, *calls: Call) -> Step:
        """The step for a calculation that stands. It takes the rejections so far with it."""
        return Step(kind="calculation", text=text, verdict=verdict, rejected=self.take_rejected()).with_calls(*calls)

    def take_rejected(self) -> list[Rejection]:
        """The rejections so far, which are then forgotten."""
        rejected, self.rejected = self.rejected, []
        return rejected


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
    positional = ("problem", "task", "plan", "previous")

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
        self.attempts, self.faithful, self.strict = attempts, faithful, strict
        self.tools = Toolbox(None if faithful else tools)
        self.generator = Generator(_STEP_TOKENS)
        self.evaluator = Role("evaluator", Evaluate, tries=2)
        self.fixer = Role("fixer", Fix, reply_tokens=_STEP_TOKENS)

    def working_task(self, task: Task) -> Task:
        return UncheckedTask.of(task, with_tools=False) if self.faithful else task

    def forward(
        self, problem: str, task: Task = MATH, plan: str = "", previous: Sequence[str] = (), alternatives: int = 1
    ) -> Result:
        """With several `alternatives`, one call lists up to so many calculations.

        `steps` then has those that stand, and after them a failure that holds any that were dropped.
        """
        tries = _Tries(problem, task, plan, tuple(previous), tools_at_hand(task, self.tools))
        steps = self._list(tries, alternatives) if alternatives > 1 else [self._verify(tries)]
        for step in steps:
            announce(step)
        return Result(calculation=steps[0].text, finished=steps[0].calls[0].get("finished", False), steps=steps)

    def _verify(self, tries: _Tries) -> Step:
        """The paper's loop, with its prompts P2 to P5."""
        for _ in range(self.attempts):
            call = self._generate(tries, tries.task.step_hint)  # P2, and after a rejection P4
            step = self._evaluate(tries, call.calculation, call)  # P3
            if step:
                return step
        last = tries.rejected[-1]
        fault = {"faulty_calculation": last.text, "reason": last.reason}
        call = self.fixer(**tries.known, **fault, rule=tries.task.step_hint)  # P5
        text, check = tries.check(call.calculation, call)
        if check.holds is False:
            raise RefutedError(f"even the fixer's calculation was refuted: {check.reason}", tries.rejected)
        return tries.accept(text, "fixer", call)

    def _list(self, tries: _Tries, most: int) -> list[Step]:
        """Ours: several alternatives from one call, a line each. One that is rejected is dropped."""
        rule = tries.task.listing_hint(tries.state())
        call = self._generate(tries, rule, alternatives=most, state_is_whole=tries.task.state_is_whole)
        steps, dropped = [], []
        for line in listed_steps(call.calculation, most):
            if step := self._evaluate(tries, line, call):
                steps.append(step)
            else:  # The next line is no second try at this one.
                dropped += tries.take_rejected()
        if not steps:
            raise RefutedError("no proposed calculation stood", dropped)
        if dropped:
            steps.append(Step(kind="failure", text="some proposed calculations did not stand", rejected=dropped))
        return steps

    def _generate(self, tries: _Tries, rule: str, **options: Any) -> Call:
        inputs = tries.known | {"plan": tries.plan, "rule": rule}
        inputs |= {"tools": describe_tools(tries.tools), "state": tries.state()}
        if tries.rejected:
            inputs |= {"rejected": tries.rejected[-1].text, "reason": tries.rejected[-1].reason}
        return self.generator(**inputs, **options)

    def _evaluate(self, tries: _Tries, text: str, call: Call) -> Step | None:
        """The calculation's step, or None if it is rejected."""
        text, check = tries.check(text, call)
        if check.holds is False:
            return None
        if check.complete and not self.strict:
            return tries.accept(text, "code", call)
        try:
            opinion = self.evaluator(**tries.known, plan=tries.plan, new_calculation=text)
        except BranchError:
            return tries.accept(text, "unchecked", call)
        if opinion.correct:
            return tries.accept(text, "evaluator", call, opinion)
        reason = opinion.reason or opinion.working or "The evaluator found it wrong."
        tries.rejected.append(Rejection(text=text, reason=reason, by="evaluator", calls=[call, opinion]))
        return None
