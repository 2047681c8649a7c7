"""Writing a signature as a prompt in plain language. It describes the reply, and holds no placeholder to copy."""

import re
from collections.abc import Mapping
from typing import Any, cast, get_origin

import dspy
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.answers.sections import label
from metareason.runtime.dspy_compat import format_field_value, translate_field_type
from metareason.signatures.frame import Between, Context, Line, OneOf, Opening, Stated, Working, mark

Signature = type[dspy.Signature]
Values = Mapping[str, Any]

_MARKER = re.compile(r"(?<!<)<<+CUSTOM-TYPE-")


def description(field: FieldInfo) -> str:
    """The field's `desc`, without DSPy's placeholder."""
    described = cast(dict[str, str], field.json_schema_extra)["desc"]
    return "" if described.startswith("${") else described


def is_list(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is list


def is_prose(field: FieldInfo) -> bool:
    """Whether the field is written without a label."""
    return bool(mark(field, Working)) and not mark(field, Line)


def marked(fields: Mapping[str, FieldInfo], kind: type) -> str | None:
    """The name of the first field with this mark."""
    return next((name for name, field in fields.items() if mark(field, kind)), None)


def inputs_text(signature: Signature, inputs: Values, *, described: bool = True) -> str:
    """The inputs in the signature's order, without those that only shape the reply."""
    hidden = {marked(signature.input_fields, Context)}
    for field in signature.output_fields.values():
        hidden.update(*(vars(found).values() for kind in (Between, OneOf) if (found := mark(field, kind))))
    shown = [name for name in signature.input_fields if name not in hidden and inputs.get(name) not in (None, "")]
    if shown == ["problem"]:  # Models know a bare question best.
        return _text(signature.fields["problem"], inputs["problem"])
    return "\n\n".join(_entry(name, signature.fields[name], inputs[name], described) for name in shown)


def request_text(signature: Signature, inputs: Values) -> str:
    """What is asked after the inputs: the instructions, if they did not open the prompt, and the reply's form."""
    context = inputs.get(marked(signature.input_fields, Context) or "")
    lines = [signature.instructions] if context and not context.startswith(signature.instructions) else []
    if inputs.get(marked(signature.input_fields, Opening) or ""):
        lines.append("Continue from the working so far.")
    for name, field in signature.output_fields.items():
        if mark(field, Stated):
            lines.append(r"Put the final answer in \boxed{}.")
        elif not is_prose(field):
            lines.append(f'On a new line, write "{label(name)}:" and then {_wanted(name, field, inputs)}.')
        elif description(field):
            lines.append(f"Write {description(field)}.")
    return "\n".join(lines)


def reply_text(signature: Signature, outputs: Values) -> str:
    """The reply that a demonstration shows."""
    parts: list[str] = []
    for name, field in signature.output_fields.items():
        if (value := outputs.get(name)) in (None, ""):
            continue
        if not mark(field, Stated):
            parts.append(str(value) if is_prose(field) else _entry(name, field, value))
        elif not stated_answer("\n".join(parts)):
            parts.append(rf"The answer is \boxed{{{value}}}.")
    return "\n".join(parts)


def _wanted(name: str, field: FieldInfo, inputs: Values) -> str:
    if choice := mark(field, OneOf):
        form = f"one of {', '.join(inputs.get(choice.options, ()))}"
    elif bounds := mark(field, Between):
        count = " to ".join(dict.fromkeys(str(inputs.get(key, 1)) for key in (bounds.fewest, bounds.most)))
        form = "just one" if count == "1" else f"a numbered list of {count}"
    elif field.annotation is bool:
        form = "yes or no"
    else:
        form = translate_field_type(name, field).partition("the value you produce")[2]
        form = form and f"a value that{form}"
    return ", ".join(filter(None, [form, description(field)])) or f"the {label(name).lower()}"


def _entry(name: str, field: FieldInfo, value: Any, described: bool = False) -> str:
    text = _text(field, value)
    gloss = f" ({description(field)})" if described and description(field) else ""
    # A history starts on its own line however short it is, so that it stays a prefix of itself as it grows.
    return f"{label(name)}{gloss}:" + ("\n" if name.endswith("so_far") or "\n" in text else " ") + text


def _text(field: FieldInfo, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):  # JSON would spoil LaTeX.
        value = "\n".join(f"{number}. {item}" for number, item in enumerate(value, 1))
    value = _without_markers(value)
    return value if isinstance(value, str) else str(format_field_value(field, value))


def _without_markers(value: Any) -> Any:
    """DSPy would take its marker in any of a user's texts for an image or a file, which may name a path."""
    if isinstance(value, str):
        return _MARKER.sub("<CUSTOM-TYPE-", value)
    if isinstance(value, dict):
        return {_without_markers(key): _without_markers(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(_without_markers, value))
    if isinstance(value, BaseModel) and not isinstance(value, dspy.Image | dspy.File | dspy.Audio):
        return value.model_copy(update=_without_markers(dict(value)))
    return value
