"""The roles that solve a whole problem in one reply."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Opening, Repeated, Solution, Stated, Working

# A typed task has the user's own instructions, and is seldom a problem of mathematics. There these words stand in
# for a role's stock sentence. Whatever an optimizer has added or rewritten is sent as it is.
REASONING_FIRST = {
    "Solve the problem step by step.": (
        'Begin with "Reasoning:" and one or two short sentences, with every step of any calculation.'
    ),
    "Solve the problem.": 'Begin with "Reasoning:" and one short sentence, with any calculation.',
}
# For a model that thinks anyway, and where demonstrations show answers alone.
REASONING_OPTIONAL = {
    "Solve the problem step by step.": "Reason briefly first, if that helps.",
    "Solve the problem.": "Be direct.",
}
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
