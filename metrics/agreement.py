"""When two typed values count as one. Short texts agree once normalized, and prose cannot be expected to agree."""

import dataclasses
import enum
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

_COMMENTARY = re.compile(
    r"(?i)(?:\b|_)(?:summary|reasoning|rationale|explanation|justification|confidence|certainty)\Z"
)
_MATTER_OF_TASTE = re.compile(r"(?i)(?:\b|_)(?:title|headline|subject|keywords|tags|score|probability)\Z")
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
        value = vars(value) | (value.model_extra or {})  # `dspy.Reasoning` iterates over its letters.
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


def worded_fields(value: Any, labels: Collection[str]) -> set[str]:
    """The fields of a value that hold sentences. `labels` are the options of its type, which never count."""
    return {leaf.field for leaf in leaves(value) if _is_text(leaf.value, labels) and is_worded(leaf.value)}


def free_fields(values: Sequence[Any], labels: Collection[str], outputs: Sequence[str]) -> set[str]:
    """The fields on which these attempts cannot be expected to agree.

    Such a field holds prose in most of them, or comments on the others, as a `summary` does. So does one of several
    `outputs` that most of four attempts or more have put differently, if it is a phrase or a matter of taste.
    """
    by_field: dict[str, list[list[Any]]] = defaultdict(list)
    for value in values:
        own = defaultdict(list)
        for leaf in leaves(value):
            own[leaf.field].append(leaf.value)
        for field, items in own.items():
            by_field[field].append(items)
    free = set()
    for field, said in by_field.items():
        if any(isinstance(item, bool | enum.Enum) or item in list(labels) for items in said for item in items):
            continue
        in_prose = sum(any(_is_text(item, labels) and is_prose(item) for item in items) for items in said)
        texts = [normal_text(" ".join(map(str, items))) for items in said]
        is_scattered = len(said) >= _ENOUGH_WORDINGS and 2 * max(Counter(texts).values()) <= len(said)
        is_phrase = all(re.search(r"[^\W\d]{3} [a-z]{3}", str(items[0])) for items in said)
        is_opinion = field in outputs and is_scattered and (is_phrase or _MATTER_OF_TASTE.search(field))
        if 2 * in_prose > len(said) or (len(by_field) > 1 and (_COMMENTARY.search(field) or is_opinion)):
            free.add(field)
    return free


def is_worded(text: str) -> bool:
    """Whether a text is a sentence or more, which could as well be put in other words."""
    words = text.split()
    in_lower_case = sum(word[0].islower() for word in words)
    is_sentence = len(words) >= 4 and in_lower_case >= 2 and text.rstrip("\"'*) ").endswith((".", "!", "?"))
    return is_sentence or in_lower_case >= 7 or "。" in text[12:]


def is_prose(text: str) -> bool:
    """Whether a text is a sentence or a longer piece, and not a name, a phrase or a value."""
    return is_worded(text) or len(text) > 120 or text.count("\n") > 1


def normal_text(text: str) -> str:
    """A text without its case, spacing, commas, quotation marks, opening article or full stop. Digits are kept."""
    plain = " ".join(re.sub(r",(?=\s)|(?<=\d),(?=\d{3}\b)", "", text).casefold().replace("’", "'").split())
    plain = plain.lstrip("\"'“‘*` ").rstrip("\"'”*`.!。 ")
    return re.sub(r"\A(?:the|an?) (?=[^\W\d]{2})", "", plain) or text.strip()


def _is_text(value: Any, labels: Collection[str]) -> bool:
    return type(value) is str and value not in labels
