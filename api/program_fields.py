"""The inputs and outputs of any program, as tables, requests and the terminal see them."""

import inspect
import json
from contextlib import suppress
from typing import Any, get_type_hints

import dspy
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from metareason.data.fields import Fields
from metareason.evaluate.problems import parameters_of
from metareason.evaluate.records import Record
from metareason.programs.core.program import Program
from metareason.programs.core.role import Role
from metareason.runtime.dspy_compat import annotation_allows_none


def fields_of(program: dspy.Module) -> Fields | None:
    """A program's own inputs and outputs, or None if it takes a `problem` and gives an `answer`.

    A user's module takes the parameters of its `forward`. One with no annotation has the type that the module's
    predictors give to an input of that name.
    """
    if isinstance(program, Program):
        if program.interface is None:
            return None
        signature = program.interface.signature
        return Fields(signature.input_fields, signature.output_fields, takes_one_text=True)
    named, _ = parameters_of(program)
    if not named:
        return _wrapped_fields(program)
    signatures = _inner_signatures(program)
    known = {name: field for each in reversed(signatures) for name, field in each.input_fields.items()}
    types = {name: field.rebuild_annotation() for name, field in known.items()}
    with suppress(NameError):  # An annotation may name something that is imported only for a type checker.
        types |= get_type_hints(type(program).forward, include_extras=True)
    inputs = {each.name: _input(each, types.get(each.name, Any)) for each in named}
    if "task" in inputs and len(inputs) > 1 and inputs["task"].annotation is not str:
        del inputs["task"]  # It is the `Task` that a run supplies.
    outputs = {name: field for each in signatures for name, field in _outputs(each).items() if name not in inputs}
    return Fields(inputs, outputs, declared=False)


def _wrapped_fields(program: dspy.Module) -> Fields | None:
    """The fields of a module that takes any keyword, as DSPy's own do: those of its signature, or of what it wraps."""
    parts = vars(program)
    if hasattr(parts.get("signature"), "input_fields"):
        return Fields(parts["signature"].input_fields, _outputs(parts["signature"]))
    wrapped = [part for part in parts.values() if isinstance(part, dspy.Module)]
    return fields_of(wrapped[0]) if len(wrapped) == 1 else None


def _inner_signatures(program: dspy.Module) -> list[type[dspy.Signature]]:
    """The signatures that the user wrote for a module's parts."""
    signatures = []
    for _, part in program.named_sub_modules():
        if isinstance(part, Program) and part.interface:
            signatures.append(part.interface.signature)
        elif isinstance(part, dspy.Predict) and not isinstance(part, Role):
            signatures.append(part.signature)
    return signatures


def _outputs(signature: type[dspy.Signature]) -> dict[str, FieldInfo]:
    """A signature's outputs, without the reasoning that `dspy.ChainOfThought` puts before them."""
    first, *rest = signature.output_fields or [""]
    return (
        {name: signature.output_fields[name] for name in rest}
        if first == "reasoning" and rest
        else signature.output_fields
    )


def _input(parameter: inspect.Parameter, annotation: Any) -> FieldInfo:
    if parameter.default is parameter.empty:
        return FieldInfo.from_annotation(annotation)
    return FieldInfo.from_annotated_attribute(annotation, parameter.default)


def is_answered(fields: Fields | None, record: Record) -> bool:
    """Whether the program gave its outputs. None is an answer where a signature allows it."""
    if record.answer is not None or fields is None or record.stopped or record.abstained:
        return record.answer is not None
    may_be_none = fields.declared and all(annotation_allows_none(field.annotation) for field in fields.outputs.values())
    return may_be_none or any(value is not None for value in record.outputs.values())


def outputs_of(fields: Fields | None, record: Record) -> dict[str, Any]:
    """What a program gave for one problem, as JSON values. With no answer, each output is None."""
    if fields is None:
        return {"answer": record.answer}
    if not is_answered(fields, record):
        return dict.fromkeys(fields.outputs if fields.declared else record.outputs or fields.outputs or ["answer"])
    values = to_jsonable_python(record.outputs or _outputs_in_answer(fields, record.answer), inf_nan_mode="null")
    return {name: values.get(name) for name in fields.outputs} if fields.declared else values


def _outputs_in_answer(fields: Fields, answer: str | None) -> dict[str, Any]:
    """The outputs of a record that has only an answer: one whose only output is that, or one from release 0.3."""
    names = list(fields.outputs) if fields.declared else ["answer"]
    if fields.takes_one_text and answer is not None:
        if len(names) > 1:
            return json.loads(answer)
        if answer == "null" and annotation_allows_none(fields.outputs[names[0]].annotation):
            answer = None
    return {"answer" if "answer" in names else names[-1]: answer}
