"""Training examples as rows that a program's predictors can show, without running it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dspy

from metareason.evaluate.problems import Caller, as_given
from metareason.optimize.training import chosen_predictors
from metareason.programs.core.briefing import Briefing
from metareason.programs.core.demos import demos_for
from metareason.programs.core.examples import Row
from metareason.programs.core.program import Program, pose
from metareason.programs.core.role import Role, roles
from metareason.programs.storage.learned import modules_of
from metareason.runtime.errors import InputError


class LabelledRows:
    """The labelled rows of each of a program's chosen predictors.

    Attributes:
        groups: The predictors' names. Those that solve the same whole problem, as `Auto`'s do, share their rows.
    """

    def __init__(self, program: dspy.Module, names: Sequence[str] | None) -> None:
        self.predictors, self._call = chosen_predictors(program, names), Caller(program)
        self._owners: dict[int, Caller] = {}  # The outermost of our programs that holds each role.
        for _, module in modules_of(program):
            if isinstance(module, Program) and module.is_whole:
                call = self._call if module is program else Caller(module)
                self._owners = dict.fromkeys(map(id, roles(module)), call) | self._owners
        groups = defaultdict(list)
        for name, predictor in self.predictors.items():
            owner = self._owners.get(id(predictor))
            groups[owner if owner and answers_whole_problem(predictor) else name].append(name)
        self.groups = [tuple(group) for group in groups.values()]

    def rows(self, group: tuple[str, ...], examples: Sequence[dspy.Example]) -> dict[int, Row]:
        """The row of each example that has one, by the example's place."""
        predictor = self.predictors[group[0]]
        if not isinstance(predictor, Role):
            rows = (self._fields_row(group[0], example) for example in examples)
        elif id(predictor) in self._owners and answers_whole_problem(predictor):
            rows = (self._problem_row(self._owners[id(predictor)], example) for example in examples)
        else:
            return {}
        return {place: row for place, row in enumerate(rows) if row}

    def gold_outputs(self, name: str, example: dspy.Example) -> dict[str, Any]:
        """The example's labels that a user's predictor writes."""
        predictor = self.predictors[name]
        outputs = {} if isinstance(predictor, Role) else predictor.signature.output_fields
        return {field: value for field, value in self._call.labels(example).items() if field in outputs}

    def is_all_that_is_written(self, example: dspy.Example) -> bool:
        """Whether the rows hold every field of every predictor, so that running the program would add nothing."""
        for group in self.groups:
            row = self.rows(group, [example]).get(0, {})
            if not self.predictors[group[0]].signature.fields.keys() <= row.keys():
                return False
        return True

    def _problem_row(self, owner: Caller, example: dspy.Example) -> Row | None:
        """The problem as our roles get it, with its labels and any reference solution."""
        with suppress(InputError):  # A user's module may ask its part something else.
            own = example if owner is self._call else owner.prepare(example)
            labels, solution = owner.labels(own), as_given(own).get("solution")
            if owner.interface:
                inputs = owner.arguments(own)
                problem, attached = owner.interface.pose(inputs)
                is_whole = not (attached or owner.interface.task_for(inputs).turns)  # A row holds only text.
                return {**labels, "problem": problem} if labels and is_whole else None
            # A Game of 24 is labelled only `24`, which is no answer to show.
            if "answer" in labels and not own.task.violation(own.answer):
                working = {"working": solution} if solution and isinstance(solution, str) else {}
                return {"problem": pose(own.problem, own.task), **working, "answer": own.answer}
        return None

    def _fields_row(self, name: str, example: dspy.Example) -> Row | None:
        """The example's fields that a user's predictor has, if there are both an input and a label among them."""
        signature, arguments = self.predictors[name].signature, self._call.arguments(example)
        inputs = {field: arguments[field] for field in signature.input_fields if field in arguments}
        if len(arguments) == len(signature.input_fields) == 1:  # A module may pass its one input on by another name.
            inputs = dict(zip(signature.input_fields, arguments.values(), strict=True))
        gold = self.gold_outputs(name, example)
        written = {field: value for field, value in as_given(example).items() if field in signature.output_fields}
        return inputs | written | gold if inputs and gold else None


def answers_whole_problem(predictor: dspy.Predict) -> bool:
    """Whether it is one of our roles, and can show an example that has only a problem and its answer."""
    example = {"problem": "What is 1 + 1?", "answer": "2"}
    if not isinstance(predictor, Role):
        return False
    return any("working" in demo for demo in demos_for(predictor.signature, [example], Briefing()))
