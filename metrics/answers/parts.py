"""An answer in several named parts, such as "width = 3; height = 4"."""

import re
from collections.abc import Sequence

from metareason.metrics.answers.equality import MAX_CHARACTERS
from metareason.metrics.answers.extract import extract_answer, stated_answer
from metareason.metrics.answers.notation import closing, split, tidy
from metareason.metrics.answers.replies import said_in
from metareason.metrics.answers.statements import lines


def _labels(text: str, names: Sequence[str]) -> list[tuple[str, str]]:
    """Each name that labels something in a tidy text, with all that follows it up to the next label."""
    spellings = [re.sub(r"_|\\ ", r"(?:\\\\?_| )", re.escape(name)) for name in names]
    name = "|".join(f"({spelling})" if len(spelling) == 1 else f"((?i:{spelling}))" for spelling in spellings)
    labels = list(re.finditer(rf"(?<![\w\\])[\"'(]?(?:{name})(?:[\"']? ?[=:≈]|\):?(?= )| is\b:?)", text))
    ends = [label.start() for label in labels[1:]] + [len(text)]
    return [
        (names[(label.lastindex or 1) - 1], _value(text[label.end() : end]))
        for label, end in zip(labels, ends, strict=False)
    ]


def _value(text: str) -> str:
    """What follows a label, without the words, quotes and brackets that end it."""
    text = text[: (closing(f"({text}", 0) or len(text) + 1) - 1]
    return re.sub(r"(?:[,; ]|\band\b|\bthe\b){1,9}$", "", text).strip("\"' ")


def split_parts(answer: str, names: Sequence[str]) -> dict[str, str]:
    """The parts of a short answer that are there: by name, as JSON, or all of them in order."""
    text = tidy(answer) if len(answer) <= MAX_CHARACTERS else ""
    if text[:1] in "([{⦃" and closing(text, 0) == len(text) - 1 and len(names) > 1:
        text = text[1:-1]
    if labelled := _labels(text, names):
        parts: dict[str, str] = {}
        for name, value in labelled:
            parts[name] = value if parts.get(name, value) == value else f"{parts[name]} or {value}"
        return {name: value for name, value in parts.items() if value}
    for separator in ("(?!)", ";", ", (?:and )?| and ", ","):
        if len(values := split(separator, text)) == len(names) and all(values):
            return dict(zip(names, values, strict=True))
    return {}


def extract_parts(reply: str, names: Sequence[str]) -> str | None:
    """The parts that a reply gives: those in its stated answer, and otherwise the last value given to each name."""
    stated = stated_answer(reply) or ""
    parts: dict[str, str] = {}
    for line in lines(said_in(reply))[-50:]:
        for name, rest in _labels(tidy(line[-MAX_CHARACTERS:]), names):
            if value := extract_answer(f"The answer is {rest}"):
                parts[name] = value
    # Values in a row are taken in order only if the reply does not name them all.
    if len(parts) < len(names) or _labels(tidy(stated[:MAX_CHARACTERS]), names):
        parts |= split_parts(stated or reply, names)
    return "; ".join(f"{name} = {parts[name]}" for name in names if name in parts) or extract_answer(reply)
