"""When two typed values count as one. Short texts agree once normalized, and prose cannot be expected to agree."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

_EXPLANATION = re.compile(
    r"(?i)(?:\b|_)(?:summary|reason(?:ing)?|rationale|explanation|justification|analysis|feedback|comment|note|reply"
    r"|response|description)s?\Z"
)
_SELF_ASSESSMENT = re.compile(r"(?i)\b(?:confidence|certainty)(?:_score)?\Z")
_ENOUGH_WORDINGS = 4


class Leaf(NamedTuple):
    """A number, text or the like inside a value.

    Attributes:
        place: The keys and indexes that lead to it.
        field: The keys alone, joined by dots, so that the items of a list share it.
    """

    place: tuple[Any, ...]
    field: str
    value: Any


def leaves(value: Any, place: tuple[Any, ...] = (), field: str = "") -> Iterator[Leaf]:
    """Every leaf of a value."""
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=lambda item: normal_text(str(item)))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, (*place, key), f"{field}.{key}".removeprefix("."))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from leaves(item, (*place, index), field)
    else:
        yield Leaf(place, field, value)


def compared_part(value: Any, labels: Collection[str], left_out: Collection[str]) -> dict[tuple[Any, ...], Any]:
    """What is compared of a value: its leaves outside the fields that are left out, with each text normalized."""
    kept = [leaf for leaf in leaves(value) if leaf.field not in left_out]
    return {leaf.place: normal_text(leaf.value) if _is_text(leaf.value, labels) else leaf.value for leaf in kept}


def prose_fields(value: Any, labels: Collection[str]) -> set[str]:
    """The fields of a value that hold prose. `labels` are the options of its type, which are never prose."""
    return {leaf.field for leaf in leaves(value) if _is_text(leaf.value, labels) and is_prose(leaf.value)}


def free_fields(values: Sequence[Any], labels: Collection[str]) -> set[str]:
    """The fields on which these attempts cannot be expected to agree.

    Such a field holds prose in most of them, has a name like `summary` or `confidence`, or has been worded anew in
    each of four attempts or more.
    """
    free: set[str] = set()
    texts: dict[str, list[str]] = {}
    for value in values:
        own: dict[str, list[str]] = {}
        for leaf in leaves(value):
            if _is_text(leaf.value, labels):
                own.setdefault(leaf.field, []).append(leaf.value)
            elif isinstance(leaf.value, int | float) and _SELF_ASSESSMENT.search(leaf.field):
                free.add(leaf.field)
        for field, items in own.items():
            texts.setdefault(field, []).append(", ".join(items))
    in_prose = [prose_fields(value, labels) for value in values]
    for field, said in texts.items():
        is_mostly_prose = 2 * sum(field in fields for fields in in_prose) > len(said)
        is_phrase = all(len(re.findall(r"[^\W\d]{3,}", text)) > 1 and "\\" not in text for text in said)
        never_repeats = len(set(map(normal_text, said))) == len(said) >= _ENOUGH_WORDINGS
        if is_mostly_prose or _EXPLANATION.search(field) or (is_phrase and never_repeats):
            free.add(field)
    return free


def is_prose(text: str) -> bool:
    """Whether a text is a sentence or more, and not a name, a phrase or a value."""
    words = text.split()
    in_lower_case = sum(word[0].islower() for word in words)
    is_sentence = len(words) >= 4 and in_lower_case >= 2 and text.rstrip("\"'*) ").endswith((".", "!", "?"))
    return is_sentence or in_lower_case >= 7 or len(text) > 120 or text.count("\n") > 1 or "。" in text[12:]


def normal_text(text: str) -> str:
    """A text without its case, spacing, commas, quotation marks, opening article or full stop. Digits are kept."""
    plain = " ".join(re.sub(r",(?=\s)|(?<=\d),(?=\d{3}\b)", "", text).casefold().replace("’", "'").split())
    plain = plain.lstrip("\"'“‘*` ").rstrip("\"'”*`.!。 ")
    return re.sub(r"\A(?:the|an?) (?=[^\W\d]{2})", "", plain) or text.strip()


def _is_text(value: Any, labels: Collection[str]) -> bool:
    return type(value) is str and value not in labels
