"""The roles of MDToC. The paper's prompts are figures that we could not read, so the words are ours."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Between, Line, Opening, Stated, Unless, Working


class Plan(dspy.Signature):
    """Plan how to solve the problem, but do not solve it. Say what is asked, then give different ways to find it."""

    problem: str = dspy.InputField()
    fewest: int = dspy.InputField(desc="least number of concepts")
    most: int = dspy.InputField(desc="greatest number of concepts")
    objective: Annotated[str, Line()] = dspy.OutputField(desc="what the question asks for")
    concepts: Annotated[list[str], Between("fewest", "most")] = dspy.OutputField(desc="one sentence each")


class Refine(dspy.Signature):
    """Explain how to apply the concept to this problem: what to work out first, and what next. Do not calculate."""

    problem: str = dspy.InputField()
    objective: str = dspy.InputField()
    concept: str = dspy.InputField()
    fewest: int = dspy.InputField(desc="least number of sub-concepts")
    most: int = dspy.InputField(desc="greatest number of sub-concepts")
    sub_concepts: Annotated[list[str], Between("fewest", "most")] = dspy.OutputField(desc="two sentences each")


class Generate(dspy.Signature):
    """Write only the next calculation towards the answer, as one sentence with its equation."""

    problem: str = dspy.InputField()
    rule: str = dspy.InputField(default="")
    plan: str = dspy.InputField(default="")
    calculations_so_far: str = dspy.InputField(default="")
    rejected: str = dspy.InputField(default="", desc="an earlier try at this calculation")
    reason: str = dspy.InputField(default="", desc="why it was rejected")
    calculation: Annotated[str, Line(), Working()] = dspy.OutputField()
    finished: bool = dspy.OutputField(default=False, desc="whether that answers the question")


class Evaluate(dspy.Signature):
    """Check the new calculation: does it use the facts of the problem rightly, and is its result right?"""

    problem: str = dspy.InputField()
    plan: str = dspy.InputField(default="")
    calculations_so_far: str = dspy.InputField(default="")
    new_calculation: str = dspy.InputField()
    correct: bool = dspy.OutputField()
    reason: Annotated[str, Line(), Unless()] = dspy.OutputField(default="", desc="if no, what is wrong")


class Fix(dspy.Signature):
    """Correct the faulty calculation. Write only that calculation, as one sentence with its equation."""

    problem: str = dspy.InputField()
    rule: str = dspy.InputField(default="")
    calculations_so_far: str = dspy.InputField(default="")
    faulty_calculation: str = dspy.InputField()
    reason: str = dspy.InputField()
    calculation: Annotated[str, Line(), Working()] = dspy.OutputField()


class Finish(dspy.Signature):
    """Finish solving the problem, step by step."""

    problem: str = dspy.InputField()
    plan: str = dspy.InputField(default="")
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class Review(dspy.Signature):
    """Several solutions gave these answers. Give the commonest. If some are equally common, give the right one."""

    problem: str = dspy.InputField(default="")
    answers: str = dspy.InputField()
    answer: Annotated[str, Line(), Working()] = dspy.OutputField(desc="as it is written above")
