"""MDToC: a tree of concepts, worked out in verified calculations and settled by a vote."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Unpack

from metareason.metrics import Task
from metareason.metrics.voting import SETTLING_LEAD
from metareason.programs.chains import Chain, ChainTree, DepthFirst, Levels
from metareason.programs.concept_tree import Branch, ConceptTree, branches_of, with_branches
from metareason.programs.core.attempts import Attempt, make_attempt, normalized
from metareason.programs.core.interpreter import GivenTools
from metareason.programs.core.policy import plain_policy
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result, unanswered
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, Count, CountOrZero, configured
from metareason.programs.core.solutions import try_solution
from metareason.programs.core.steps import Step, failure, new_step
from metareason.programs.core.unchecked import UncheckedTask
from metareason.programs.majority_review import MajorityReview
from metareason.programs.verified_calculation import RefutedError, VerifiedCalculation
from metareason.runtime.branches import fan_out
from metareason.runtime.errors import BranchError, StopReason
from metareason.signatures import Finish

PRESETS = {
    "math": {"c_min": 2, "c_max": 3, "sc_min": 1, "sc_max": 2, "c_s": 2, "t": 10},
    "game24": {"c_min": 1, "c_max": 1, "sc_min": 1, "sc_max": 1, "c_s": 10, "t": 4},
    "small": {"c_min": 2, "c_max": 3, "sc_min": 1, "sc_max": 1, "c_s": 1, "t": 3},
}


class WorkedBranch(NamedTuple):
    """A sub-concept with the calculations that grew under it, and an attempt for each of its finished nodes."""

    sub_concept: Step
    attempts: list[Attempt]


class MDToC(Program):
    """Plan a concept tree, grow verified calculations under each sub-concept, and vote on the finished nodes.

    Args:
        preset: `math` and `game24` are the paper's settings; `small` is the same method on a smaller tree.
        c_min, c_max, sc_min, sc_max: The bounds on concepts and sub-concepts. None is the preset's.
        c_s, t: The calculations of an iteration, and the iterations. None is the preset's.
        backtracks: The further iterations that the search may spend after going back.
        attempts, strict, tools: As for `VerifiedCalculation`.
        faithful: Leave out all that is ours: the checks, the tools, the search, counting in code and the early stop.

    Example:
        >>> MDToC(preset="math", faithful=True)(problem="How many primes are below 30?").answer
    """

    @configured
    def __init__(
        self,
        preset: Literal["small", "math", "game24"] = "small",
        *,
        c_min: Count | None = None,
        c_max: Count | None = None,
        sc_min: Count | None = None,
        sc_max: Count | None = None,
        c_s: Count | None = None,
        t: Count | None = None,
        backtracks: CountOrZero = 8,
        attempts: Count = 2,
        faithful: bool = False,
        strict: bool = False,
        tools: GivenTools = None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        size = {name: self.settings[name] or value for name, value in PRESETS[preset].items()}
        self.settings.update(size)
        self.c_s, self.t, self.backtracks, self.faithful = size["c_s"], size["t"], backtracks, faithful
        self.tree = ConceptTree(size["c_min"], size["c_max"], size["sc_min"], size["sc_max"])
        self.calculation = VerifiedCalculation(attempts, faithful, strict, tools=tools)
        if preset == "game24" and self.c_s > 1 and not faithful:
            self.calculation.generator.start_with_game24()
        self.solver = Role("solver", Finish, retry_cut_off=False)
        self.review = MajorityReview(faithful)

    def working_task(self, task: Task) -> Task:
        return UncheckedTask.of(task, with_tools=False) if self.faithful else task

    def highest_confidence(self) -> float:
        nodes = self.tree.c_max * self.tree.sc_max * self.c_s
        if self.faithful:  # Chains may end in every iteration.
            nodes *= self.t
        return plain_policy().highest_confidence(self.most_votes(nodes, different=nodes))

    def forward(self, problem: str, task: Task = MATH) -> Result:
        [root] = self.tree(problem=problem, task=task).steps  # 3.1
        branches = branches_of(root)
        worked: list[WorkedBranch] = []
        attempts: list[Attempt] = []
        while wave := self._next_branches(branches[len(worked) :], attempts, task, is_first=not worked):
            worked += fan_out(lambda branch: self.monitor(problem, task, branch), wave, start=len(worked))  # 3.2
            attempts = [attempt for each in worked for attempt in each.attempts]
        review = self.review(answers=attempts, problem=problem, task=task)  # 3.3

        steps = [with_branches(root, [each.sub_concept for each in worked]), *review.steps]
        if review.answer is None:
            return unanswered(steps, task)
        result = Result(review, steps=steps, stopped="finished")
        if len(worked) < len(branches):
            result.stopped = "the vote was settled"
            result.stop_reason = StopReason.PROVED if task.proves(review.answer) else StopReason.SETTLED
        return result

    def lists_steps(self, task: Task) -> bool:
        """Ours: whether one call of the generator lists several steps, as it does where the task says how."""
        return self.c_s > 1 and not self.faithful and bool(task.listing_hint(""))

    def monitor(self, problem: str, task: Task, branch: Branch) -> WorkedBranch:
        """Section 3.2: grow chains of calculations under one sub-concept, and have the solver finish them."""
        listing = self.lists_steps(task)
        # A listing is shown the sub-concept alone.
        how = {"plan": branch.sub_concept.text, "alternatives": self.c_s} if listing else {"plan": branch.plan}

        def grow(chain: Chain) -> list[Chain | Step]:
            try:
                result = self.calculation(problem=problem, task=task, previous=chain.calculations, **how)
            except BranchError as error:
                return [failure(error, rejected=error.rejected if isinstance(error, RefutedError) else [])]
            return [
                step if step.kind == "failure" else chain.extended(step, result.finished, task) for step in result.steps
            ]

        def finish(chain: Chain) -> Attempt:
            return make_attempt("chain", lambda: self._finish(problem, task, branch.plan, chain), task)

        tree = self._chain_tree(Chain(branch.sub_concept, (), task.check_step("")), listing)
        for parents in tree:
            for parent, grown in zip(parents, fan_out(grow, parents), strict=True):
                for child in grown:
                    if isinstance(child, Step):
                        tree.add_leaf(parent, child)
                    else:
                        tree.add(parent, child)
        attempts = fan_out(finish, tree.ends())
        for chain, attempt in zip(tree.ends(), attempts, strict=True):
            for step in attempt.steps:
                tree.add_leaf(chain, step)
        return WorkedBranch(tree.as_step(), attempts)

    def _chain_tree(self, root: Chain, listing: bool) -> ChainTree:
        if self.faithful:
            return Levels(root, self.c_s, self.t)
        return DepthFirst(root, self.c_s, self.t, self.backtracks, listing)

    def _finish(self, problem: str, task: Task, plan: str, chain: Chain) -> list[Step]:
        """End a chain in a finished node."""
        working = "".join(f"{calculation}\n" for calculation in chain.calculations)
        if chain.check.answer:
            return [new_step("solution", working.strip(), answer=chain.check.answer)]
        node = try_solution(self.solver, task, checked=True, opening=working, problem=problem, plan=plan)
        if node.kind == "failure" and chain.finished:  # Its last calculation is the best answer so far.
            return [node, new_step("solution", working.strip(), answer=task.extract(working))]
        return [node]

    def _next_branches(
        self, left: list[Branch], attempts: Sequence[Attempt], task: Task, *, is_first: bool
    ) -> list[Branch]:
        """The paper works every branch. Ours: two at first, then one at a time until the vote is safe."""
        if self.faithful or self.min_confidence:
            return left
        if is_first:
            return left[:2]
        out_of_reach = self.c_s * len(left) + 1
        policy = plain_policy(lead=min(SETTLING_LEAD, out_of_reach))
        return [] if policy.reason_to_stop(normalized(attempts, task)) else left[:1]
