"""The baselines of the two papers."""

from metareason.programs.baselines.few_shot import FewShot
from metareason.programs.baselines.graph_of_thoughts import GraphOfThoughts
from metareason.programs.baselines.sampling import CoT, SelfConsistency
from metareason.programs.baselines.single import CoTHints, MCoT, PartialSolution, ZeroShot
from metareason.programs.baselines.tree_of_thoughts import TreeOfThoughts
from metareason.programs.baselines.workflow import Workflow

__all__ = [
    "CoT",
    "CoTHints",
    "FewShot",
    "GraphOfThoughts",
    "MCoT",
    "PartialSolution",
    "SelfConsistency",
    "TreeOfThoughts",
    "Workflow",
    "ZeroShot",
]
