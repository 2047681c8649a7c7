"""The roles of the baselines. Neither paper prints their prompts, so the words are ours."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Aside, Between, Context, Line, OneOf, Stated, Working


class Answer(dspy.Signature):
    """Solve the problem."""

    problem: str = dspy.InputField()
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class SolveWithHints(dspy.Signature):
    """Solve the problem step by step, with the help of the hints."""

    problem: str = dspy.InputField()
    hints: Annotated[str, Aside()] = dspy.InputField()
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class SolveByMethodologies(dspy.Signature):
    """Solve the problem step by step, using those methodologies that help, in a fitting order."""

    methodologies: Annotated[str, Context()] = dspy.InputField()
    problem: str = dspy.InputField()
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class Propose(dspy.Signature):
    r"""Suggest alternatives for the one next step, each a sentence with its result. A last step has it in \boxed{}."""

    problem: str = dspy.InputField()
    rule: str = dspy.InputField(default="")
    steps_so_far: str = dspy.InputField(default="")
    fewest: int = dspy.InputField()
    most: int = dspy.InputField()
    alternatives: Annotated[list[str], Between("fewest", "most")] = dspy.OutputField()


class Rate(dspy.Signature):
    """Rate whether the steps so far can lead to the right answer."""

    problem: str = dspy.InputField()
    steps_so_far: str = dspy.InputField()
    options: list[str] = dspy.InputField()
    reason: Annotated[str, Line()] = dspy.OutputField(default="", desc="one sentence")
    rating: Annotated[str, OneOf("options")] = dspy.OutputField()


class Score(dspy.Signature):
    """Check the solution, and score it from 1 (surely wrong) to 5 (surely right)."""

    problem: str = dspy.InputField()
    solution: str = dspy.InputField()
    options: list[str] = dspy.InputField()
    reason: Annotated[str, Line()] = dspy.OutputField(default="", desc="one sentence on what is wrong, if anything")
    score: Annotated[str, OneOf("options")] = dspy.OutputField()


class Aggregate(dspy.Signature):
    """Compare the attempts, keep what is right in each, and write one solution step by step."""

    problem: str = dspy.InputField()
    attempts: str = dspy.InputField()
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()


class Improve(dspy.Signature):
    """Write the solution again step by step, and correct any mistake in it."""

    problem: str = dspy.InputField()
    solution: str = dspy.InputField()
    criticism: str = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()
