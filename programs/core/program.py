"""What all modules share: checked settings, a budget, and the count of what a call spent."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar, Unpack, cast, get_type_hints

import dspy
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from metareason.metrics import MathTask, Task
from metareason.metrics.typed import TypedTask
from metareason.metrics.voting import confidence
from metareason.programs.core.interface import Interface
from metareason.programs.core.results import Result
from metareason.programs.core.role import assign_models
from metareason.programs.core.steps import Step
from metareason.runtime.branches import in_thread, one_problem
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.errors import InputError
from metareason.runtime.scope import scope, within

LONGEST_PROBLEM = 100_000

Count = Annotated[int, Field(ge=1, le=1000)]
Spare = Annotated[int, Field(ge=0, le=1000)]
Method = TypeVar("Method", bound=Callable[..., Any])


class Common(TypedDict, total=False):
    """The settings that every module takes: a model per role, limits, when to abstain, and your own signature."""

    models: Mapping[str, Any] | None
    budget_calls: int | None
    budget_tokens: int | None
    budget_dollars: float | None
    budget_seconds: float | None
    min_confidence: Annotated[float, Field(ge=0, le=1)] | None
    signature: Any


class Program(dspy.Module):
    """The base of our modules and programs.

    Attributes:
        settings: The arguments that build it again, as JSON values. Models and tools are not among them.
    """

    settings: dict[str, Any]
    is_whole = True  # False for a module that does not take a problem all the way to its answer.

    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__()
        limits = cast(dict[str, Any], common)
        self.budget = Budget(*(limits.get(f"budget_{name}") for name in ("calls", "tokens", "dollars", "seconds")))
        self.min_confidence = common.get("min_confidence")
        self.interface = None if common.get("signature") is None else Interface(common["signature"])
        if self.interface and not self.is_whole:
            raise InputError(f"{type(self).__name__} is only a part of a method, so it takes no signature.")

    def __call__(self, *args: Any, **inputs: Any) -> dspy.Prediction:
        return self._typed(super().__call__, *args, **inputs)

    async def aforward(self, *args: Any, **inputs: Any) -> dspy.Prediction:
        # DSPy logs a warning when `forward` is looked up on the instance.
        return await in_thread(self._typed, functools.partial(type(self).forward, self), *args, **inputs)

    def _typed(self, solve: Callable[..., dspy.Prediction], /, *args: Any, **inputs: Any) -> dspy.Prediction:
        """With a signature, take its inputs and add its outputs, unless a run has posed the problem already."""
        if self.interface is None or isinstance(inputs.get("task"), TypedTask):
            return solve(*args, **inputs)
        problem, attached = self.interface.pose({**dict(zip(["problem"], args, strict=False)), **inputs})
        with within(attached=attached):
            result = solve(problem=problem, task=self.interface.task)
        return result.copy(**{"reasoning": result.get("solution", ""), **self.interface.outputs(result.answer)})


def configured(init: Method) -> Method:
    """Check a constructor's arguments against their types, reading text such as `"4"` too, and remember them."""
    signature = inspect.signature(init)

    @functools.wraps(init)
    def build(self: Program, *args: Any, **kwargs: Any) -> None:
        checks = _checks(init)
        for name in kwargs.keys() - checks.keys():
            raise InputError(f"{type(self).__name__} has no setting {name!r}. It has {', '.join(checks)}.")
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        _, *named = bound.arguments.items()
        values = {name: value for name, value in named if name != "common"} | bound.arguments.get("common", {})
        for name, value in values.items():
            try:
                values[name] = checks[name].validate_python(value)
            except ValidationError as error:
                raise InputError(f"The setting {name} cannot be {value!r}: {error.errors()[0]['msg']}.") from None
        # A constructor may replace a value with what it stands for, such as a preset's number.
        self.settings = settings = {name: value for name, value in values.items() if name not in ("models", "tools")}
        init(self, **values)
        self.settings = settings | ({"signature": self.interface.stored} if self.interface else {})
        assign_models(self, values.get("models") or {})

    return cast(Method, build)


@functools.cache
def _checks(init: Callable[..., Any]) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(init, include_extras=True) | get_type_hints(Common)
    config = ConfigDict(arbitrary_types_allowed=True)
    return {name: TypeAdapter(hint, config=config) for name, hint in hints.items() if name not in ("return", "common")}


def metered(forward: Method) -> Method:
    """Run `forward` under the module's budget, and add `usage`, `paid` and `stopped` to its result."""

    @functools.wraps(forward)
    def run(self: Program, *args: Any, **kwargs: Any) -> dspy.Prediction:
        budget = self.budget
        # Branches that raced for the last of a budget would make the result depend on timing.
        in_order = bool(scope().in_order or budget.calls or budget.tokens or budget.dollars)
        with one_problem(), within(in_order=in_order), Meter(budget).running() as meter:
            result = forward(self, *args, **kwargs)
        result.usage, result.paid = meter.usage, meter.paid
        why, *how_it_chose = (result.get("stopped") or "finished").split("; ")
        result.stopped = "; ".join([meter.stopped or why, *how_it_chose])
        if "votes" in result:
            _weigh(result, self.min_confidence)
        return Result(**result)

    return cast(Method, run)


def _weigh(result: dspy.Prediction, floor: float | None) -> None:
    """Say how sure a vote is, and abstain if that is below the floor."""
    result.best_guess, result.calibrated = result.answer, result.get("calibrated", False)
    result.confidence = None if result.answer is None else result.get("confidence", confidence(result.votes))
    if result.answer is not None and result.confidence < (floor or 0):
        result.answer = None
        result.stopped = f"it abstained at a confidence of {result.confidence:.2f}: {result.stopped}"


def check_problem(problem: str) -> str:
    """The problem without its outer white space. Raises `InputError` if it cannot be asked."""
    if not isinstance(problem, str) or not problem.strip():
        raise InputError("The problem is empty." if isinstance(problem, str | None) else "The problem must be text.")
    if len(problem) > LONGEST_PROBLEM:
        raise InputError(f"The problem has {len(problem):,} characters, and the limit is {LONGEST_PROBLEM:,}.")
    return problem.encode(errors="replace").decode().strip()


def pose(problem: str, task: Task | None) -> tuple[str, Task]:
    """The problem as roles see it, with the form that its answer must take, and its task."""
    problem, task = check_problem(problem), task or MathTask()
    if not isinstance(task, Task):
        raise InputError(f"The task must be a Task from metareason.metrics, such as MathTask(), not {task!r:.80}.")
    return problem if problem.endswith(task.answer_hint) else f"{problem}\n{task.answer_hint}", task


def why_unanswered(steps: Sequence[Step]) -> str:
    """The last failure among the steps, for `stopped`."""
    failures = [step.text for root in steps for step in root.walk() if step.kind == "failure"]
    return failures[-1] if failures else "no reply held an answer"
