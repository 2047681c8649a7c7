"""Tree of Thoughts (Yao et al. 2023), by breadth-first search."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Unpack

from metareason.metrics import Task
from metareason.metrics.answers.extract import stated_answer
from metareason.programs.core.call import Call
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, Count, configured
from metareason.programs.core.solutions import conclude, try_solution
from metareason.programs.core.steps import Step, failure, new_step
from metareason.runtime.branches import fan_out
from metareason.runtime.errors import BranchError
from metareason.signatures import Propose, Rate, Solve

# One "sure" outweighs several "likely", as in Yao et al.
_VALUES = {"sure": 20.0, "likely": 1.0, "impossible": 0.0}
_UNRATED = 0.5


@dataclass(frozen=True, eq=False)
class _State:
    """The thoughts on the way from the root down to `tip`. `answer` is set once the last of them states one."""

    tip: Step
    thoughts: tuple[str, ...] = ()
    value: float = 0
    answer: str | None = None

    @property
    def working(self) -> str:
        return "\n".join(self.thoughts)


_Children = dict[_State, list[_State]]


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

    def forward(self, problem: str, task: Task = MATH) -> Result:
        root = _State(Step(kind="objective", text=problem))
        children: _Children = defaultdict(list)
        states = [root]
        for _ in range(self.depth):
            grown = fan_out(lambda state: [] if state.answer else self._expand(problem, task, state), states)
            candidates = []
            for state, new in zip(states, grown, strict=True):
                children[state] += new
                candidates += [state] if state.answer else [each for each in new if each.tip.kind != "failure"]
            if not candidates:  # The solver may still get somewhere from what stands.
                break
            states = sorted(candidates, key=lambda state: -state.value)[: self.beam]
            if states[0].answer:
                break
        for state in states:
            node = self._finish(problem, task, state)
            children[state].append(_State(node))
            if node.answer:
                break
        return conclude([_as_step(root, children)], task)

    def _expand(self, problem: str, task: Task, state: _State) -> list[_State]:
        """The rated states that follow from this one, or a failure."""
        try:
            reply = self.proposer(
                problem=problem, rule=task.step_hint, steps_so_far=state.working, fewest=1, most=self.proposals
            )
        except BranchError as error:
            return [_State(failure(error))]

        def grow(thought: str) -> _State:
            thoughts = (*state.thoughts, thought)
            ratings, failures = self._rate(problem, "\n".join(thoughts))
            said = "; ".join(f"{each.rating}: {each.reason}".rstrip(": ") for each in ratings) or "unrated"
            step = new_step("thought", thought, reply, *ratings, reason=said, children=failures)
            value = fmean([_VALUES[each.rating] for each in ratings] or [_UNRATED])
            return _State(step, thoughts, value, task.extract(thought) if stated_answer(thought) else None)

        return fan_out(grow, [thought for thought in reply.alternatives if thought not in state.thoughts])

    def _rate(self, problem: str, working: str) -> tuple[list[Call], list[Step]]:
        """The rater's replies, and its failures."""
        replies, failures = [], []
        for _ in range(self.ratings):
            try:
                replies.append(self.rater(problem=problem, steps_so_far=working, options=list(_VALUES)))
            except BranchError as error:
                failures.append(failure(error))
        return replies, failures

    def _finish(self, problem: str, task: Task, state: _State) -> Step:
        if state.answer:
            return new_step("solution", state.working, answer=state.answer)
        return try_solution(self.solver, task, opening=state.working and f"{state.working}\n", problem=problem)


def _as_step(state: _State, children: _Children) -> Step:
    """The state's step, with all that has grown from it."""
    grown = [_as_step(child, children) for child in children[state]]
    return state.tip.copy_with(children=state.tip.children + grown)
