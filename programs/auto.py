"""Auto: spend in proportion to difficulty."""

from typing import Unpack

import dspy

from metareason.metrics import Task, vote
from metareason.programs.attempts import MOST_REPAIRS, attempt, elect
from metareason.programs.base import Common, Count, Program, configured, metered, pose
from metareason.programs.role import Role
from metareason.programs.steps import Step
from metareason.runtime.branches import fan_out
from metareason.signatures import Solve


class Auto(Program):
    """Draw attempts with repaired arithmetic until one answer leads by two."""

    @configured
    def __init__(self, attempts: Count = 8, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.attempts = attempts
        self.solver = Role("solver", Solve, retry_cut_off=False)

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        steps: list[Step] = []
        while len(steps) < self.attempts and vote([step.answer for step in steps], task).lead < 2:
            steps += fan_out(
                lambda _: attempt(self.solver, task, repairs=MOST_REPAIRS, problem=problem), [0], len(steps)
            )
        return elect(steps, task)
