"""Chain of thought, alone and with a vote."""

from typing import Unpack

from metareason.metrics import Task
from metareason.programs.core.attempts import Attempt, make_attempt
from metareason.programs.core.policy import plain_policy
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, Count, configured
from metareason.programs.core.solutions import conclude, try_solution
from metareason.runtime.branches import fan_out
from metareason.signatures import Solve


class CoT(Program):
    """One attempt, worked step by step. A cut-off reply is asked for once more."""

    @configured
    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.solver = Role("solver", Solve)

    def forward(self, problem: str, task: Task = MATH) -> Result:
        # As a branch, it is the first sample of `SelfConsistency`, and the cache serves both.
        return conclude(fan_out(lambda _: try_solution(self.solver, task, problem=problem), range(1)), task)


class SelfConsistency(Program):
    """Draw all of `samples` attempts and return the commonest answer. A cut-off attempt casts no vote."""

    @configured
    def __init__(self, samples: Count = 5, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.samples = samples
        self.solver = Role("solver", Solve, retry_cut_off=False)

    def forward(self, problem: str, task: Task = MATH) -> Result:
        def sample(_: int) -> Attempt:
            return make_attempt("sample", lambda: [try_solution(self.solver, task, problem=problem)], task)

        return plain_policy().decide(fan_out(sample, range(self.samples)), task)

    def highest_confidence(self) -> float:
        return plain_policy().highest_confidence(self.most_votes(self.samples, different=1))
