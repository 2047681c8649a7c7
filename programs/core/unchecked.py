"""A task without our checks, which is what `faithful=True` hands a paper's method."""

from collections.abc import Callable, Sequence
from typing import Any

from metareason.metrics import Task
from metareason.metrics.steps import Checker


class UncheckedTask(Task):
    """Asks for and reads the answers of another task, and judges none of them.

    No step is refuted, no answer is proved or ruled out, and two answers agree only if they are written alike.
    """

    task: Task
    with_tools: bool

    @classmethod
    def of(cls, task: Task, *, with_tools: bool) -> "UncheckedTask":
        return cls(kind=task.kind, task=task, with_tools=with_tools)

    @property
    def answer_hint(self) -> str:
        return self.task.answer_hint

    @property
    def step_hint(self) -> str:
        return self.task.step_hint

    def extract(self, text: str) -> str | None:
        return self.task.extract(text)

    def is_blank(self, answer: str | None) -> bool:
        return self.task.is_blank(answer)

    def same(self, a: str, b: str) -> bool:
        return "".join(a.split()).casefold() == "".join(b.split()).casefold()

    def checkers(self) -> Sequence[Checker]:
        return ()

    def tools(self) -> dict[str, Callable[..., Any]]:
        return self.task.tools() if self.with_tools else {}
