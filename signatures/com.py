"""The roles of Chain of Methodologies. The loop replaces their instructions with those of its methodologies."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Code, Context, Line, OneOf, Opening, Stated, Working


class Select(dspy.Signature):
    """A problem is solved in steps, each by one of these methodologies."""

    problem: str = dspy.InputField()
    steps_so_far: str = dspy.InputField(default="")
    options: list[str] = dspy.InputField()
    reason: Annotated[str, Line("Next we need to")] = dspy.OutputField(
        default="", desc="one sentence on what the next step should do"
    )
    methodology: Annotated[str, OneOf("options")] = dspy.OutputField()


class _Step(dspy.Signature):
    methodologies: Annotated[str, Context()] = dspy.InputField(default="")
    problem: str = dspy.InputField()
    steps_so_far: str = dspy.InputField(default="")
    tools: str = dspy.InputField(default="", desc="functions that a program can call")


class Reason(_Step):
    """Take the next step."""

    working: Annotated[str, Working()] = dspy.OutputField()
    result: Annotated[str, Line()] = dspy.OutputField(default="", desc="a summary in one line")


class WriteProgram(_Step):
    """Take the next step with a Python program."""

    working: Annotated[str, Code()] = dspy.OutputField(desc="one Python program in a code block")
    result: Annotated[str, Line()] = dspy.OutputField(default="", desc="what it will print")


class Conclude(_Step):
    """Give the answer."""

    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()
