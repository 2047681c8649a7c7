"""MDToC's planning phase (section 3.1 of the paper)."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

from metareason.metrics import Task
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, Count, configured
from metareason.programs.core.steps import Step, failure, new_step
from metareason.runtime.branches import fan_out
from metareason.runtime.errors import BranchError, InputError
from metareason.signatures import Plan, Refine

_TOKENS_AN_ITEM = 100


class ConceptTree(Program):
    """Plan a problem: its objective, the concepts that could reach it, and the sub-concepts of each.

    The result has `objective`, `concepts` (each concept's sub-concepts) and `steps` (the tree). If the planner gives
    no usable reply, the tree has `c_min` empty concepts, so that its branches can still be worked unguided.

    Args:
        c_min, c_max: The bounds on the number of concepts.
        sc_min, sc_max: The bounds on the number of sub-concepts of each.

    Example:
        >>> ConceptTree()(problem="How many primes are below 30?").concepts
    """

    is_whole = False

    @configured
    def __init__(
        self, c_min: Count = 2, c_max: Count = 3, sc_min: Count = 1, sc_max: Count = 1, **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        for name, low, high in (("c", c_min, c_max), ("sc", sc_min, sc_max)):
            if low > high:
                raise InputError(f"{name}_min ({low}) is above {name}_max ({high}).")
        self.c_min, self.c_max, self.sc_min, self.sc_max = c_min, c_max, sc_min, sc_max
        self.planner = Role("planner", Plan, reply_tokens=_TOKENS_AN_ITEM * (c_max + 1))
        self.sub_planner = Role("sub_planner", Refine, reply_tokens=_TOKENS_AN_ITEM * (sc_max + 1))

    def forward(self, problem: str, task: Task = MATH) -> Result:
        root = self.plan(problem)  # P0
        failures = [step for step in root.children if step.kind == "failure"]
        planned = [step for step in root.children if step.kind == "concept"]
        refined = fan_out(lambda concept: self.refine(problem, root, concept), planned)  # P1
        root = root.copy_with(children=failures + refined)
        concepts = {each.text: [sub.text for sub in _sub_concepts(each) if sub.text] for each in refined if each.text}
        return Result(objective=root.text, concepts=concepts, steps=[root])

    def plan(self, problem: str) -> Step:
        """The objective, with its concepts as children."""
        try:
            call = self.planner(problem=problem, fewest=self.c_min, most=self.c_max)
        except BranchError as error:
            unguided = [Step(kind="concept", text="") for _ in range(self.c_min)]
            return Step(kind="objective", text="", children=[failure(error), *unguided])
        root = new_step("objective", call.objective, call)
        return root.copy_with(children=fan_out(lambda text: new_step("concept", text), call.concepts))

    def refine(self, problem: str, root: Step, concept: Step) -> Step:
        """The concept with its sub-concepts as children. Without a usable reply it has one, which is empty."""
        unguided = Step(kind="sub_concept", text="")
        if not concept.text:
            return concept.copy_with(children=[unguided])
        try:
            call = self.sub_planner(problem=problem, plan=_plan(root, concept), fewest=self.sc_min, most=self.sc_max)
        except BranchError as error:
            return concept.copy_with(children=[failure(error), unguided])
        return concept.copy_with(children=fan_out(lambda text: new_step("sub_concept", text, call), call.sub_concepts))


class Branch(NamedTuple):
    """A sub-concept, and the path down to it as the roles below see it."""

    sub_concept: Step
    plan: str


def branches_of(root: Step) -> list[Branch]:
    """The branches under an objective."""
    return [Branch(sub, _plan(root, concept, sub)) for concept in root.children for sub in _sub_concepts(concept)]


def with_branches(root: Step, worked: Sequence[Step]) -> Step:
    """The tree with these worked sub-concepts in place of the first of its planned ones."""
    remaining = iter(worked)
    concepts = []
    for concept in root.children:
        children = [next(remaining, step) if step.kind == "sub_concept" else step for step in concept.children]
        concepts.append(concept.copy_with(children=children))
    return root.copy_with(children=concepts)


def _sub_concepts(concept: Step) -> list[Step]:
    return [step for step in concept.children if step.kind == "sub_concept"]


def _plan(*path: Step) -> str:
    return "\n".join(step.text for step in path if step.text)
