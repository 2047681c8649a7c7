"""The ways of making an attempt."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dspy

from metareason.metrics import Task
from metareason.programs.core.interpreter import GivenTools, Toolbox
from metareason.programs.core.role import Role, roles
from metareason.programs.core.solutions import MOST_REPAIRS, attempt, finished_nodes
from metareason.programs.core.steps import Step, record
from metareason.programs.mdtoc import MDToC
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.scaling.attempts import Attempt, observe
from metareason.runtime.budget import Meter
from metareason.runtime.calls import MeteredAdapter
from metareason.runtime.errors import BranchError, InputError
from metareason.runtime.scope import scope, within
from metareason.signatures import Reread, Solve, SolveFreely

Way = Callable[..., Any]
"""Is called with `problem` and `task`. It returns an answer, or a prediction with `answer` and perhaps `solution`."""

_READERS = {"sample": "stepwise", "think": "stepwise", "reread": "rereader", "free": "free"}
_BUILT_IN = (*_READERS, "program", "loop", "concept")
_OWN = "own:"  # A saved file holds no code, so it only names a user's way.


class Ways(dspy.Module):
    """The roles behind every way, whether or not it is used, so that a program keeps what they have learned."""

    def __init__(self, ways: Sequence[str | Way], tools: GivenTools) -> None:
        super().__init__()
        self.names = tuple(map(name_of, ways))
        own = {name: way for name, way in zip(self.names, ways, strict=True) if callable(way)}
        if any(callable(way) and own[name_of(way)] != way for way in ways):
            raise InputError("Two ways have one name. Give each a function of its own name.")
        self._own = Toolbox(None)
        self._own |= {name: partial(way) for name, way in own.items()}  # Wrapped, or a module's roles would be saved.
        readings = {"rereader": Reread, "stepwise": Solve, "free": SolveFreely}
        self.readers = {name: Role(name, each, group="solver", retry_cut_off=False) for name, each in readings.items()}
        self.loop = MethodologyLoop(k=3, tools=tools, without=["Analysis", "Validation", "Reflection", "Flexibility"])
        self.branch = MDToC(c_min=1, c_max=1, t=1)

    def attempt(self, way: str, problem: str, task: Task) -> tuple[Attempt, list[Step]]:
        """Make one attempt. Returns its record and its steps."""
        with Meter().running() as meter:
            try:
                result = self._run(way, problem, task)
            except BranchError as error:
                result = dspy.Prediction(steps=[record("failure", str(error))])
        return observe(way, result, meter.usage, problem, task)

    def review(
        self, answers: list[str], attempts: list[Attempt], steps: list[Step], problem: str, task: Task
    ) -> tuple[Attempt, list[Step]]:
        """The reviewer's vote for one of these answers, having read the working of each."""
        workings = [next(node.text for node in finished_nodes(*steps) if node.answer == answer) for answer in answers]
        with Meter().running() as meter:
            result = self.branch.review(answers=answers, problem=problem, task=task, solutions=workings)
        answer = None if any(step.kind == "failure" for step in result.steps) else result.answer
        # No policy was fitted on a review's own signals, so it weighs as the attempt that it backs.
        backed = next(each for each in attempts if result.answer in (each.answer, each.withdrawn))
        return Attempt("review", answer, meter.usage.tokens, backed.signals), result.steps

    def model_name(self, ways: Sequence[str]) -> str:
        """The model that these ways call. If there are several, all are named."""
        parts = {way: self.readers[name] for way, name in _READERS.items()} | {"concept": self.branch}
        called = [role for way in set(ways) for role in roles(parts.get(way, self.loop))]
        return ", ".join(sorted({role.model.model for role in called if role.model}))

    def _run(self, way: str, problem: str, task: Task) -> dspy.Prediction:
        if way in _READERS:
            reader = self.readers[_READERS[way]]
            again = {"read_the_problem_again": problem} if way == "reread" else {}
            with within(preferred_thinking="high" if way == "think" else scope().preferred_thinking):
                step = attempt(reader, task, repairs=MOST_REPAIRS, problem=problem, **again)
            step.credit()
            return dspy.Prediction(answer=step.answer, steps=[step])
        if way == "program":
            return self.loop.apply("Coding", problem, task)
        if way == "concept":
            with within(preferred_temperature=None):  # Or a second one would copy, and confirm, the first.
                return self.branch(problem=problem, task=task)
        if (run := self.loop if way == "loop" else self._own.get(way)) is None:
            raise InputError(f"The way {way!r} is missing. Supply it in Python: metareason.load(path, ways=[...]).")
        # Or a plain predictor would not be counted, and the cache would give every attempt the first one's reply.
        with dspy.context(adapter=MeteredAdapter(dspy.settings.adapter)):
            result = run(problem=problem, task=task)
        return result if isinstance(result, dspy.Prediction) else dspy.Prediction(answer=result)


def name_of(way: str | Way) -> str:
    """What policies and files call a way. Raises `InputError` if there is no such way."""
    if callable(way):
        return _OWN + getattr(way, "__name__", type(way).__name__)
    if way not in _BUILT_IN and not way.startswith(_OWN):
        raise InputError(f"There is no way {way!r}. There are {', '.join(_BUILT_IN)}, and your own functions.")
    return way
