"""The baselines that ask once, with no examples: plainly, with methodologies, or with help from the data set."""

from pathlib import Path
from typing import ClassVar, Unpack

from metareason.metrics import Task
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, configured
from metareason.programs.core.solutions import conclude, try_solution
from metareason.programs.core.steps import new_step
from metareason.programs.methodologies import Methodology, read_methodologies
from metareason.runtime.errors import InputError
from metareason.signatures import Answer, Solve, SolveByMethodologies, SolveWithHints


class ZeroShot(Program):
    """The problem alone. Working is neither asked for nor forbidden."""

    @configured
    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.solver = Role("solver", Answer)

    def forward(self, problem: str, task: Task = MATH) -> Result:
        return conclude([try_solution(self.solver, task, problem=problem)], task)


class MCoT(Program):
    """Chain of thought with CoM's methodologies in its one prompt, but for those with tools: it runs no code.

    Args:
        methodologies: A Markdown file of your own, or a list of methodologies. The default is CoM's seven.
    """

    @configured
    def __init__(self, methodologies: Path | list[Methodology] | None = None, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        every = methodologies if isinstance(methodologies, list) else read_methodologies(methodologies)
        if not every:
            raise InputError("The list of methodologies is empty.")
        self.settings["methodologies"] = [each.model_dump(mode="json") for each in every]
        entries = [f"{each.name}\nWhen: {each.when}\nWhat: {each.what}" for each in every if not each.tools]
        self.menu = "\n\n".join(["These methodologies help to solve problems.", *entries])
        self.solver = Role("solver", SolveByMethodologies)

    def forward(self, problem: str, task: Task = MATH) -> Result:
        return conclude([try_solution(self.solver, task, methodologies=self.menu, problem=problem)], task)


class Helped(Program):
    """A baseline that is given part of the data set's annotation, which no other program sees."""

    field: ClassVar[str]
    needs: ClassVar[str]

    def check_tasks(self, tasks: list[Task | None]) -> None:
        """Raise `InputError` unless some of these tasks carry the help that this baseline is given."""
        if not any(getattr(task, self.field, None) for task in tasks):
            raise InputError(
                f"{self.needs}, and this data has none. Evaluate it on champ, or in Python pass "
                f"task=MathTask({self.field}=...)."
            )


class CoTHints(Helped):
    """Chain of thought that is given the problem's annotated concepts and hints, from `task.hints`."""

    field, needs = "hints", "cot-hints is given each problem's concepts and hints"

    @configured
    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.solver = Role("solver", SolveWithHints)

    def forward(self, problem: str, task: Task = MATH) -> Result:
        self.check_tasks([task])
        hints = "\n".join(f"- {hint}" for hint in getattr(task, self.field))
        given = new_step("thought", hints, name="given hints")
        return conclude([given, try_solution(self.solver, task, problem=problem, hints=f"\n{hints}")], task)


class PartialSolution(Helped):
    """Chain of thought that is given the first third of the reference solution, from `task.opening`."""

    field, needs = "opening", "partial-solution is given the first third of each problem's solution"

    @configured
    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.solver = Role("solver", Solve)

    def forward(self, problem: str, task: Task = MATH) -> Result:
        # An annotated problem whose solution is one step has no opening, and still belongs to the test set.
        if not getattr(task, "hints", None):
            self.check_tasks([task])
        opening = getattr(task, self.field)
        given = new_step("thought", opening or "(nothing: this problem has no opening)", name="given opening")
        return conclude(
            [given, try_solution(self.solver, task, opening=opening and f"{opening}\n", problem=problem)], task
        )
