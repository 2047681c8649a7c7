"""Reading a reply leniently. Nothing is decoded as JSON, so LaTeX keeps its backslashes."""

import re
from typing import Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from metareason.metrics.answers.extract import stated_answer, strip_thinking
from metareason.programs.adapter.prompts import Signature, Values, description, is_list, is_prose, label, marked
from metareason.signatures.frame import Between, OneOf, Stated, Working, mark

_BULLET = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s+")
_VERDICT = re.compile(r"(?i)\W*(?:(yes|true|correct)|no|not|false|incorrect|wrong)\b\W*")


def read_reply(signature: Signature, text: str) -> dict[str, Any]:
    """The signature's outputs. Raises `ValueError`, naming the field, if a required one is not there."""
    fields, text = signature.output_fields, strip_thinking(text)
    loose, found = _sections(fields, text)
    if working := marked(fields, Working):
        # The label of an answer is part of the working, and a heading such as "Result:" may be too.
        whole = is_prose(fields[working]) and working not in found and marked(fields, Stated)
        found[working] = (text if whole else found.get(working)) or loose
    elif loose:
        found = {**_unlabelled(fields, loose), **found}
    if stated := marked(fields, Stated):
        tagged = found.get(stated) if re.search(rf"<{stated}>|## {stated} ##", text) else None
        found[stated] = tagged or stated_answer(text) or ""
        found[working or stated] = found[working or stated] or found[stated]
    return {name: _value(name, field, found.get(name, "")) for name, field in fields.items()}


def _sections(fields: dict[str, FieldInfo], text: str) -> tuple[str, dict[str, str]]:
    """The text before the first label, and the text under each. DSPy's own markers count as labels."""
    spellings = {re.sub(r"[\W_]|s$", "", name): name for name in fields}
    names = "|".join(name.removesuffix("s").replace("_", "[ _-]?") + "s?" for name in fields)
    text = re.sub(rf"</(?:{names})>|\[\[ ## completed ## \]\]", "", text)
    labels = rf"(?im)^[ \t#*>-]*({names})[ *]*:\**|<({names})>|\[\[ ## ({names}) ## \]\]"
    loose, *rest = re.split(labels, text)
    found: dict[str, str] = {}
    for at in range(0, len(rest), 4):
        name = spellings[re.sub(r"[\W_]|s$", "", "".join(filter(None, rest[at : at + 3])).lower())]
        body = rest[at + 3].strip()
        found[name] = f"{found[name]}\n{body}" if name in found else body
    return loose.strip(), found


def _unlabelled(fields: dict[str, FieldInfo], text: str) -> dict[str, str]:
    """A bare reply: a list, a verdict and its reason, or a choice."""
    for name, field in fields.items():
        if is_list(field):
            return {**dict.fromkeys(fields, text.partition("\n")[0]), name: text}
        if field.annotation is bool and (verdict := _VERDICT.match(text)):
            return {**dict.fromkeys(fields, text[verdict.end() :]), name: text}
    return dict.fromkeys(fields, text) if marked(fields, OneOf) or len(fields) == 1 else {}


def _value(name: str, field: FieldInfo, text: str) -> Any:
    if field.annotation is bool:
        verdict = _VERDICT.match(text)
        if verdict:
            return bool(verdict[1])
    elif text.strip(". ") and text != f"({description(field)})":  # Not an echo of the form.
        if is_list(field):
            return _items(text)
        return text if field.annotation is str else TypeAdapter[Any](field.annotation or str).validate_python(text)
    if mark(field, Stated):
        return ""
    if field.is_required():
        raise ValueError(f"it has no {label(name).lower()}")
    return field.get_default(call_default_factory=True)


def _items(text: str) -> list[str]:
    if tagged := re.findall(r"(?s)<item>(.*?)</item>", text):
        return [item.strip() for item in tagged]
    if re.fullmatch(r'(?s)\[\s*".*"\s*\]', text):
        return re.findall(r'"((?:[^"\\]|\\.)+)"', text)
    lines = [line for line in text.splitlines() if line.strip()]
    starts = [at for at, line in enumerate(lines) if _BULLET.match(line)]
    if not starts:
        return [line.strip() for line in lines]
    # Deeper bullets belong to the item above them.
    depth = {at: len(lines[at]) - len(lines[at].lstrip()) for at in starts}
    starts = [at for at in starts if depth[at] <= depth[starts[0]] + 1]
    spans = zip(starts, [*starts[1:], len(lines)], strict=True)
    return [_BULLET.sub("", " ".join(line.strip() for line in lines[first:last])) for first, last in spans]


def conform(signature: Signature, inputs: Values, outputs: dict[str, Any]) -> dict[str, Any]:
    """Hold outputs to the bounds and options of this call. Raises `ValueError` if they cannot be."""
    for name, field in signature.output_fields.items():
        if bounds := mark(field, Between):
            outputs[name] = list(dict.fromkeys(outputs[name]))[: inputs[bounds.most]]
            if len(outputs[name]) < inputs[bounds.fewest]:
                raise ValueError(f"it has fewer than {inputs[bounds.fewest]} distinct {label(name).lower()}")
        if choice := mark(field, OneOf):
            options = {option.casefold(): option for option in inputs[choice.options]}
            longest_first = sorted(options, key=len, reverse=True)
            named = re.search(rf"(?<!\w)({'|'.join(map(re.escape, longest_first))})(?!\w)", outputs[name].casefold())
            if not named:
                raise ValueError(f"its {label(name).lower()} is none of {', '.join(options.values())}")
            outputs[name] = options[named[0]]
    return outputs
