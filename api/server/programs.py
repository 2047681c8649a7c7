"""The wire format of `/v1/programs/NAME`, whose requests and replies have a program's own fields."""

from collections.abc import Mapping
from typing import Any, Literal

import dspy
from dspy.lm15 import TextPart
from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.fields import FieldInfo
from pydantic_core import PydanticSerializationError, to_json

from metareason.data.fields import Fields
from metareason.program_fields import fields_of, outputs_of
from metareason.runtime.dspy_compat import user_message
from metareason.runtime.errors import InputError
from metareason.server.answer import ServedResult
from metareason.server.errors import ApiError
from metareason.server.question import unboxed
from metareason.server.requests import Options, check_length, read_body

_PROBLEM_TO_ANSWER = Fields({"problem": FieldInfo(annotation=str)}, {"answer": FieldInfo(annotation=str)})
_REQUEST = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)


class TokenUsage(BaseModel):
    """What the program needed, cached or not."""

    calls: int
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Verdict(BaseModel):
    """What a reply has beside the outputs. An output of the same name goes first, and `metareason` repeats each."""

    ending: Literal["answered", "abstained", "no_answer", "prose"] = Field(
        description="After `abstained` or `no_answer`, every output is null."
    )
    confidence: float | None = Field(description="The chance that the best guess is right, if a vote was taken.")
    usage: TokenUsage
    metareason: dict[str, Any] = Field(description="The votes, the best guess, the working and why it stopped.")


class Endpoint:
    """Reads the requests for one program, and writes its replies.

    Attributes:
        takes_a_problem: Whether the program has no fields of its own, but takes a `problem` and gives an `answer`.
        request_model, reply_model: The shapes of the two bodies.
    """

    def __init__(self, name: str, program: dspy.Module) -> None:
        own_fields = fields_of(program)
        self.fields = own_fields or _PROBLEM_TO_ANSWER
        self.takes_a_problem = own_fields is None
        if "metareason" in self.fields.outputs:
            raise InputError(f"{name} has an output named metareason, which every reply needs for itself. Rename it.")
        # An input takes the place of an option that has its name.
        self._options = [option for option in Options.model_fields if option not in self.fields.inputs]
        if own_fields and "task" in self._options:
            self._options.remove("task")
        request = {input: _described(field, input) for input, field in self.fields.inputs.items()}
        request |= {option: _described(Options.model_fields[option], option) for option in self._options}
        self.request_model = _model(f"{name}_request", request, _REQUEST)
        reply = {each: _described(field, each) for each, field in Verdict.model_fields.items()}
        outputs = {
            output: _output(field, output, self.fields.declared) for output, field in self.fields.outputs.items()
        }
        config = ConfigDict(extra="forbid" if self.fields.declared else "allow", arbitrary_types_allowed=True)
        self.reply_model = _model(f"{name}_reply", outputs | reply | outputs, config)

    async def read(self, request: Request) -> tuple[dict[str, Any], Options]:
        """The inputs that a request gives, and its options. Raises `ApiError` if it does not fit the program."""
        body = await read_body(request, self.request_model, strict=True)
        aliases = {name: field.alias or name for name, field in self.request_model.model_fields.items()}
        given = {aliases[name]: value for name, value in body if name in body.model_fields_set}
        inputs = {name: value for name, value in given.items() if name in self.fields.inputs}
        lengths = {name: _text_length(name, value) for name, value in inputs.items()}
        first = next(iter(self.fields.inputs), None)
        if first and all(value is None or (isinstance(value, str) and not value.strip()) for value in inputs.values()):
            raise ApiError(
                400, f"There is nothing to solve: {', '.join(inputs or [first])} is empty.", "invalid_value", first
            )
        check_length("inputs", sum(lengths.values()), max(lengths, key=lengths.__getitem__, default=None))
        return inputs, Options.model_construct(**{name: given[name] for name in self._options if name in given})

    def whole(self, answer: ServedResult) -> dict[str, Any]:
        """The body of a reply."""
        record, details = answer.record, answer.details()["metareason"]
        outputs = outputs_of(answer.fields, record)
        if answer.ending == "prose":
            outputs["answer"] = unboxed(record.solution).strip()
        usage = record.usage.model_dump(include=set(TokenUsage.model_fields)) | {"total_tokens": record.usage.tokens}
        verdict = {"ending": answer.ending, "confidence": details["confidence"], "usage": usage}
        working = "" if record.abstained else record.solution  # It would state the guess as a fact.
        return outputs | verdict | outputs | {"metareason": details | {"solution": working}}


def _text_length(name: str, value: Any) -> int:
    """The characters in an input. Raises `ApiError` for an attachment that points elsewhere for its content.

    The value is rendered as DSPy renders it, which finds attachments of every type and at any depth. A URL must not
    pass, since the model's server, or a client library in this process, would fetch it.
    """
    if isinstance(value, str):
        return len(value)
    try:
        parts = user_message(to_json(value, fallback=str).decode()).parts
    except (PydanticSerializationError, ValueError, TypeError) as error:
        raise ApiError(400, f"{name}: {error!s:.300}", "invalid_value", name) from None
    if not all(isinstance(part, TextPart) or getattr(part, "data", None) for part in parts):
        message = f"{name}: Send the content itself, as data:TYPE;base64,... This server follows no URL or file id."
        raise ApiError(400, message, "unsupported_value", name)
    return sum(len(part.text) for part in parts if isinstance(part, TextPart))


def _described(field: FieldInfo, name: str) -> tuple[Any, FieldInfo]:
    """A field's type, default and description, without DSPy's own notes on it."""
    default = {"default_factory": field.default_factory} if field.default_factory else {"default": field.default}
    return field.rebuild_annotation(), Field(**default, alias=name, description=_description(field))


def _output(field: FieldInfo, name: str, is_declared: bool) -> tuple[Any, FieldInfo]:
    """An output, which is null where there is no answer. DSPy's own types, such as `Code`, are sent as text."""
    is_rendered = isinstance(field.annotation, type) and issubclass(field.annotation, dspy.Type)
    kind = str if is_rendered else field.rebuild_annotation()
    default: Any = ... if is_declared else None
    return kind | None, Field(default, alias=name, description=_description(field))


def _description(field: FieldInfo) -> str | None:
    notes = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    described = str(notes.get("desc") or field.description or "")
    return None if not described or described.startswith("${") else described


def _model(title: str, fields: Mapping[str, Any], config: ConfigDict) -> type[BaseModel]:
    """The fields are known by their aliases, since Pydantic keeps names such as `json` and `copy` for itself."""
    numbered = {f"field_{number}": field for number, field in enumerate(fields.values())}
    return create_model(title, __config__=config, **numbered)
