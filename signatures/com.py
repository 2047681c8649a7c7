"""The roles of Chain of Methodologies. The loop replaces their instructions with those of its methodologies."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Code, Context, Line, OneOf, Opening, Stated, Working


class _Round(dspy.Signature):
    """Every prompt opens with these, so that the roles share one prefix, and each reads its own instruction last."""

    methodologies: Annotated[str, Context()] = dspy.InputField(default="")
    problem: str = dspy.InputField()
    steps_so_far: str = dspy.InputField(default="")
    tools: str = dspy.InputField(default="", desc="functions that a program can call")


class Select(_Round):
    """Choose the methodology of the next step. This is when each is chosen:"""

    formulas: str = dspy.InputField(default="", desc="more methodologies; prefer one of these if it fits")
    options: list[str] = dspy.InputField()
    reason: Annotated[str, Line()] = dspy.OutputField(default="", desc="one sentence on what the next step must do")
    methodology: Annotated[str, OneOf("options")] = dspy.OutputField()


class _Step(_Round):
    next_step: str = dspy.InputField(default="")


class Reason(_Step):
    """Take the next step."""

    working: Annotated[str, Working()] = dspy.OutputField(desc="the working of this one step")
    result: Annotated[str, Line()] = dspy.OutputField(default="", desc="a summary of this step, in one line")


class WriteProgram(_Step):
    """Take the next step with a Python program."""

    working: Annotated[str, Code()] = dspy.OutputField(desc="one Python program in a code block, and nothing else")
    result: Annotated[str, Line()] = dspy.OutputField(default="", desc="what you expect it to print, in one line")


class Conclude(_Step):
    """Give the answer."""

    working_so_far: Annotated[str, Opening()] = dspy.InputField(default="")
    working: Annotated[str, Working()] = dspy.OutputField()
    answer: Annotated[str, Stated()] = dspy.OutputField()
