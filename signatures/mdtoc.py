"""The roles of MDToC. The paper's prompts are figures that we could not read, so the words are ours."""

from typing import Annotated

import dspy

from metareason.metrics.game24_task import ONE_MOVE, TWO_MOVES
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


# The generator's instruction where one call lists several steps.
LIST_STEPS = "List different steps that could come next. Each starts afresh from the same state."

# Its worked examples for the Game of 24, one for each rule.
GAME24_LISTINGS = (
    dspy.Example(
        rule=ONE_MOVE,
        state="The numbers left are 3 5 7 13.",
        calculation="5 + 3 = 8\n13 - 7 = 6\n7 * 3 = 21\n13 - 5 = 8\n7 + 5 = 12\n5 - 3 = 2\n13 + 3 = 16\n7 - 3 = 4",
    ),
    dspy.Example(
        rule=TWO_MOVES,
        state="The numbers left are 2 5 7.",
        calculation="5 * 2 = 10, 10 + 7 = 17\n7 - 2 = 5, 5 * 5 = 25\n7 + 5 = 12, 12 * 2 = 24\n7 * 2 = 14, 14 + 5 = 19\n"
        "5 - 2 = 3, 3 * 7 = 21",
    ),
)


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
