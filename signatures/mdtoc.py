"""The roles of MDToC. The paper's prompts are figures that we could not read, so the words are ours."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Between, Line, Opening, Stated, Working

_IN_WORDS = "saying in words how to go about it, with no calculation"


class Plan(dspy.Signature):
    """Plan the problem without solving it. State its objective, then distinct concepts.
    A concept is one detailed sentence on an approach that could reach the objective by itself."""

    problem: str = dspy.InputField()
    fewest: int = dspy.InputField()
    most: int = dspy.InputField()
    objective: Annotated[str, Line()] = dspy.OutputField(desc="what the question asks for")
    concepts: Annotated[list[str], Between("fewest", "most")] = dspy.OutputField(desc=_IN_WORDS)


class Refine(dspy.Signature):
    """Expand the plan's concept into sub-concepts, without solving the problem.
    A sub-concept is two detailed sentences on a whole way of applying the concept to this problem."""

    problem: str = dspy.InputField()
    plan: str = dspy.InputField()
    fewest: int = dspy.InputField()
    most: int = dspy.InputField()
    sub_concepts: Annotated[list[str], Between("fewest", "most")] = dspy.OutputField(desc=_IN_WORDS)


class Generate(dspy.Signature):
    """A problem is being solved one calculation at a time. Write only the calculation that comes next."""

    problem: str = dspy.InputField()
    plan: str = dspy.InputField(default="")
    rule: str = dspy.InputField(default="")
    tools: str = dspy.InputField(default="", desc="to use one, make the calculation a Python program in a code block")
    calculations_so_far: str = dspy.InputField(default="")
    state: str = dspy.InputField(default="")
    rejected: str = dspy.InputField(default="", desc="an earlier try at this calculation")
    reason: str = dspy.InputField(default="", desc="why it was rejected")
    calculation: Annotated[str, Line(), Working()] = dspy.OutputField(desc="the next step, worked out to its result")
    finished: bool = dspy.OutputField(default=False, desc="whether that result answers the question")


class Evaluate(dspy.Signature):
    """Check the new calculation, which is one step and need not finish the problem.
    It is correct if it is true to the problem, follows from the calculations so far, and has the right result."""

    problem: str = dspy.InputField()
    plan: str = dspy.InputField(default="")
    calculations_so_far: str = dspy.InputField(default="")
    new_calculation: str = dspy.InputField()
    working: Annotated[str, Working()] = dspy.OutputField(default="", desc="your own brief working of that one step")
    correct: bool = dspy.OutputField()
    reason: Annotated[str, Line()] = dspy.OutputField(default="", desc="what is wrong, if anything")


class Fix(dspy.Signature):
    """Write the faulty calculation again, corrected."""

    problem: str = dspy.InputField()
    rule: str = dspy.InputField(default="")
    calculations_so_far: str = dspy.InputField(default="")
    faulty_calculation: str = dspy.InputField()
    reason: str = dspy.InputField()
    calculation: Annotated[str, Line(), Working()] = dspy.OutputField(desc="the corrected step and its result")


class Finish(dspy.Signature):
    """Complete the solution step by step."""

    problem: str = dspy.InputField()
    plan: str = dspy.InputField(default="")
    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class Review(dspy.Signature):
    """Several solutions gave these answers. Choose the commonest, and give it as it is listed.
    If some are equally common, compare their solutions and choose the right one."""

    problem: str = dspy.InputField(default="")
    solutions: str = dspy.InputField(default="")
    answers: str = dspy.InputField()
    working: Annotated[str, Working()] = dspy.OutputField(default="")
    answer: Annotated[str, Stated()] = dspy.OutputField()
