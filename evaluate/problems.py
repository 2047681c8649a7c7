"""Fitting any examples to any DSPy module, before a model is called."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import dspy

from metareason.metrics import MathTask, Task, task_from_dict
from metareason.programs.core.program import Program, check_problem
from metareason.runtime.dspy_compat import input_keys
from metareason.runtime.errors import InputError

_NEVER_INPUTS = ("answer", "solution")


def prepare(examples: Iterable[dspy.Example | Mapping[str, Any]], program: Any = None) -> list[dspy.Example]:
    """The examples, each with a `problem` and a `task`. Raises `InputError` naming the first that is unusable.

    For a `program` that has the user's own signature, they are made from that signature's fields.
    """
    if isinstance(examples, str | dspy.Example | Mapping) or not isinstance(examples, Iterable):
        raise InputError("The examples must be a list, such as metareason.data.load(NAME or FILE) returns.")
    prepared = []
    for number, given in enumerate(examples, 1):
        try:
            prepared.append(prepare_one(given, program))
        except InputError as error:
            raise InputError(f"Example {number}: {error}") from None
    if not prepared:
        raise InputError("There are no problems to run.")
    return prepared


def prepare_one(given: Any, program: Any = None) -> dspy.Example:
    """One of them."""
    if not isinstance(given, dspy.Example | Mapping):
        raise InputError(f"It must be a dspy.Example or a dict, not {type(given).__name__}.")
    example = given if isinstance(given, dspy.Example) else dspy.Example(dict(given))
    if isinstance(program, Program) and program.interface:
        example = program.interface.example(example)
    marked = _marked_inputs(example)
    if "problem" not in example:
        texts = [example["question"]] if "question" in example else [str(example[name]) for name in marked]
        if not texts:
            raise InputError("It has no field named problem or question, and none marked as an input.")
        example = example.copy(problem=texts[0] if len(texts) == 1 else "\n\n".join(texts)).with_inputs(*marked)
    check_problem(example["problem"])
    if not isinstance(task := example.get("task"), Task):
        task = task_from_dict(task) if isinstance(task, dict) else MathTask()
        example = example.copy(task=task).with_inputs(*marked)
    return example


class Caller:
    """Calls a module with those of an example's inputs that it takes. It is never given the answer or the solution."""

    def __init__(self, program: dspy.Module) -> None:
        if not isinstance(program, dspy.Module):
            raise InputError(f"The program must be a dspy.Module, such as metareason.MDToC(), not {program!r}.")
        self.program = program
        self._inputs = _inputs_of(program)

    def requires(self, name: str) -> bool:
        return self._inputs.get(name, False)

    def arguments(self, example: dspy.Example) -> dict[str, Any]:
        marked = _marked_inputs(example)
        if not self._inputs:
            return {name: example[name] for name in marked or ["problem"]}
        offered = [name for name in (*marked, "problem", "task") if name in example]
        given = {name: example[name] for name in self._inputs if name in offered}
        missing = [name for name, required in self._inputs.items() if required and name not in given]
        if len(missing) == 1 and given.keys() <= {"task"}:  # Its one input is the problem, by whatever name.
            return {**given, missing[0]: example["problem"]}
        if missing:
            kind = type(self.program).__name__
            raise InputError(f"{kind} needs {', '.join(missing)}, which the examples do not mark as inputs.")
        return given

    def __call__(self, example: dspy.Example) -> Any:
        return self.program(**self.arguments(example))


def _marked_inputs(example: dspy.Example) -> list[str]:
    marked = input_keys(example)
    return [name for name in example.keys() if name in marked and name not in _NEVER_INPUTS]  # noqa: SIM118


def _inputs_of(program: dspy.Module) -> dict[str, bool]:
    """A module's inputs, and whether each is required. Empty if it takes whatever it is given."""
    # DSPy's own modules take any keyword, and name their inputs in a signature.
    signature = vars(program).get("signature") or getattr(vars(program).get("predict"), "signature", None)
    forward = getattr(type(program), "forward", None)
    if forward is None:
        raise InputError(f"{type(program).__name__} has no forward method.")
    _, *parameters = inspect.signature(forward).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    if named or not hasattr(signature, "input_fields"):
        return {each.name: each.default is each.empty for each in named}
    return {name: field.is_required() for name, field in signature.input_fields.items()}  # type: ignore[union-attr]
