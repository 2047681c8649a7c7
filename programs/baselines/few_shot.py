"""Worked examples, then the problem."""

import random
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Unpack

import dspy
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from metareason.metrics import Task
from metareason.programs.baselines.worked_examples import WORKED_EXAMPLES
from metareason.programs.core.program import MATH, Program, check_task, pose
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, Count, configured
from metareason.programs.core.solutions import conclude, try_solution
from metareason.runtime.errors import InputError
from metareason.signatures import Answer

_LONGEST_EXAMPLE = 1000


class Shot(BaseModel):
    """An example as the prompt shows it."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    problem: str
    solution: str = ""
    answer: Annotated[str, Field(min_length=1)]


def _as_shot(example: Any) -> Any:
    if not isinstance(example, dspy.Example | Mapping):
        return example
    if not example.get("problem") or example.get("answer") is None:
        raise ValueError("each example needs a problem and an answer")
    task = check_task(example.get("task"))
    if fault := task.violation(str(example["answer"])):
        raise ValueError(f"an example's answer breaks the rules of its task. {fault.rstrip('.')}")
    return Shot(
        problem=pose(example["problem"], task), solution=example.get("solution") or "", answer=example["answer"]
    )


class FewShot(Program):
    """The zero-shot prompt after `shots` worked examples. A problem is never its own example.

    Args:
        shots: How many examples are shown.
        examples: `dspy.Example`s or mappings with `problem`, `answer` and perhaps `solution`. The first `shots` are
            shown, and a later one stands in for the problem being solved. The default is ours for the kind of task.

    Example:
        >>> FewShot(examples=load("gsm8k", "train")[:6])(problem="What is 15% of 80?").answer
    """

    @configured
    def __init__(
        self,
        shots: Count = 5,
        examples: list[Annotated[Shot, BeforeValidator(_as_shot)]] | None = None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        distinct = list({_key(shot.problem): shot for shot in examples or ()}.values())
        at_hand = min(map(len, WORKED_EXAMPLES.values())) if examples is None else len(distinct)
        if shots > at_hand:
            origin = "built in for each kind of task" if examples is None else "given"
            raise InputError(f"few-shot cannot show {shots} examples: {at_hand} are {origin}.")
        self.shots, self.examples = shots, distinct[: shots + 1] or None
        self.settings["examples"] = self.examples and [shot.model_dump() for shot in self.examples]
        self.solver = Role("solver", Answer)

    def forward(self, problem: str, task: Task = MATH) -> Result:
        default = [] if task.kind == "typed" else WORKED_EXAMPLES["math"]  # Their answers would not be of its type.
        pool = self.examples or map(_as_shot, WORKED_EXAMPLES.get(task.kind, default))
        shown = [shot for shot in pool if _key(shot.problem) != _key(problem)][: self.shots]
        demos = [{"problem": shot.problem, "working": shot.solution, "answer": shot.answer} for shot in shown]
        learned = [demo for demo in self.solver.demos if _key(demo.get("problem", "")) != _key(problem)]
        return conclude([try_solution(self.solver, task, problem=problem, demos=demos + learned)], task)


def choose_examples(training: Iterable[dspy.Example], test: Iterable[dspy.Example]) -> list[dspy.Example]:
    """The training problems that can serve as examples, in a fixed random order, with the short ones first.

    Left out are test problems, and those whose label is no answer to show: a Game of 24 is labelled only `24`.
    """
    tested = {_key(example.problem) for example in test}
    usable = [
        example
        for example in training
        if example.answer and not example.task.violation(example.answer) and _key(example.problem) not in tested
    ]
    random.Random(0).shuffle(usable)
    usable.sort(key=lambda example: len(example.problem + example.get("solution", "")) > _LONGEST_EXAMPLE)
    return usable


def _key(problem: str) -> str:
    return "".join(problem.split()).casefold()
