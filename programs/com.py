"""Chain of Methodologies."""

import dspy

from metareason.metrics import Task
from metareason.programs.core.program import MATH
from metareason.programs.core.result import Result
from metareason.programs.methodology_loop import MethodologyLoop

_PAPERS_TEMPERATURE = 0.2


class CoM(MethodologyLoop):
    """Chain of Methodologies: the methodology loop as a whole program. It takes the loop's settings.

    It samples at the paper's temperature, unless the model was given one.

    Our seven methodologies are Analysis, Retrieval, Coding, Validation, Reflection, Flexibility and Conclusion. We
    read the paper's "Synthesis" as Conclusion and its "Variation" as Validation.

    Example:
        >>> CoM(methodologies="mine.md", tools=[exchange_rate])(problem="What are 40 euros in yen?").answer
    """

    def forward(self, problem: str, task: Task = MATH, plan: str = "") -> Result:
        with dspy.context(preferred_temperature=_PAPERS_TEMPERATURE):
            return super().forward(problem, task, plan)
