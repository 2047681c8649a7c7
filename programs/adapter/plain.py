"""Our adapter: DSPy's own pipeline, with plain prompts and lenient reading."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import dspy
from dspy.lm15 import Message, Request, Response
from dspy.utils.exceptions import AdapterParseError
from pydantic import create_model

from metareason.programs.adapter.grammar import frame_of, opening_of
from metareason.programs.adapter.prompts import Signature, Values, inputs_text, marked, reply_text, request_text
from metareason.programs.adapter.replies import read_reply
from metareason.runtime.dspy_compat import Prompt
from metareason.runtime.models.profile import profile_of
from metareason.signatures.frame import Context, OneOf, Opening, mark


class PlainAdapter(dspy.Adapter):
    """The instructions, then demonstrations as earlier turns, then the inputs and the form of the reply.

    A grammar, opening words or a JSON schema are added only where the model's profile asks for them.
    """

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], signature: Signature, demos: list[Any], inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        profile, field = profile_of(lm), marked(signature.input_fields, Opening) or ""
        opening, prefill = inputs.get(field) or "", profile.prefill
        if profile.grammar and (frame := frame_of(signature, inputs, profile)):
            opening, lm_kwargs = frame.opening, {**lm_kwargs, "grammar": frame.grammar}
        elif prefill:
            opening, inputs = opening or opening_of(signature, profile), {**inputs, field: ""}
        if profile.structured_output and marked(signature.output_fields, OneOf):  # A choice holds no LaTeX to spoil.
            lm_kwargs = {**lm_kwargs, "response_format": _schema(signature, inputs)}
        return super().__call__(
            _Continuing(lm, opening, prefill) if opening else lm, lm_kwargs, signature, demos, inputs
        )

    def format(self, signature: Signature, demos: list[Any], inputs: dict[str, Any]) -> Prompt:
        # A demonstration's working is whole, so its opening would only repeat it.
        whole = [{**dict(demo), marked(signature.input_fields, Opening) or "": ""} for demo in demos]
        shown = [demo for demo in whole if inputs_text(signature, demo) and reply_text(signature, demo)]
        prompt = super().format(signature, shown, inputs)
        return replace(prompt, system=inputs.get(marked(signature.input_fields, Context) or "") or prompt.system)

    def format_system_message(self, signature: Signature) -> str:
        return signature.instructions

    def format_user_message_content(
        self, signature: Signature, inputs: Values, prefix: str = "", suffix: str = "", main_request: bool = False
    ) -> str:
        return f"{inputs_text(signature, inputs)}\n\n{request_text(signature, inputs) if main_request else ''}".strip()

    def format_assistant_message_content(self, signature: Signature, outputs: Values, **options: Any) -> str:
        return reply_text(signature, outputs)

    def format_field_with_value(self, values: Mapping[Any, Any], **options: Any) -> str:
        """DSPy's `DummyLM` has the adapter write its replies."""
        return dspy.ChatAdapter().format_field_with_value(values)

    def parse(self, signature: Signature, completion: str) -> dict[str, Any]:
        try:
            return read_reply(signature, completion)
        except ValueError as error:
            raise AdapterParseError(type(self).__name__, signature, completion, str(error)) from error


@dataclass
class _Continuing:
    """A model whose reply begins with `opening`: we write it for the model, or the model has been shown it."""

    lm: dspy.BaseLM
    opening: str
    prefill: bool

    def __getattr__(self, name: str) -> Any:
        return getattr(self.lm, name)

    def __call__(self, request: Request, **options: Any) -> Response:
        if self.prefill:
            request = replace(request, messages=(*request.messages, Message.assistant(self.opening)))
        response = self.lm(request, **options)
        text = response.text or ""
        if text.startswith(self.opening.rstrip()) or not (text.strip() or self.prefill):
            return response
        start = self.opening if self.prefill else f"{self.opening.rstrip()}\n"
        return replace(response, message=Message.assistant(start + text))


def _schema(signature: Signature, inputs: Values) -> type:
    fields: dict[str, Any] = {}
    for name, field in signature.output_fields.items():
        choice = mark(field, OneOf)
        fields[name] = (Literal[tuple(inputs[choice.options])] if choice else field.annotation, ...)
    return create_model("Reply", **fields)
