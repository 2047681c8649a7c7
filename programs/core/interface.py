"""A user's own signature in front of a program: its inputs become the problem, and the answer its outputs."""

import json
import re
from collections.abc import Mapping
from typing import Any

import dspy
from dspy.lm15 import TextPart
from pydantic import PydanticUserError, create_model
from pydantic_core import SchemaError

from metareason.metrics.answers.sections import label
from metareason.metrics.schemas import Schema, type_of, validators_of
from metareason.metrics.typed import TypedTask
from metareason.programs.adapter.prompts import Signature, description, inputs_text
from metareason.runtime.dspy_compat import annotation_allows_none, user_message
from metareason.runtime.errors import InputError

_BARE = dspy.Signature("problem -> answer")
_DSPY_TYPES = {kind.__name__: kind for kind in (dspy.History, dspy.Image, dspy.File, dspy.Audio)}
_UNUSABLE = (ValueError, TypeError, SyntaxError, LookupError, AttributeError, PydanticUserError, SchemaError, re.error)


class Interface:
    """Built from a signature, its text, or the `stored` form that a saved file holds.

    Attributes:
        stored: The signature's JSON schema as `fields`, and the names of any `validators`, which it cannot hold.
        lost: Those validators, if the signature came from a file and so lacks them.
    """

    def __init__(self, given: str | Signature | Mapping[str, Any]) -> None:
        try:
            if isinstance(given, Mapping):
                schema, validators = given["fields"], list(map(str, given.get("validators", ())))
                self.signature, self.lost = _restored(schema), validators
                self.task = _task_of(self.signature, schema)
            else:
                self.signature, self.lost = dspy.ensure_signature(given), []
                schema, validators = self.signature.model_json_schema(), validators_of(self.signature)
                self.task = _task_of(self.signature, schema).validated_as(_type_of_outputs(self.signature))
        except _UNUSABLE as error:
            raise InputError(f"The signature cannot be used: {error!s:.200}") from None
        self.stored = {"fields": schema} | ({"validators": validators} if validators else {})

    def __deepcopy__(self, memo: dict[int, Any]) -> "Interface":
        return self

    def check_validators(self) -> None:
        """Raise `InputError` if the signature has lost validators, without which it would accept other outputs."""
        if self.lost:
            raise InputError(
                f"Its signature has validators that a file cannot hold: {', '.join(self.lost)}. "
                "Give the class again, with metareason.load(path, signature=YourSignature)."
            )

    def pose(self, inputs: Mapping[str, Any]) -> tuple[str, tuple[Any, ...]]:
        """The problem's text, which is only the inputs, and the images or files that go with it."""
        self.check_validators()
        fields = self.signature.input_fields
        if "problem" in inputs and inputs.keys() <= {"problem", "task"} and not inputs.keys() <= fields.keys():
            # One text for all the inputs, as the command line and the server's chat ask.
            names = [name for name in fields if name not in self._histories]
            text = self._inputs_text({names[0]: inputs["problem"]}) if len(names) == 1 else inputs_text(_BARE, inputs)
        else:
            optional = {
                name: None if field.is_required() else field.get_default(call_default_factory=True)
                for name, field in fields.items()
                if not field.is_required() or annotation_allows_none(field.annotation) or name in self._histories
            }
            values = optional | dict(inputs)
            if values.keys() != fields.keys():
                raise InputError(f"The signature's inputs are {', '.join(fields)}, not {', '.join(inputs) or 'none'}.")
            text = self._inputs_text(values) or "(no input)"
        parts = user_message(text).parts if text else ()
        shown = "".join(part.text if isinstance(part, TextPart) else "(attached)" for part in parts)
        return shown.strip(), tuple(part for part in parts if not isinstance(part, TextPart))

    def task_for(self, inputs: Mapping[str, Any]) -> TypedTask:
        """The task, with the turns of any `dspy.History` among these inputs."""
        turns = []
        for name in self._histories:
            history = inputs.get(name) or {}
            messages = history.messages if isinstance(history, dspy.History) else history
            for message in messages.get("messages", ()) if isinstance(messages, Mapping) else messages:
                if not isinstance(message, Mapping) or not message.keys() & self.signature.fields.keys():
                    raise InputError(f"Each message of {name} needs fields of the signature, not {message!r:.80}.")
                turns.append((self._inputs_text(message), self.task.write(message)))
        return self.task.model_copy(update={"turns": tuple(turns)}) if turns else self.task

    def outputs(self, answer: str | None) -> dict[str, Any]:
        """The typed outputs. Each is None where there is no answer."""
        names = list(self.signature.output_fields)
        if answer is None or self.task.violation(answer):
            return dict.fromkeys(names)
        return {names[0]: self.task.value(answer)} if len(names) == 1 else dict(self.task.value(answer))

    def gold(self, example: dspy.Example | Mapping[str, Any]) -> Any:
        """An example's outputs as the task spells them, or else its `answer`."""
        names = self.task.outputs
        outputs = {name: example[name] for name in names if name in example}
        if not outputs:
            return None if "answer" in self.signature.input_fields else example.get("answer")
        return self.task.spell(outputs if len(names) > 1 else outputs[names[0]])

    @property
    def _histories(self) -> list[str]:
        return [name for name, field in self.signature.input_fields.items() if _is_history(field.annotation)]

    def _inputs_text(self, values: Mapping[str, Any]) -> str:
        current = {name: value for name, value in values.items() if name not in self._histories}
        return inputs_text(self.signature, current, described=False)


def _is_history(annotation: Any) -> bool:
    return annotation in (dspy.History, dspy.History | None)


def _task_of(signature: Signature, schema: Schema) -> TypedTask:
    """The task of a signature with this schema. Several outputs are one object."""
    parts = {}
    for name, field in signature.output_fields.items():
        part = schema["properties"][name]
        parts[name] = {key: value for key, value in part.items() if key not in ("desc", "prefix", "__dspy_field_type")}
        if description(field):
            parts[name]["description"] = description(field)
    if not parts:
        raise ValueError("it has no output")
    required = [name for name in parts if name in schema.get("required", ())]
    whole = {"type": "object", "properties": parts, "required": required} if len(parts) > 1 else parts[name]
    definitions = {"$defs": schema["$defs"]} if "$ref" in json.dumps(whole) else {}
    own_words = re.sub(r"\AGiven the fields .*, produce the fields `.*`\.\Z", "", signature.instructions)
    inputs = {name: description(field).removesuffix(".") for name, field in signature.input_fields.items()}
    glosses = [f'The input "{label(name)}" is: {gloss}.' for name, gloss in inputs.items() if gloss]
    instructions = "\n".join([own_words, *glosses]).strip()
    return TypedTask(json_schema=json.dumps(whole | definitions), outputs=tuple(parts), instructions=instructions)


def _type_of_outputs(signature: Signature) -> Any:
    fields = signature.output_fields
    if len(fields) == 1:
        return next(iter(fields.values())).rebuild_annotation()
    types: dict[str, Any] = {name: (field.annotation, field) for name, field in fields.items()}
    return create_model("Outputs", **types)


def _restored(schema: Schema) -> Signature:
    fields = {}
    for name, field in type_of(dict(schema)).model_fields.items():
        stored = schema["properties"][name]
        kind = dspy.InputField if stored["__dspy_field_type"] == "input" else dspy.OutputField
        fields[name] = (
            _dspy_type(stored) or field.rebuild_annotation(),
            kind(default=field.default, desc=stored["desc"]),
        )
    return dspy.Signature(fields, schema.get("description"))


def _dspy_type(stored: Schema) -> Any:
    """The type of a field that holds one of DSPy's own types, a list of them or perhaps none. Otherwise None."""
    if "anyOf" in stored:
        own = next(filter(None, map(_dspy_type, stored["anyOf"])), None)
        return own and own | None
    if isinstance(stored.get("items"), dict):
        own = _dspy_type(stored["items"])
        return own and list[own]  # type: ignore[valid-type]
    return _DSPY_TYPES.get(stored.get("$ref", "").removeprefix("#/$defs/"))
