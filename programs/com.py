"""Chain of Methodologies."""

from metareason.programs.methodology_loop import MethodologyLoop


class CoM(MethodologyLoop):
    """Chain of Methodologies: the methodology loop as a whole program. It takes the loop's settings.

    Our seven methodologies are Analysis, Retrieval, Coding, Validation, Reflection, Flexibility and Conclusion. We
    read the paper's "Synthesis" as Conclusion and its "Variation" as Validation.

    Example:
        >>> CoM(methodologies="mine.md", tools=[exchange_rate])(problem="What are 40 euros in yen?").answer
    """
