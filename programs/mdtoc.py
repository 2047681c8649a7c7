"""MDToC: a tree of concepts, worked out in verified calculations and settled by a vote."""

from collections.abc import Callable
from typing import Literal, Unpack

import dspy

from metareason.metrics import Task, vote
from metareason.programs.concept_tree import Branch, ConceptTree, branches_of
from metareason.programs.core.chains import Chain, Levels, Search
from metareason.programs.core.interpreter import GivenTools
from metareason.programs.core.program import Common, Count, Program, Spare, configured, metered, pose, why_unanswered
from metareason.programs.core.role import Role
from metareason.programs.core.solutions import MOST_REPAIRS, attempt, finished_nodes
from metareason.programs.core.steps import Step, record
from metareason.programs.majority_review import MajorityReview
from metareason.programs.verified_calculation import RefutedError, VerifiedCalculation
from metareason.runtime.branches import fan_out
from metareason.runtime.errors import BranchError
from metareason.signatures import Finish

PRESETS = {
    "math": {"c_min": 2, "c_max": 3, "sc_min": 1, "sc_max": 2, "c_s": 2, "t": 10},
    "game24": {"c_min": 1, "c_max": 1, "sc_min": 1, "sc_max": 1, "c_s": 10, "t": 4},
    "small": {"c_min": 2, "c_max": 3, "sc_min": 1, "sc_max": 1, "c_s": 1, "t": 3},
}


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
        backtracks: Spare = 8,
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
        self.solver = Role("solver", Finish, retry_cut_off=False)
        self.review = MajorityReview(faithful)

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        [root] = self.tree(problem=problem, task=task).steps  # 3.1
        stopped = self._work(lambda branch: self.monitor(problem, task, branch), root, task)  # 3.2
        return self._conclude(problem, task, root, stopped)  # 3.3

    def monitor(self, problem: str, task: Task, branch: Branch) -> None:
        """Section 3.2: grow chains of calculations under one sub-concept, and have the solver finish them."""
        listing = bool(task.listing_hint("")) and self.c_s > 1 and not self.faithful  # Ours: one call lists several.

        def grow(chain: Chain) -> list[Chain] | Step:
            try:
                if listing:
                    return self.calculation.branch_out(problem, task, branch.sub_concept.text, chain, self.c_s)
                return [self.calculation.extend(problem, task, branch.plan, chain)]
            except BranchError as error:
                return record("failure", str(error), rejected=error.rejected if isinstance(error, RefutedError) else [])

        tree: Levels | Search = Levels(Chain(branch.sub_concept), self.c_s, self.t)
        if not self.faithful:
            start = Chain(branch.sub_concept, check=task.check_step(""))  # An empty step shows the opening state.
            tree = Search(start, self.c_s, self.t, self.backtracks, listing)
        for parents in tree:
            for parent, grown in zip(parents, fan_out(grow, parents), strict=True):
                if isinstance(grown, Step):
                    parent.tip.children.append(grown)
                else:
                    tree.add(parent, grown)
        fan_out(lambda chain: self._finish(problem, task, branch.plan, chain), tree.ends())

    def _finish(self, problem: str, task: Task, plan: str, chain: Chain) -> None:
        """End a chain in a finished node."""
        working = "".join(f"{calculation}\n" for calculation in chain.calculations)
        if chain.check.answer:
            chain.tip.children.append(record("solution", working.strip(), answer=chain.check.answer))
            return
        repairs = 0 if self.faithful else MOST_REPAIRS
        node = attempt(self.solver, task, repairs=repairs, opening=working, problem=problem, plan=plan)
        chain.tip.children.append(node)
        if node.kind == "failure" and chain.finished:  # Its last calculation is the best answer so far.
            chain.tip.children.append(record("solution", working.strip(), answer=task.extract(working)))

    def _work(self, monitor: Callable[[Branch], None], root: Step, task: Task) -> str:
        """Monitor every branch, and say why that ended. Ours: two at first, then one by one until the vote is safe."""
        branches = branches_of(root)
        first = len(branches) if self.faithful else 2
        fan_out(monitor, branches[:first])
        for done in range(first, len(branches)):
            count = vote([node.answer for node in finished_nodes(root)], task)
            safe = count.settled or count.lead > self.c_s * (len(branches) - done)
            if safe and not self.min_confidence:
                return "the vote was settled"
            fan_out(monitor, [branches[done]], start=done)
        return "finished"

    def _conclude(self, problem: str, task: Task, root: Step, stopped: str) -> dspy.Prediction:
        """Section 3.3: the vote of the finished nodes."""
        finished = finished_nodes(root)
        answers, solutions = [node.answer for node in finished], [node.text for node in finished]
        result = self.review(answers=answers, problem=problem, task=task, solutions=solutions)
        root.credit()
        result.steps = [root, *result.steps]
        result.stopped = stopped if result.answer else why_unanswered(result.steps)
        return result
