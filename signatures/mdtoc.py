"""The roles of MDToC. The paper's prompts are figures that we could not read, so the words are ours."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Between, Earlier, Last, Line, Opening, Quoted, Shared, Stated, Unless, Working


class Plan(dspy.Signature):
    """Do not solve it yet. State the objective, then different mathematical concepts that could reach it."""

    problem: Annotated[str, Shared()] = dspy.InputField()
    fewest: int = dspy.InputField(desc="least number of concepts")
    most: int = dspy.InputField(desc="greatest number of concepts")
    objective: Annotated[str, Line("Find")] = dspy.OutputField(desc="what the question asks for")
    concepts: Annotated[list[str], Between("fewest", "most", "Use")] = dspy.OutputField(desc="one sentence each")


class Refine(dspy.Signature):
    """Say in words how to carry out the plan: what to find first, and what then."""

    problem: Annotated[str, Shared()] = dspy.InputField()
    plan: Annotated[str, Last()] = dspy.InputField(desc="the objective, then one concept")
    fewest: int = dspy.InputField(desc="least number of sub-concepts")
    most: int = dspy.InputField(desc="greatest number of sub-concepts")
    sub_concepts: Annotated[list[str], Between("fewest", "most", "First find")] = dspy.OutputField(
        desc="two sentences each"
    )


class Generate(dspy.Signature):
    """Write the next calculation as an equation. Is the objective then finished?"""

    problem: Annotated[str, Shared()] = dspy.InputField()
    plan: str = dspy.InputField(default="")
    rule: str = dspy.InputField(default="")
    calculations_so_far: Annotated[str, Earlier()] = dspy.InputField(default="")
    rejected: str = dspy.InputField(default="", desc="an earlier try at this calculation")
    reason: str = dspy.InputField(default="", desc="why it was rejected")
    calculation: Annotated[str, Line(), Working()] = dspy.OutputField()
    finished: bool = dspy.OutputField(default=False, desc="whether that answers the question")


class GenerateAhead(dspy.Signature):
    """Solve the problem step by step. End with "The answer is: ..." """

    problem: Annotated[str, Shared()] = dspy.InputField()
    plan: str = dspy.InputField(default="")
    calculation: Annotated[str, Working()] = dspy.OutputField(desc="every calculation, up to the answer")
    finished: bool = dspy.OutputField(default=False, desc="whether that answers the question")


class Evaluate(dspy.Signature):
    """Is the new calculation correct, and true to the facts of the problem?"""

    problem: Annotated[str, Shared()] = dspy.InputField()
    plan: str = dspy.InputField(default="")
    calculations_so_far: str = dspy.InputField(default="")
    new_calculation: Annotated[str, Quoted()] = dspy.InputField()
    correct: bool = dspy.OutputField()
    reason: Annotated[str, Line(), Unless()] = dspy.OutputField(default="", desc="if no, what is wrong")


class Fix(dspy.Signature):
    """Write the faulty calculation again, corrected, with its equation."""

    problem: Annotated[str, Shared()] = dspy.InputField()
    rule: str = dspy.InputField(default="")
    calculations_so_far: str = dspy.InputField(default="")
    faulty_calculation: str = dspy.InputField()
    reason: str = dspy.InputField()
    calculation: Annotated[str, Line(), Working()] = dspy.OutputField()


class Finish(dspy.Signature):
    """Solve the problem step by step."""

    problem: Annotated[str, Shared()] = dspy.InputField()
    plan: str = dspy.InputField(default="")
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class Review(dspy.Signature):
    """Several solutions gave these answers. Give the commonest. If some are equally common, give the right one."""

    problem: Annotated[str, Shared()] = dspy.InputField(default="")
    answers: str = dspy.InputField()
    answer: Annotated[str, Line(), Working()] = dspy.OutputField(desc="as it is written above")
