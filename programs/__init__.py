"""The four modules, the programs made of them, and the baselines."""

from metareason.programs.auto import Auto
from metareason.programs.com import CoM
from metareason.programs.concept_tree import ConceptTree
from metareason.programs.majority_review import MajorityReview
from metareason.programs.mdtoc import MDToC
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.verified_calculation import VerifiedCalculation

__all__ = ["Auto", "CoM", "ConceptTree", "MDToC", "MajorityReview", "MethodologyLoop", "VerifiedCalculation"]
