"""The roles that call a methodology's function, and those that write and describe one."""

from typing import Annotated

import dspy

from metareason.signatures.frame import Code, Line, Working


class CallFunction(dspy.Signature):
    """Call the function that calculates what the problem asks for. Do not work out the answer yourself.
    Give arguments in the function's units, and write 3.5 million as 3.5e6. If no function fits, write None."""

    functions: str = dspy.InputField()
    problem: str = dspy.InputField()
    failed_call: str = dspy.InputField(default="")
    call: Annotated[str, Working()] = dspy.OutputField(desc="only the call, on one line")


class ConfirmFit(dspy.Signature):
    """Say whether the formula calculates the very quantity that the problem asks for. Do not solve the problem."""

    formula: str = dspy.InputField()
    problem: str = dspy.InputField()
    fits: bool = dspy.OutputField()


class WriteFunction(dspy.Signature):
    """Write one general Python function for this kind of problem, named after its formula or rule, and then call it.
    Facts of the case are parameters. Constants of the rule belong inside. Return one number. For example:
    ```python
    def fuel_cost(distance_km, litres_per_100_km, price_per_litre):
        return distance_km / 100 * litres_per_100_km * price_per_litre

    fuel_cost(2.5e3, 6, 1.8)
    ```"""

    solved_problems: str = dspy.InputField(default="")
    problem: str = dspy.InputField()
    worked_solution: str = dspy.InputField(default="", desc="the function must follow it")
    earlier_try: str = dspy.InputField(default="")
    code: Annotated[str, Code()] = dspy.OutputField(desc="only the code, with no comments")


class DescribeFunction(dspy.Signature):
    """Describe the function for a handbook, in four short lines. Name no person or figure of the problem, but give
    each constant of the code. For example:
    Name: Fuel cost
    When: the cost of fuel for a journey is asked for.
    What: Divide the distance by 100, and multiply by the consumption and by the price.
    Units: distance in km, consumption in litres per 100 km; the result is money."""

    similar_problem: str = dspy.InputField(default="", desc="the description must fit it too")
    problem: str = dspy.InputField()
    code: str = dspy.InputField()
    name: Annotated[str, Line()] = dspy.OutputField()
    when: Annotated[str, Line()] = dspy.OutputField(desc="what is asked for")
    what: Annotated[str, Line()] = dspy.OutputField(desc="the rule")
    units: Annotated[str, Line()] = dspy.OutputField(default="", desc="the unit of each argument")
