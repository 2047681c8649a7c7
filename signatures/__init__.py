"""One typed `dspy.Signature` for each role."""

from metareason.signatures.attempts import Reread, Solve, SolveFreely
from metareason.signatures.baselines import (
    Aggregate,
    Answer,
    Improve,
    Propose,
    Rate,
    Score,
    SolveByMethodologies,
    SolveWithHints,
)
from metareason.signatures.com import Conclude, Reason, Select, WriteProgram
from metareason.signatures.functions import CallFunction, ConfirmFit, DescribeFunction, WriteFunction
from metareason.signatures.mdtoc import Evaluate, Finish, Fix, Generate, Plan, Refine, Review

__all__ = [
    "Aggregate",
    "Answer",
    "CallFunction",
    "Conclude",
    "ConfirmFit",
    "DescribeFunction",
    "Evaluate",
    "Finish",
    "Fix",
    "Generate",
    "Improve",
    "Plan",
    "Propose",
    "Rate",
    "Reason",
    "Refine",
    "Reread",
    "Review",
    "Score",
    "Select",
    "Solve",
    "SolveByMethodologies",
    "SolveFreely",
    "SolveWithHints",
    "WriteFunction",
    "WriteProgram",
]
