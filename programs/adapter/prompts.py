"""Writing a signature as a short prompt in plain language."""

from collections.abc import Mapping
from typing import Any, cast, get_origin

import dspy
from pydantic.fields import FieldInfo

from metareason.signatures.frame import (
    Between,
    Code,
    Context,
    Last,
    Line,
    OneOf,
    Opening,
    Shared,
    Stated,
    Working,
    mark,
)

Signature = type[dspy.Signature]
Values = Mapping[str, Any]

# Given no system message, many chat templates put in a longer one of their own.
_SHARED_SYSTEM = "You are a careful problem solver."


def label(name: str) -> str:
    """How a field is named in prompts and replies."""
    return name.replace("_", " ").capitalize()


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


def system_text(signature: Signature, inputs: Values, framed: bool = False) -> str:
    """What stays the same from one call to the next. A `framed` reply is held to its form by a grammar."""
    if marked(signature.input_fields, Shared):
        return _SHARED_SYSTEM
    if context := marked(signature.input_fields, Context):
        return inputs.get(context, "")
    if marked(signature.output_fields, OneOf):  # Its form lists the options, which change.
        return signature.instructions
    return f"{signature.instructions} {_form(signature, inputs, framed)}".strip()


def user_text(signature: Signature, inputs: Values, framed: bool = False) -> str:
    """The inputs, in the signature's order, then whatever instructions change from call to call."""
    hidden, closing = {marked(signature.input_fields, Context)}, []
    if None not in hidden or marked(signature.input_fields, Shared):
        closing.append(f"{signature.instructions} {_form(signature, inputs, framed)}".strip())
    for name, field in signature.output_fields.items():
        if bounds := mark(field, Between):
            hidden |= {bounds.fewest, bounds.most}
            count = " to ".join(dict.fromkeys(str(inputs.get(key, 1)) for key in (bounds.fewest, bounds.most)))
            if not (framed and count.isdecimal()):  # A grammar that leaves no choice needs no words.
                closing.append(f"Give {count} {label(name).lower().removesuffix('s' if count == '1' else '')}.")
        if choice := mark(field, OneOf):
            hidden.add(choice.options)
            closing.append(_form(signature, inputs, framed))
    shown = {name: inputs.get(name) for name in signature.input_fields if name not in hidden}
    entries = {name: _entry(name, value) for name, value in shown.items() if value not in (None, "")}
    if last := entries.pop(marked(signature.input_fields, Last) or "", None):
        closing.append(last)
    parts = list(entries.values())
    if not closing and shown.get("problem") and next(iter(shown)) == "problem":
        parts[0] = str(shown["problem"])  # Models know a bare question best.
    opening = marked(signature.input_fields, Opening)
    if opening and inputs.get(opening):
        closing.append("Continue from the working so far.")
    return "\n\n".join([*parts, *closing])


def reply_text(signature: Signature, outputs: Values) -> str:
    """The reply that a demonstration shows."""
    text = ""
    for name, field in signature.output_fields.items():
        value = outputs.get(name)
        if value in (None, ""):
            continue
        if is_prose(field):
            text += f"{value}\n"
        elif not mark(field, Stated):
            text += _entry(name, value) + "\n"
        elif not ("answer is" in text.rstrip().rpartition("\n")[2] or "\\boxed" in text):
            text += f"The answer is: {value}\n"
    return text.strip()


def _entry(name: str, value: Any) -> str:
    if isinstance(value, list):
        return f"{label(name)}:\n" + "\n".join(f"{number}. {item}" for number, item in enumerate(value, 1))
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    # A history starts on its own line however short it is, so that it stays a prefix of itself as it grows.
    return label(name) + (":\n" if name.endswith("so_far") else ": ") + text


def _form(signature: Signature, inputs: Values, framed: bool) -> str:
    """How to lay out the reply. Small models copy a form out instead of filling it in, so it is kept short."""
    fields = signature.output_fields
    if marked(fields, Stated):
        return 'End with "The answer is: ..."'
    if framed:
        name = marked(fields, OneOf)
        choice = mark(fields[name], OneOf) if name else None
        return f"Choose the {name}: {' or '.join(inputs.get(choice.options, ()))}." if choice else ""
    first, *rest = fields
    if is_prose(fields[first]) and not mark(fields[first], Code) and len(rest) < 2:
        return f'End with "{label(rest[0])}: ..."' if rest and "End with" not in signature.instructions else ""
    lines = []
    for name, field in fields.items():
        hint = description(field)
        if mark(field, Code):
            lines.append("```python\n...\n```")
        elif is_prose(field):
            lines.append("...")
        elif choice := mark(field, OneOf):
            lines.append(f"{label(name)}: {' or '.join(inputs.get(choice.options, ()))}")
        elif field.annotation is bool:
            lines.append(f"{label(name)}: yes or no" + (f" ({hint})" if hint else ""))
        else:
            lines.append(label(name) + (":\n1. " if is_list(field) else ": ") + (f"({hint})" if hint else "..."))
    return "Reply in this form:\n" + "\n".join(lines)
