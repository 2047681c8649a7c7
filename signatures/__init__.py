"""One typed `dspy.Signature` for each role."""

from metareason.signatures.attempts import Solve
from metareason.signatures.com import Conclude, Reason, Select, WriteProgram
from metareason.signatures.mdtoc import Evaluate, Finish, Fix, Generate, Plan, Refine, Review

__all__ = [
    "Conclude",
    "Evaluate",
    "Finish",
    "Fix",
    "Generate",
    "Plan",
    "Reason",
    "Refine",
    "Review",
    "Select",
    "Solve",
    "WriteProgram",
]
