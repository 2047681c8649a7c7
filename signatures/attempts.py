"""The roles that solve a whole problem in one reply."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Opening, Repeated, Solution, Stated, Working

# A typed task has the user's own instructions, and is seldom a problem of mathematics. There these words stand in
# for a role's stock sentence. Whatever an optimizer has added or rewritten is sent as it is.
_BRIEFLY = "Reason briefly first, if that helps."
TYPED_INSTRUCTIONS = {"Solve the problem step by step.": _BRIEFLY, "Solve the problem.": "Keep any reasoning short."}
READ_AGAIN = "Read the input again before you reply."


class Solve(dspy.Signature):
    """Solve the problem step by step."""

    problem: str = dspy.InputField()
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class Reread(dspy.Signature):
    """Solve the problem step by step."""

    problem: str = dspy.InputField()
    read_the_problem_again: Annotated[str, Repeated()] = dspy.InputField()
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class SolveFreely(dspy.Signature):
    """Solve the problem."""

    problem: str = dspy.InputField()
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Solution()] = dspy.OutputField()
