"""Fitting any examples to any DSPy module, before a model is called."""

import copy
import functools
import hashlib
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import dspy

from metareason.evaluate.fields import FieldsTask, as_text, field_task, spell
from metareason.metrics import MathTask, Task, task_from_dict
from metareason.programs.core.program import MATH, Program, check_problem
from metareason.programs.core.result import Result
from metareason.programs.storage.learned import predictors_of
from metareason.runtime.budget import Budget
from metareason.runtime.dspy_compat import annotation_allows_none, input_keys
from metareason.runtime.errors import InputError

_GIVEN = "dspy_given"  # DSPy leaves a field with this prefix out of an example's keys.
_GOLD = ("answer", "solution")
_WORKING = ("solution", "reasoning")
_ABOUT_THE_PROBLEM = ("id", "problem", "task", "subject", "level", "solution")
_LONGEST_VALUE = 2000


def prepare(examples: Iterable[dspy.Example | Mapping[str, Any]], program: Any = None) -> list[dspy.Example]:
    """Prepare each example as `prepare_one` does. Raises `InputError` naming the first that is unusable."""
    if isinstance(examples, str | dspy.Example | Mapping) or not isinstance(examples, Iterable):
        raise InputError("The examples must be a list, such as metareason.data.load(NAME or FILE) returns.")
    call, prepared = _caller_of(program), []
    for number, given in enumerate(examples, 1):
        try:
            prepared.append(call.prepare(given))
        except InputError as error:
            raise InputError(f"Example {number}: {error}") from None
    if not prepared:
        raise InputError("There are no problems to run.")
    return prepared


def prepare_one(given: Any, program: Any = None) -> dspy.Example:
    """An example with what a record needs: its inputs as one `problem`, its labels as one `answer`, and their `task`.

    These three take the place of any fields of the same names. `as_given` returns the example as it was.
    With no `program`, an example is read as our programs read it, and one that is already prepared stays as it is.
    """
    return _caller_of(program).prepare(given)


def as_given(example: dspy.Example) -> dspy.Example:
    """The user's own example, from which this one was prepared."""
    return example.get(_GIVEN, example)


def as_one_problem(given: dspy.Example) -> dspy.Example:
    """An example as a program without a signature reads it: with a `problem`, a `task` and perhaps an `answer`."""
    names = [name for name in ("problem", "question") if name in given][:1]
    names = names or [name for name in _marked(given) if name not in _GOLD]
    problem = given[names[0]] if len(names) == 1 else "\n\n".join(str(given[name]) for name in names)
    return given.copy(problem=problem, task=_task_in(given) or MATH)


def with_problem_budget(program: dspy.Module, budget: Budget) -> dspy.Module:
    """A shallow copy of any module, which a `Solver` holds to this budget on each problem."""
    bounded = copy.copy(program)
    bounded.callbacks = getattr(program, "callbacks", [])  # DSPy leaves them out of a copy.
    bounded.metareason_budget = budget
    return bounded


def problem_budget(program: dspy.Module) -> Budget:
    """The budget that `with_problem_budget` gave a module, or one without limits."""
    return vars(program).get("metareason_budget") or Budget()


class Caller:
    """Calls a module with those of an example's inputs that it takes, and knows which fields it should produce.

    A field named `answer` or `solution` is an input only where the example, or else a signature, marks it as one.

    Attributes:
        interface: The user's signature, if the program is one of ours and has one.
    """

    def __init__(self, program: dspy.Module) -> None:
        if not isinstance(program, dspy.Module):
            raise InputError(f"The program must be a dspy.Module, such as metareason.MDToC(), not {program!r}.")
        self.program = program
        self.interface = program.interface if isinstance(program, Program) else None
        self._takes_problem = isinstance(program, Program) and not self.interface
        named, self._takes_more = parameters_of(program)
        self._signature = self.interface.signature if self.interface else None if named else _signature_of(program)
        self._inputs = {each.name: each.default is each.empty for each in named}
        self._output_types: dict[str, Any] = {"answer": str} if self._takes_problem else {}
        if self._signature:
            self._inputs = {name: field.is_required() for name, field in self._signature.input_fields.items()}
            self._output_types = {name: field.annotation for name, field in self._signature.output_fields.items()}

    def __call__(self, example: dspy.Example) -> Any:
        return self.program(**self.arguments(example))

    @property
    def output_names(self) -> list[str]:
        """The outputs that the program declares. A user's own module declares none."""
        return list(self._output_types)

    def requires(self, name: str) -> bool:
        """Whether the program cannot be called without this input."""
        return self._inputs.get(name, False)

    def may_be_none(self, name: str) -> bool:
        """Whether None is a value of this output, and not the lack of one."""
        return annotation_allows_none(self._output_types.get(name, str))

    def arguments(self, example: dspy.Example) -> dict[str, Any]:
        """What the program is called with. Raises `InputError` if the example lacks an input."""
        given = as_given(example)
        arguments = {name: given[name] for name in self._input_names(given)}
        if self._takes_problem or _task_in(given) or "task" not in arguments:  # Else it is an input like any other.
            arguments.pop("task", None)
            if not self._signature and "task" in (self._inputs or _marked(given)):
                arguments["task"] = _task_in(given) or MATH
        missing = [name for name, required in self._inputs.items() if required and name not in arguments]
        has_input = not all(isinstance(value, Task) for value in arguments.values())
        if not has_input and (len(missing) < 2 or self.interface):
            # Its one input is the problem, by whatever name. One of ours takes that text for all its inputs.
            name = missing[0] if len(missing) == 1 else "problem"
            if not ("problem" in given or "question" in given or _marked(given)):
                wanted = " or ".join(dict.fromkeys([name, "problem", "question"]))
                raise InputError(f"It has no field named {wanted}, and none marked as an input.")
            if missing or name in self._inputs or not self._inputs:
                return arguments | {name: as_one_problem(given).problem}
        if missing:
            kind = type(self.program).__name__
            raise InputError(f"{kind} needs {', '.join(missing)}, which the examples do not mark as inputs.")
        return arguments

    def labels(self, example: dspy.Example, outputs: Iterable[str] = ()) -> dict[str, Any]:
        """An example's gold fields. A module without a signature shows which they are only by its `outputs`.

        Until it has, they are taken to be `answer` and the outputs of its predictors, or else all that are no inputs.
        """
        given, inputs = as_given(example), self.arguments(example)
        known = {name: value for name, value in given.items() if value is not None or self.may_be_none(name)}
        known = {name: value for name, value in known.items() if name not in inputs}
        if self._output_types:
            guesses = [[*self._output_types], ["answer"]]
        else:
            others = [name for name in known if name not in _ABOUT_THE_PROBLEM]
            guesses = [[*outputs], ["answer", *(name for name in self._inner_outputs if name in others)], others]
        for guess in guesses:
            found = [name for name in guess if name in known]
            if "answer" in found and _task_in(given) and not self._signature:  # Its task says what the answer is.
                found = ["answer"]
            # Working is compared only where it is all that was asked for.
            if found := [name for name in found if name not in _WORKING] or (found if len(guess) == 1 else []):
                return {name: known[name] for name in found}
        return {}

    def outputs(self, returned: Any) -> dict[str, Any]:
        """The fields that the program produced, by name, without those that our modules add about their work."""
        if not isinstance(returned, dspy.Example | dict):
            return {"answer": returned}
        if self._output_types and (self._signature or isinstance(returned, Result)):
            return {name: returned[name] for name in self._output_types if name in returned}
        ours = {*Result().keys(), "attempts", "reasoning"} - {"answer"} if isinstance(returned, Result) else set()
        typed = returned.typed_outputs if isinstance(returned, Result) else {}
        if typed:  # A user's module may have added fields to it.
            ours = {*ours, "answer"}
        return typed | {name: value for name, value in returned.items() if name not in ours}

    def prepare(self, given: Any) -> dspy.Example:
        """Prepare an example for this program, as `prepare_one` describes."""
        if not isinstance(given, dspy.Example | Mapping):
            raise InputError(f"It must be a dspy.Example or a dict, not {type(given).__name__}.")
        if _GIVEN in given and isinstance(self.program, _Unknown):
            return given
        given = as_given(given) if isinstance(given, dspy.Example) else dspy.Example(dict(given))
        arguments = self.arguments(given)
        if not _marked(given) and all(name in given for name in arguments if name != "task"):
            given = given.with_inputs(*(name for name in arguments if name in given))
        example = given.copy(problem=self._problem(given, arguments), **{_GIVEN: given})
        return self.with_gold(example, self.labels(given)).with_inputs(*_marked(given))

    def with_gold(self, example: dspy.Example, gold: Mapping[str, Any]) -> dspy.Example:
        """The example with these labels as its `answer`, and the `task` that compares outputs with them."""
        own = _task_in(as_given(example))
        math = own if type(own) is MathTask else MATH
        tasks = {name: field_task(name, value, self._output_types.get(name), math) for name, value in gold.items()}
        task: Task
        if self.interface and (len(self._output_types) == 1 or not gold.keys() & self._output_types):
            task = self.interface.task
        elif not self.interface and (not gold or (own and gold.keys() == {"answer"})):
            task = own or MATH
        elif self.interface or len(gold) > 1:
            task = FieldsTask(fields=tuple(tasks.items()))
        else:
            (task,) = tasks.values()
        return example.copy(task=task, answer=spell(task, gold) if gold else None)

    @functools.cached_property
    def _inner_outputs(self) -> list[str]:
        return [name for each in predictors_of(self.program).values() for name in each.signature.output_fields]

    def _input_names(self, given: dspy.Example) -> list[str]:
        """The example's fields that the program takes under their own names."""
        marked = _marked(given)
        if not self._inputs:
            return marked
        if not marked:
            return [name for name in self._inputs if name in given and (self._signature or name not in _GOLD)]
        names = [name for name in self._inputs if name in given and name in (*marked, "problem")]
        if self._takes_more and not (self._signature or self._takes_problem):
            names += [name for name in marked if name not in (*names, "problem", "task")]
        return names

    def _problem(self, given: dspy.Example, arguments: Mapping[str, Any]) -> str:
        """The inputs as one text, by which records show a problem and tell it from the others."""
        inputs = {name: value for name, value in arguments.items() if not isinstance(value, Task)}
        if self.interface:
            text, attached = self.interface.pose(inputs)
            check_problem(text)
            unseen = [*attached, *self.interface.task_for(inputs).turns]
            return f"{text}\n{_digest(as_text(unseen))}" if unseen else text
        first = next(iter(inputs.values()), "")
        if self._takes_problem and "problem" in inputs:
            check_problem(inputs["problem"])
            return inputs["problem"]
        if len(inputs) > 1:
            return "\n\n".join(f"{name}: {_shown(value)}" for name, value in inputs.items())
        if "problem" in given and isinstance(first, str | None):
            check_problem(first or "")
        return _shown(first)


class _Unknown(Program):
    """Stands in for the program where none is named."""

    def forward(self, problem: str, task: Task = MATH) -> Result:
        raise NotImplementedError


def _caller_of(program: Any) -> Caller:
    return Caller(_Unknown() if program is None else program)


def _marked(example: dspy.Example) -> list[str]:
    marked = input_keys(example)
    return [name for name in example.keys() if name in marked]  # noqa: SIM118


def _task_in(example: dspy.Example) -> Task | None:
    """The example's task. A user's field of that name may hold anything else."""
    task = example.get("task")
    if isinstance(task, dict) and task.keys() & {"kind", "class"}:
        return task_from_dict(task)
    return task if isinstance(task, Task) else None


def _shown(value: Any) -> str:
    """An input as text. Of a large one that is not text, such as an image, only the start and a hash are kept."""
    text = as_text(value)
    return text if isinstance(value, str) or len(text) <= _LONGEST_VALUE else f"{text[:200]}… {_digest(text)}"


def _digest(text: str) -> str:
    return f"#{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"


def _signature_of(program: dspy.Module) -> Any:
    """DSPy's own modules take any keyword, and name their fields in a signature."""
    signature = vars(program).get("signature") or getattr(vars(program).get("predict"), "signature", None)
    return signature if hasattr(signature, "input_fields") else None


def parameters_of(program: dspy.Module) -> tuple[list[inspect.Parameter], bool]:
    """The named parameters of `forward`, and whether it takes other keywords too."""
    forward = getattr(type(program), "forward", None)
    if forward is None:
        raise InputError(f"{type(program).__name__} has no forward method.")
    _, *parameters = inspect.signature(forward).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    return named, any(each.kind is each.VAR_KEYWORD for each in parameters)
