"""Reading a reply as models really write it: under labels or headings, as JSON, in DSPy's markers, or bare."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic.fields import FieldInfo

from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.answers.replies import strip_thinking
from metareason.metrics.answers.sections import label
from metareason.programs.adapter.prompts import Signature, Values, description, is_list, is_prose, marked
from metareason.programs.adapter.values import choice_in, items_in, verdict_in
from metareason.runtime.dspy_compat import annotation_allows_none, parse_value
from metareason.signatures.frame import Between, OneOf, Stated, Verbatim, Working, mark

# A few words that a colon or a question mark ends, or that stand alone as a heading or in bold.
_LABEL = re.compile(
    r" ?(?:(?:#+|[->*]|\d\.) )?[*_]{0,2}(?P<words>[A-Za-z][\w' -]{0,40}?)"
    r"(?: ?\([^()]{0,30}\))?[*_]{0,2} ?[:?]+[*_]{0,2}"
    r"|(?:#+ [*_]{0,2}|[*_]{2})(?:\d\. )?(?P<heading>[A-Za-z][\w -]{0,40})[*_ ]*$"
)
_ALIASES = {"verdict": "correct", "explanation": "reason", "reasoning": "reason"}
_FENCED = re.compile(r"(?s)```(?:json)?(.*)```")
# An opening or closing line that holds no mathematics.
_PLEASANTRY = re.compile(
    r"(?im)\A(?:(?:sure|certainly|of course|okay)[!,.](?: here[^\n\d=\\]*| *)|here(?:'s| is| are) [^\n\d=\\]*:)$"
    r"|\n\n(?:let me know|i hope|hope th|feel free|would you like|if you(?:'d| would| need))[^\n\d=\\]*\Z"
)
# JSON would read the start of \frac, \times, \boxed or \neq as a control character.
_BACKSLASH = re.compile(r'(\\[\\"/]|\\u[0-9a-fA-F]{4}|\\n(?!(?:eq?|u|ot|abla|mid)\b)|\\[rt](?![a-z]))|\\')

Fields = dict[str, FieldInfo]


class _Label(NamedTuple):
    line: int
    name: str
    words: str
    rest: str


def read_reply(signature: Signature, text: str) -> dict[str, Any]:
    """The signature's outputs. Raises `ValueError`, naming the field, if a required one is missing or unclear."""
    if verbatim := marked(signature.output_fields, Verbatim):
        return {verbatim: strip_thinking(text)}
    fields, text = signature.output_fields, _PLEASANTRY.sub("", strip_thinking(text)).strip()
    found = _from_json(fields, text) or _from_markers(fields, text)
    if (stated := marked(fields, Stated)) and not found.get(stated):
        found = {marked(fields, Working) or stated: text, **found, stated: _stated(text)}
    elif not found:
        found = _from_labels(signature, text)
    if (working := marked(fields, Working)) and is_prose(fields[working]) and fields[working].is_required():
        found[working] = found.get(working) or next(filter(None, found.values()), "")
    return {name: _value(name, field, found.get(name, "")) for name, field in fields.items()}


def _stated(text: str) -> str:
    """The answer as it is written: a task reads it later. Bold type sets it apart from the rest of its sentence."""
    said = stated_answer(text) or ""
    return bold[1] if (bold := re.match(r"\*\*(.+?)\*\*[,; ]", said)) else said


def _from_json(fields: Fields, text: str) -> dict[str, Any]:
    """A reply that is one object of the fields. Other JSON, such as an answer that is an object, is just text."""
    body = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    try:
        data = json.loads(_BACKSLASH.sub(lambda escape: escape[1] or r"\\", body), strict=False)
    except (ValueError, RecursionError):
        return {}
    found = {_field_named(key, fields) or "": value for key, value in data.items()} if isinstance(data, dict) else {}
    if "" in found and (marked(fields, Stated) or len(found) == 1):
        return {}
    given = {name: value for name, value in found.items() if name and value is not None}
    return {name: str(value) if fields[name].annotation is str else value for name, value in given.items()}


def _from_markers(fields: Fields, text: str) -> dict[str, Any]:
    """The layouts of DSPy's own adapters."""
    names = [name for name in (*fields, "completed") if f"</{name}>" in text or f"[[ ## {name} ## ]]" in text]
    loose, *rest = re.split(rf"(?:<|\[\[ ## )({'|'.join(names) or 'completed'})(?:>| ## \]\])", text)
    found = {name: body.partition(f"</{name}>")[0].strip() for name, body in zip(rest[::2], rest[1::2], strict=True)}
    return {marked(fields, Working) or "": loose.strip(), **found} if found.keys() & fields else {}


def _from_labels(signature: Signature, text: str) -> dict[str, Any]:
    """The text under each label. What comes before the first is the working, or else the first unlabelled field."""
    fields, lines = signature.output_fields, text.split("\n")
    labels, working = list(_labels(signature, lines)), marked(fields, Working)
    if working and is_prose(fields[working]):  # Working may use the same words, so only the last of each is a label.
        labels = sorted({each.name: each for each in labels if each.name not in ("", working)}.values())
    found: dict[str, Any] = {}
    wordings: dict[str, str] = {}
    for each, end in zip(labels, [*(later.line for later in labels[1:]), len(lines)], strict=False):
        body = "\n".join([each.rest, *lines[each.line + 1 : end]]).strip()
        # Under the same label, working goes on. Under other words ("Corrected calculation") it starts again.
        goes_on = each.name == working and wordings.get(each.name) == each.words
        if each.name and is_list(fields[each.name]) and each.words[-1].isdecimal():  # "Concept 2"
            body, goes_on = f"1. {body}", each.name in found
        found[each.name], wordings[each.name] = f"{found[each.name]}\n{body}" if goes_on else body, each.words
    loose = "\n".join(lines[: labels[0].line if labels else None]).strip()
    missing = [name for name in fields if not found.get(name)]
    for name in missing:
        field = fields[name]
        judged = field.is_required() and (field.annotation is bool or mark(field, OneOf))
        if name == (working or missing[0]) or judged:
            found[name] = loose
        elif is_list(field) and (before := next(iter(found), None)):  # A list that follows a line with no label.
            found[before], _, found[name] = found[before].partition("\n")
    return found


def _labels(signature: Signature, lines: list[str]) -> Iterator[_Label]:
    """Nothing in a code block is a label, nor is an item of a list. One that repeats an input has the name ""."""
    fields, echoes = signature.output_fields, {label(name).lower() for name in signature.input_fields}
    fenced, current, seen = False, "", set[str]()
    for at, line in enumerate(lines):
        is_item = current and is_list(fields[current]) and re.match(r" ?(?:[-*]|\d\.) ", line)
        if not (fenced or is_item) and (found := _LABEL.match(line)):
            words = (found["words"] or found["heading"]).strip().lower()
            name = "" if words in echoes else _field_named(words, fields)
            # After "Correct: no", a line such as "What would be correct: 12" is part of the reason.
            outranked = name in seen and name != words and fields[name].annotation is bool
            if name is not None and not outranked:
                yield _Label(at, current := name, words, line[found.end() :])
                seen |= {words} & fields.keys()
        fenced ^= line.count("```") % 2 == 1


def _field_named(words: str, fields: Fields) -> str | None:
    """The field that a label such as "Selected methodology" or "Is it correct" ends on."""
    said = re.findall(r"[^\W_]+", words.lower())
    if said and said[-1].isdecimal() and (name := _field_named(" ".join(said[:-1]), fields)) and is_list(fields[name]):
        return name
    if len(said) > 5 or {"no", "not"} & set(said[:-1]):
        return None
    endings = ["".join(said[start:]).removesuffix("s") for start in range(len(said))]
    names = {name.lower().replace("_", "").removesuffix("s"): name for name in fields}
    names = {alias: name for alias, name in _ALIASES.items() if name in fields} | names
    return next((names[ending] for ending in endings if ending in names), None)


def _value(name: str, field: FieldInfo, said: Any) -> Any:
    if not isinstance(said, str):
        return parse_value(said, field.annotation)
    if field.annotation is bool and (verdict := verdict_in(said)) is not None:
        return verdict
    if field.annotation is not bool and said.strip(". ") and said.strip("(). ") != description(field):  # Not an echo.
        if field.annotation is str:
            return said
        said = fenced[1].strip() if (fenced := _FENCED.fullmatch(said)) else said
        listed = is_list(field) and (field.annotation == list[str] or not said.startswith("["))
        return parse_value(items_in(said) if listed else said.strip("*` ").removesuffix("."), field.annotation)
    if not field.is_required():
        return field.get_default(call_default_factory=True)
    if mark(field, Stated) or annotation_allows_none(field.annotation):
        return "" if mark(field, Stated) else None
    raise ValueError(f"it has no clear {'verdict' if field.annotation is bool else label(name).lower()}")


def conform(signature: Signature, inputs: Values, outputs: dict[str, Any]) -> dict[str, Any]:
    """Hold outputs to the bounds and options of this call. Raises `ValueError` if they cannot be."""
    for name, field in signature.output_fields.items():
        if bounds := mark(field, Between):
            outputs[name] = list(dict.fromkeys(outputs[name]))[: inputs[bounds.most]]
            if len(outputs[name]) < inputs[bounds.fewest]:
                raise ValueError(f"it has fewer than {inputs[bounds.fewest]} distinct {label(name).lower()}")
        if choice := mark(field, OneOf):
            outputs[name] = choice_in(outputs[name], inputs[choice.options])
            if outputs[name] is None:
                raise ValueError(f"its {label(name).lower()} is not clearly one of {', '.join(inputs[choice.options])}")
    return outputs
