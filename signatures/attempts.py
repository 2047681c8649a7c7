"""The roles that solve a whole problem in one reply."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Opening, Stated, Working


class Solve(dspy.Signature):
    """Solve the problem step by step."""

    problem: str = dspy.InputField()
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class Reread(dspy.Signature):
    """Solve the problem step by step."""

    problem: str = dspy.InputField()
    read_the_problem_again: str = dspy.InputField()
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class SolveFreely(dspy.Signature):
    """Solve the problem."""

    problem: str = dspy.InputField()
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
