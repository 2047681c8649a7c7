"""What all modules share: posing the problem, the budget, and abstaining."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import dspy
from pydantic_core import to_jsonable_python

from metareason.metrics import MathTask, Task
from metareason.metrics.checks.quotations import given
from metareason.metrics.typed import TypedTask
from metareason.programs.core.briefing import briefed, briefing
from metareason.programs.core.interface import Interface
from metareason.programs.core.result import Result
from metareason.programs.core.role import roles
from metareason.programs.core.settings import Common, assigned_setting
from metareason.programs.core.streaming import let_listeners_find, streamed
from metareason.programs.core.unchecked import UncheckedTask, typed_of
from metareason.runtime.branches import in_thread, one_problem
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.errors import InputError, StopReason
from metareason.runtime.scope import scope, within

LONGEST_PROBLEM = 10_000_000  # More than any model reads, so that the model sets the limit.
MATH = MathTask()
LIMITS = {f"budget_{unit}": unit for unit in vars(Budget())}  # The unit of each setting.

Forward = Callable[..., dspy.Prediction]


class Program(dspy.Module):
    """The base of our modules. A subclass's `forward` holds its algorithm, and `__call__` does the rest.

    Attributes:
        settings: The arguments that build it again, as JSON values. Models and tools are not among them.
    """

    settings: dict[str, Any]
    is_built = False  # Whether its constructor has ended.
    is_whole = True  # False for a module that does not take a problem all the way to its answer.
    positional: tuple[str, ...] = ("problem", "task")  # The arguments that a call may give by position.

    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__()
        let_listeners_find(_outputs_of)
        self.budget = Budget(**{unit: common.get(name) for name, unit in LIMITS.items()})  # type: ignore[arg-type]
        self.min_confidence = common.get("min_confidence")
        self.checks = common.get("checks")
        self.interface = None if common.get("signature") is None else Interface(common["signature"])
        if self.interface and not self.is_whole:
            raise InputError(f"{type(self).__name__} is only a part of a method, so it takes no signature.")

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting that is assigned after construction is checked, and shows in `settings`."""
        own = vars(self)
        if self.is_built:
            if name in LIMITS:
                limit = assigned_setting(type(self), name, value)
                name, value = "budget", replace(self.budget, **{LIMITS[name]: limit})
            if name == "budget":
                limits = {key: getattr(value, unit) for key, unit in LIMITS.items()}
                changed = {key: limit for key, limit in limits.items() if limit or key in self.settings}
                self.settings = self.settings | changed
            elif (
                name in own
                and name in {*self.settings, "min_confidence", "checks"}
                and not isinstance(own[name], dspy.Module)
            ):
                value = assigned_setting(type(self), name, value)
                self.settings = self.settings | {name: to_jsonable_python(value, fallback=str)}
        super().__setattr__(name, value)

    def __call__(self, *args: Any, **inputs: Any) -> Any:
        # This optimizer replaces `forward` with one that looks up the user's own inputs, and calls another program.
        if getattr(vars(self).get("forward"), "__module__", None) == dspy.KNNFewShot.__module__:
            return super().__call__(*args, **inputs)
        traces = []

        def forward(**posed: Any) -> dspy.Prediction:
            returned = dspy.Module.__call__(self, **posed)
            if isinstance(returned, tuple):  # GEPA replaces `forward` with one that also returns its trace.
                returned, trace = returned
                traces.append(trace)
            return returned

        result = self._call(forward, args, inputs)
        return (result, *traces) if traces else result

    async def aforward(self, *args: Any, **inputs: Any) -> Result:
        # DSPy logs a warning when `forward` is looked up on the instance.
        return await in_thread(self._call, functools.partial(type(self).forward, self), args, inputs)

    def working_task(self, task: Task) -> Task:
        """The task that the method works with, in place of the one that was given."""
        return task

    def highest_confidence(self) -> float | None:
        """The confidence if every vote agreed. It is None for a method that takes no vote."""
        return None

    def check_min_confidence(self, task: Task) -> None:
        """Raise `InputError` if the program would pay for its attempts and then abstain, whatever they said."""
        if not (self.min_confidence and self.is_whole) or can_prove(self._task_to_work_on(task)):
            return
        name, highest = type(self).__name__, self.highest_confidence()
        if highest is None:
            raise InputError(f"{name} takes no vote, so it has no confidence. Leave out min_confidence, or use Auto.")
        if highest < self.min_confidence:
            rounded_down = math.floor(highest * 1000) / 1000
            raise InputError(
                f"min_confidence is {self.min_confidence:g}, but with these settings {name} can reach only "
                f"{rounded_down}. Lower it, or allow more attempts, at a temperature above 0."
            )

    def most_votes(self, attempts: int, different: int) -> int:
        """How many of these attempts can vote within the budget. At temperature 0, only the `different` ones can."""
        temperatures = [role.model.kwargs.get("temperature") if role.model else None for role in roles(self)]
        if temperatures and all(temperature == 0 for temperature in temperatures):
            attempts = min(attempts, different)
        return min(attempts, self.budget.calls or attempts)

    def _call(self, forward: Forward, args: tuple[Any, ...], inputs: dict[str, Any]) -> Result:
        """With a signature, take its inputs unless a run has posed the problem already, and add its outputs."""
        interface = self.interface
        own_inputs = interface.signature.input_fields if interface else {}
        options = {name: inputs.pop(name) for name in ("config", "lm") if name in inputs and name not in own_inputs}
        attached = scope().attached
        if interface and not isinstance(inputs.get("task"), TypedTask):
            inputs = dict(zip(["problem"], args, strict=False)) | inputs
            problem, attached = interface.pose(inputs)
            args, inputs = (), {"problem": problem, "task": interface.task_for(inputs)}
        outer = briefing()
        with (
            streamed(self) as send_outputs,
            within(attached=attached),
            briefed(interface=interface or outer.interface, options={**outer.options, **options}),
        ):
            result = self._solve(forward, args, inputs)
            outputs = {"answer": result.answer}
            if interface:
                outputs = interface.outputs(result.answer)
                result.reasoning = interface.task.reasoning_in(result.solution) or result.solution
                result.add_outputs(outputs)
            spell = interface.task.spell if interface else str
            send_outputs({name: spell(value) for name, value in outputs.items() if value is not None})
        return result

    def _solve(self, forward: Forward, args: tuple[Any, ...], inputs: dict[str, Any]) -> Result:
        """Run `forward` under the budget, and say what it spent and why it stopped."""
        budget = self.budget
        inputs = self._pose(args, inputs)
        typed = typed_of(inputs.get("task", MATH))
        # Branches that raced for the last of a budget would make the result depend on timing.
        in_order = bool(scope().in_order or budget.calls or budget.tokens or budget.dollars)
        with (
            one_problem(),
            within(in_order=in_order),
            briefed(task=typed),
            given(inputs.get("problem") or "", any_layout=typed is not None),
            Meter(budget).running() as meter,
        ):
            returned = forward(**inputs)
        result = Result(Result(returned).with_own_fields(), usage=meter.usage, paid=meter.paid)
        result.set_lm_usage(returned.get_lm_usage())
        result.best_guess = result.answer
        if meter.stopped:
            result.stop_reason, result.stopped = StopReason.BUDGET, meter.stopped
        if result.decision:
            result.stopped += f"; {result.decision}"
        if result.answer is not None and (result.confidence or 0) < (self.min_confidence or 0):
            result.answer, result.stop_reason = None, StopReason.ABSTAINED
            result.stopped = f"it abstained at a confidence of {result.confidence or 0:.2f}: {result.stopped}"
        return result

    def _task_to_work_on(self, task: Task) -> Task:
        if self.checks is False:
            task = UncheckedTask.of(task, with_tools=True, literal=False)
        return self.working_task(task)

    def _pose(self, args: tuple[Any, ...], inputs: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `forward`, all by name, with the problem posed."""
        if len(args) > len(self.positional):
            raise InputError(f"{type(self).__name__} takes by position only {', '.join(self.positional)}.")
        named = dict(zip(self.positional, args, strict=False)) | inputs
        task = check_task(named.pop("task", None))
        self.check_min_confidence(task)
        if "problem" in self.positional[:1]:  # A review of given answers needs none.
            named["problem"] = pose(named.get("problem", ""), task)
        task = self._task_to_work_on(task)
        return named if task is MATH else named | {"task": task}  # A subclass's `forward` need not take a task.


def can_prove(task: Task) -> bool:
    """Whether the task can tell a right answer without the gold one, as the Game of 24 can."""
    return type(task).proves is not Task.proves


def check_problem(problem: str) -> str:
    """The problem without its outer white space. Raises `InputError` if it cannot be asked."""
    if not isinstance(problem, str) or not problem.strip():
        raise InputError("The problem is empty." if isinstance(problem, str | None) else "The problem must be text.")
    if len(problem) > LONGEST_PROBLEM:
        raise InputError(f"The problem has {len(problem):,} characters, and the limit is {LONGEST_PROBLEM:,}.")
    return problem.encode(errors="replace").decode().strip()


def check_task(task: Task | None) -> Task:
    """The task, or the default one. Raises `InputError` if it is something else."""
    if not isinstance(task, Task | None):
        raise InputError(f"The task must be a Task from metareason.metrics, such as MathTask(), not {task!r:.80}.")
    return task or MATH


def pose(problem: str, task: Task) -> str:
    """The problem as roles see it. Raises `InputError` if it cannot be asked."""
    return task.pose(check_problem(problem))


def _outputs_of(module: dspy.Module) -> list[str]:
    """The fields that a listener may name on one of our programs."""
    if not (isinstance(module, Program) and module.is_whole):
        return []
    return list(module.interface.signature.output_fields) if module.interface else ["answer"]
