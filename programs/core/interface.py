"""A user's own signature in front of a program: its inputs become the problem, and the answer its outputs."""

import re
from collections.abc import Mapping
from typing import Any

import dspy
from dspy.lm15 import TextPart
from pydantic import PydanticUserError, create_model

from metareason.metrics.schemas import type_of
from metareason.metrics.typed import TypedTask
from metareason.programs.adapter.prompts import Signature, description, inputs_text, label
from metareason.runtime.dspy_compat import user_message
from metareason.runtime.errors import InputError

_BARE = dspy.Signature("problem -> answer")


class Interface:
    """Built from a signature, its text, or the `stored` form that a saved file holds."""

    def __init__(self, given: str | Signature | Mapping[str, Any]) -> None:
        try:
            if isinstance(given, Mapping):
                self.signature, self.task = _restored(given["fields"]), TypedTask(**given["task"])
            else:
                self.signature = dspy.ensure_signature(given)
                self.task = _task_of(self.signature)
            fields = given["fields"] if isinstance(given, Mapping) else self.signature.model_json_schema()
            self.stored = {"fields": fields, "task": self.task.model_dump()}
        except (ValueError, TypeError, SyntaxError, LookupError, AttributeError, PydanticUserError) as error:
            raise InputError(f"The signature cannot be used: {error!s:.200}") from None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Interface":
        return self

    def pose(self, inputs: Mapping[str, Any]) -> tuple[str, tuple[Any, ...]]:
        """The problem's text, and the images or files that go with it."""
        fields = self.signature.input_fields
        if "problem" in inputs and inputs.keys() <= {"problem", "task"} and inputs.keys() != fields.keys():
            text = inputs_text(_BARE, inputs)  # One text for all the inputs, as the command line and the server ask.
        else:
            values = {name: field.default for name, field in fields.items() if not field.is_required()} | dict(inputs)
            if values.keys() != fields.keys():
                raise InputError(f"The signature's inputs are {', '.join(fields)}, not {', '.join(inputs) or 'none'}.")
            text = inputs_text(self.signature, values)
        parts = user_message(text).parts
        instructions = re.sub(r"\AGiven the fields `.*`, produce the fields `.*`\.\Z", "", self.signature.instructions)
        shown = "".join(part.text if isinstance(part, TextPart) else "(attached)" for part in parts)
        return f"{instructions}\n\n{shown}".strip(), tuple(part for part in parts if not isinstance(part, TextPart))

    def outputs(self, answer: str | None) -> dict[str, Any]:
        """The typed outputs. Each is None where there is no answer."""
        names = list(self.signature.output_fields)
        if answer is None or self.task.violation(answer):
            return dict.fromkeys(names)
        return {names[0]: self.task.value(answer)} if len(names) == 1 else dict(self.task.value(answer))

    def example(self, given: dspy.Example) -> dspy.Example:
        """An example with the signature's fields, as one with a problem, a task and perhaps an answer."""
        inputs = {name: given[name] for name in self.signature.input_fields if name in given}
        problem, attached = self.pose(inputs if inputs or "problem" not in given else {"problem": given["problem"]})
        if attached:
            raise InputError("A run cannot record images or files. Score such a program with dspy.Evaluate.")
        gold = {name: given[name] for name in self.signature.output_fields if name in given}
        value = gold if len(self.signature.output_fields) > 1 else next(iter(gold.values()), None)
        answer = self.task.spell(value) if gold else given.get("answer")
        return given.copy(problem=problem, task=self.task, answer=answer).with_inputs("problem", "task")


def _task_of(signature: Signature) -> TypedTask:
    """Several outputs are one object."""
    types: dict[str, Any] = {name: field.rebuild_annotation() for name, field in signature.output_fields.items()}
    if not types:
        raise ValueError("it has no output")
    asked = (f"the {label(name).lower()} ({description(signature.fields[name])})" for name in types)
    whole = create_model("Outputs", **types) if len(types) > 1 else next(iter(types.values()), None)
    return TypedTask.of(whole, " and ".join(asked).replace(" ()", ""))


def _restored(schema: Mapping[str, Any]) -> Signature:
    fields = {}
    for name, field in type_of(dict(schema)).model_fields.items():
        stored = schema["properties"][name]
        kind = dspy.InputField if stored["__dspy_field_type"] == "input" else dspy.OutputField
        fields[name] = field.annotation, kind(default=field.default, desc=stored["desc"])
    return dspy.Signature(fields, schema.get("description"))
