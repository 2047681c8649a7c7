"""Chain of thought, alone and with a vote."""

from typing import Unpack

import dspy

from metareason.metrics import Task
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose
from metareason.programs.core.role import Role
from metareason.programs.core.solutions import attempt, elect
from metareason.runtime.branches import fan_out
from metareason.signatures import Solve


class CoT(Program):
    """One attempt, worked step by step. A cut-off reply is asked for once more."""

    @configured
    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.solver = Role("solver", Solve)

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        # As a branch, it is the first sample of `SelfConsistency`, and the cache serves both.
        return elect(fan_out(lambda _: attempt(self.solver, task, problem=problem), range(1)), task)


class SelfConsistency(Program):
    """Draw all of `samples` attempts and return the commonest answer. A cut-off attempt casts no vote."""

    @configured
    def __init__(self, samples: Count = 5, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.samples = samples
        self.solver = Role("solver", Solve, retry_cut_off=False)

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        return elect(fan_out(lambda _: attempt(self.solver, task, problem=problem), range(self.samples)), task)
