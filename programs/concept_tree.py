"""MDToC's planning phase (section 3.1 of the paper)."""

from typing import NamedTuple, Unpack

import dspy

from metareason.metrics import Task
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose
from metareason.programs.core.role import Role
from metareason.programs.core.steps import Step, record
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

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        root = self.plan(problem)
        planned = [child for child in root.children if child.kind == "concept"]
        fan_out(lambda concept: self.refine(problem, root, concept), planned)
        concepts = {c.text: [s.text for s in c.children if s.text and s.kind != "failure"] for c in planned if c.text}
        return dspy.Prediction(objective=root.text, concepts=concepts, steps=[root])

    def plan(self, problem: str) -> Step:
        """Prompt P0: the objective, with its concepts as children."""
        try:
            reply = self.planner(problem=problem, fewest=self.c_min, most=self.c_max)
        except BranchError as error:
            unguided = [Step(kind="concept", text="") for _ in range(self.c_min)]
            return Step(kind="objective", text="", children=[record("failure", str(error)), *unguided])
        root = record("objective", reply.objective, reply)
        root.children = fan_out(lambda concept: record("concept", concept), reply.concepts)
        return root

    def refine(self, problem: str, root: Step, concept: Step) -> list[Step]:
        """Prompt P1: give a concept its sub-concepts, and return them. Without a usable reply there is one, empty."""
        try:
            if concept.text:
                plan = _plan(root, concept)
                reply = self.sub_planner(problem=problem, plan=plan, fewest=self.sc_min, most=self.sc_max)
                concept.children = fan_out(lambda text: record("sub_concept", text, reply), reply.sub_concepts)
                return concept.children
        except BranchError as error:
            concept.children.append(record("failure", str(error)))
        concept.children.append(Step(kind="sub_concept", text=""))
        return concept.children[-1:]


class Branch(NamedTuple):
    """A sub-concept, and the path down to it as the roles below see it."""

    sub_concept: Step
    plan: str


def branches_of(root: Step) -> list[Branch]:
    """The branches under an objective."""
    pairs = [(concept, sub) for concept in root.children for sub in concept.children if sub.kind == "sub_concept"]
    return [Branch(sub, _plan(root, concept, sub)) for concept, sub in pairs]


def _plan(*path: Step) -> str:
    return "\n".join(step.text for step in path if step.text)
