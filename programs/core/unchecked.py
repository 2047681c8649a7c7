"""A task without our checks, which is what `checks=False` and a paper's `faithful=True` hand a method."""

from collections.abc import Callable, Sequence
from typing import Any

from metareason.metrics import Task
from metareason.metrics.steps import Checker
from metareason.metrics.typed import TypedTask


class UncheckedTask(Task):
    """Asks for and reads the answers of another task, and judges none of them.

    No step is refuted, and no answer is proved or ruled out.

    Attributes:
        literal: Whether two answers agree only if they are written alike, as in the papers.
    """

    task: Task
    with_tools: bool
    literal: bool = True

    @classmethod
    def of(cls, task: Task, *, with_tools: bool, literal: bool = True) -> "UncheckedTask":
        return cls(kind=task.kind, task=task, with_tools=with_tools, literal=literal)

    @property
    def answer_hint(self) -> str:
        return self.task.answer_hint

    @property
    def step_hint(self) -> str:
        return self.task.step_hint

    def pose(self, problem: str) -> str:
        return self.task.pose(problem)

    def extract(self, text: str) -> str | None:
        return self.task.extract(text)

    def is_blank(self, answer: str | None) -> bool:
        return self.task.is_blank(answer)

    def same(self, a: str, b: str) -> bool:
        if not self.literal:
            return self.task.same(a, b)
        return "".join(a.split()).casefold() == "".join(b.split()).casefold()

    def checkers(self) -> Sequence[Checker]:
        return ()

    def tools(self) -> dict[str, Callable[..., Any]]:
        return self.task.tools() if self.with_tools else {}


def typed_of(task: Task) -> TypedTask | None:
    """The task if it is typed, whether or not its checks are off."""
    while isinstance(task, UncheckedTask):
        task = task.task
    return task if isinstance(task, TypedTask) else None
