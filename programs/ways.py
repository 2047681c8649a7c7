"""The ways in which `Auto` can make an attempt: a way is a method of solving the whole problem once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dspy

from metareason.metrics import MathTask, Task
from metareason.metrics.checks.doubts import weak_doubt
from metareason.programs.core.attempts import Attempt, make_attempt
from metareason.programs.core.interpreter import GivenTools, Toolbox
from metareason.programs.core.policy import working_for
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role, roles
from metareason.programs.core.solutions import try_solution
from metareason.programs.core.steps import Step, failure, finished_nodes
from metareason.programs.majority_review import MajorityReview, review
from metareason.programs.mdtoc import MDToC
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.runtime.budget import Meter
from metareason.runtime.errors import BranchError, InputError
from metareason.runtime.metering import every_call_metered
from metareason.runtime.scope import scope, within
from metareason.signatures import Reread, Review, Solve, SolveFreely

Way = Callable[..., Any]
"""Is called with `problem` and `task`. It returns an answer, or a prediction with `answer` and perhaps `solution`."""

# The part that each built-in way calls. Ways that share a part share what it has learned.
PART_OF_WAY = {
    "sample": "stepwise",
    "think": "stepwise",
    "reread": "rereader",
    "free": "free",
    "program": "loop",
    "loop": "loop",
    "concept": "concept",
}
PARTS = (*dict.fromkeys(PART_OF_WAY.values()), "reviewer")
_SOLVERS = {"stepwise": Solve, "rereader": Reread, "free": SolveFreely}
_OWN = "own:"  # A saved file holds no code, so it only names a user's way.


class Ways(dspy.Module):
    """The parts behind the ways that a program uses.

    Attributes:
        names: The ways that the user named, in turn.
        parts: The roles and modules that they call, by their names in `PARTS`.
    """

    def __init__(self, ways: Sequence[str | Way], tools: GivenTools) -> None:
        super().__init__()
        self.names = tuple(map(name_of, ways))
        own = {name: way for name, way in zip(self.names, ways, strict=True) if callable(way)}
        if any(callable(way) and own[name_of(way)] != way for way in ways):
            raise InputError("Two ways have one name. Give each a function of its own name.")
        self._own = Toolbox(None)
        self._own |= {name: partial(way) for name, way in own.items()}  # Wrapped, or a module's roles would be saved.
        self.given_tools = Toolbox(tools)
        self.parts: dict[str, dspy.Module] = {}

    def add_part(self, name: str) -> None:
        """Build a part, unless it is there already."""
        if name not in self.parts:
            self.parts[name] = build_part(name, self.given_tools)

    def attempt(self, way: str, problem: str, task: Task) -> Attempt:
        """Make one attempt, and note any doubt about its answer."""
        return _with_doubts(make_attempt(way, lambda: self._steps(way, problem, task), task), problem, task)

    def review(self, answers: list[str], attempts: list[Attempt], problem: str, task: Task) -> Attempt:
        """The reviewer's vote for one of these answers, having read the working of each."""
        workings = {answer: working_for(answer, attempts) for answer in answers}
        with Meter().running() as meter:
            step = review(self.parts["reviewer"], problem, task, answers, workings)
        # No policy was fitted on a review's own signals, so it weighs as the attempt that it backs.
        signals = next((each.signals for each in attempts if each.vote and each.vote == step.answer), {})
        working = workings.get(step.answer or "", "")
        return Attempt("review", step.answer, meter.usage.tokens, signals, solution=working, steps=[step])

    def roles_of(self, ways: Sequence[str]) -> list[Role]:
        """The roles that these ways call."""
        names = sorted({PART_OF_WAY.get(way, "") for way in ways} & self.parts.keys())
        return [role for name in names for role in roles(self.parts[name])]

    def model_name(self, ways: Sequence[str]) -> str:
        """The model that these ways call. If there are several, all are named."""
        models = set()
        for way in set(ways):
            part = self.parts.get(PART_OF_WAY.get(way, ""))
            models |= {role.model for role in roles(part)} if part else {dspy.settings.lm}
        return ", ".join(sorted({model.model for model in models if model}))

    def _steps(self, way: str, problem: str, task: Task) -> list[Step]:
        """The steps of one attempt, which end on a finished node if it has an answer."""
        try:
            if PART_OF_WAY.get(way) in _SOLVERS:
                return [self._solve(way, problem, task)]
            result = self._call_module(way, problem, task)
        except BranchError as error:
            return [failure(error)]
        answers = [None, *(node.answer for node in finished_nodes(result.steps))]
        if answers[-1] == result.answer:
            return result.steps
        return [*result.steps, Step(kind="solution", text=result.solution, answer=result.answer)]

    def _solve(self, way: str, problem: str, task: Task) -> Step:
        again = {"read_the_problem_again": problem} if way == "reread" else {}
        with within(preferred_thinking="high" if way == "think" else scope().preferred_thinking):
            return try_solution(self._part(way), task, checked=True, problem=problem, **again)

    def _call_module(self, way: str, problem: str, task: Task) -> Result:
        if way == "program":
            return self._part(way).apply("Coding", problem, task)
        if way == "loop":
            return self._part(way)(problem=problem, task=task)
        if way == "concept":
            with within(preferred_temperature=None):  # Or a second one would copy, and confirm, the first.
                return self._part(way)(problem=problem, task=task)
        if way not in self._own:
            raise InputError(f"The way {way!r} is missing. Supply it in Python: metareason.load(path, ways=[...]).")
        # Or a plain predictor would not be counted, and the cache would give every attempt the first one's reply.
        with every_call_metered():
            return Result.of(self._own[way](problem=Task.pose(task, problem), task=task))  # With a typed task's words.

    def _part(self, way: str) -> Any:
        """The part that a way calls. A task's own tools can call for one that was not built, which is then untuned."""
        name = PART_OF_WAY[way]
        return self.parts.get(name) or build_part(name, self.given_tools)


def build_part(name: str, tools: GivenTools) -> dspy.Module:
    """A new role or module, by its name in `PARTS`."""
    if name in _SOLVERS:
        return Role(name, _SOLVERS[name], group="solver", retry_cut_off=False)
    if name == "loop":
        return MethodologyLoop(k=3, tools=tools, without=["Analysis", "Validation", "Reflection", "Flexibility"])
    if name == "concept":
        one_branch = MDToC(c_min=1, c_max=1, t=1)
        one_branch.review = MajorityReview(ask_on_tie=False)  # One finished node has no tie to break.
        return one_branch
    return Role("reviewer", Review, tries=2)


def name_of(way: str | Way) -> str:
    """What policies and files call a way. Raises `InputError` if there is no such way."""
    if callable(way):
        return _OWN + getattr(way, "__name__", type(way).__name__)
    if way not in PART_OF_WAY and not way.startswith(_OWN):
        raise InputError(f"There is no way {way!r}. There are {', '.join(PART_OF_WAY)}, and your own functions.")
    return way


def _with_doubts(attempt: Attempt, problem: str, task: Task) -> Attempt:
    """The attempt with the signals of a misread problem. Its finished node says why it is in doubt."""
    if attempt.answer is None:
        return attempt
    doubt = task.doubt(problem, attempt.solution, attempt.answer)
    signals = dict(attempt.signals)
    if doubt:
        signals["doubted"] = 1.0
    if isinstance(task, MathTask) and weak_doubt(problem, attempt.solution, attempt.answer):
        signals["weakly_doubted"] = 1.0
    *earlier, last = attempt.steps
    if last.kind == "solution":
        last = last.copy_with(reason=task.violation(attempt.answer) or last.fault or doubt or "")
    return replace(attempt, signals=signals, steps=[*earlier, last])
