"""Tree of Thoughts (Yao et al. 2023), by breadth-first search."""

from dataclasses import dataclass
from statistics import fmean
from typing import Unpack

import dspy

from metareason.metrics import Task
from metareason.metrics.answers.extract import stated_answer
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose
from metareason.programs.core.role import Role
from metareason.programs.core.solutions import attempt, elect
from metareason.programs.core.steps import Step, record
from metareason.runtime.branches import fan_out
from metareason.runtime.errors import BranchError
from metareason.signatures import Propose, Rate, Solve

# One "sure" outweighs several "likely", as in Yao et al.
_VALUES = {"sure": 20.0, "likely": 1.0, "impossible": 0.0}
_UNRATED = 0.5


@dataclass(frozen=True)
class _State:
    """The thoughts on the way from the root down to `tip`. `answer` is set once the last of them states one."""

    tip: Step
    thoughts: tuple[str, ...] = ()
    value: float = 0
    answer: str | None = None

    @property
    def working(self) -> str:
        return "\n".join(self.thoughts)


class TreeOfThoughts(Program):
    """At each level, propose next thoughts from each state, rate them all, and keep the best `beam`.

    The solver finishes the best state, and that one answer is the result. Only the model judges a thought.

    Args:
        beam: The states that a level keeps.
        proposals: The most next thoughts of one state.
        depth: The most levels. The search ends sooner if the best state has stated an answer.
        ratings: How often each thought is rated.
    """

    @configured
    def __init__(
        self, beam: Count = 5, proposals: Count = 3, depth: Count = 3, ratings: Count = 1, **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.beam, self.proposals, self.depth, self.ratings = beam, proposals, depth, ratings
        self.proposer = Role("proposer", Propose, tries=2)
        self.rater = Role("rater", Rate, tries=2)
        self.solver = Role("solver", Solve)

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        root = Step(kind="objective", text=problem)
        states = [_State(root)]
        for _ in range(self.depth):
            grown = fan_out(lambda state: [state] if state.answer else self._expand(problem, task, state), states)
            candidates = [state for children in grown for state in children]
            if not candidates:  # The solver may still get somewhere from what stands.
                break
            states = sorted(candidates, key=lambda state: -state.value)[: self.beam]
            if states[0].answer:
                break
        for state in states:
            state.tip.children.append(node := self._finish(problem, task, state))
            if node.answer:
                break
        return elect([root], task)

    def _expand(self, problem: str, task: Task, state: _State) -> list[_State]:
        """The rated states that follow from this one."""
        try:
            reply = self.proposer(
                problem=problem, rule=task.step_hint, steps_so_far=state.working, fewest=1, most=self.proposals
            )
        except BranchError as error:
            state.tip.children.append(record("failure", str(error)))
            return []

        def grow(thought: str) -> _State:
            thoughts = (*state.thoughts, thought)
            ratings, failures = self._rate(problem, "\n".join(thoughts))
            said = "; ".join(f"{each.rating}: {each.reason}".rstrip(": ") for each in ratings) or "unrated"
            step = record("thought", thought, reply, *ratings, reason=said, children=failures)
            value = fmean([_VALUES[each.rating] for each in ratings] or [_UNRATED])
            return _State(step, thoughts, value, task.extract(thought) if stated_answer(thought) else None)

        children = fan_out(grow, [thought for thought in reply.alternatives if thought not in state.thoughts])
        state.tip.children += [child.tip for child in children]
        return children

    def _rate(self, problem: str, working: str) -> tuple[list[dspy.Prediction], list[Step]]:
        """The rater's replies, and its failures."""
        replies, failures = [], []
        for _ in range(self.ratings):
            try:
                replies.append(self.rater(problem=problem, steps_so_far=working, options=list(_VALUES)))
            except BranchError as error:
                failures.append(record("failure", str(error)))
        return replies, failures

    def _finish(self, problem: str, task: Task, state: _State) -> Step:
        if state.answer:
            return record("solution", state.working, answer=state.answer)
        return attempt(self.solver, task, opening=state.working and f"{state.working}\n", problem=problem)
