"""Multiple-choice questions: finding their options, and the option that each gold answer names."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_uppercase
from typing import Any

from metareason.data.cells import columns_of, value_text
from metareason.data.nested import structured
from metareason.data.rows import Row
from metareason.metrics import ChoiceTask
from metareason.runtime.errors import InputError

_LETTERS = [first + second for first in ("", *ascii_uppercase) for second in ascii_uppercase]
_LIST_COLUMNS = ("choices", "options", "question.choices")
_OPTION_COLUMN = re.compile(r"(?:option|choice)[ _]?[a-j\d]")
_LABEL = re.compile(r"\(?(\w\w?)(?:[.):](?: .*)?)?", re.DOTALL)
_INDEX = re.compile(r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")  # pandas writes 1.0 in a column that has gaps.


def choice_columns(rows: list[Row], context: Sequence[str], golds: Sequence[str]) -> tuple[str, ...]:
    """The one column that lists each row's options, or the several that hold one option each, or none.

    Columns that the user shows as `context` stay context, unless the gold answers only point into their list.
    """
    marks = [gold.strip("().") for gold in golds if gold]
    golds_point = bool(marks) and all(len(mark) == 1 for mark in marks)
    for column in _LIST_COLUMNS:
        if (golds_point or column not in context) and any(_options(row.cells.get(column)) for row in rows):
            return (column,)
    unshown = [column for column in columns_of(rows) if column not in context]
    single = list(filter(_OPTION_COLUMN.fullmatch, unshown))
    lettered = [letter for letter in "abcdefghij" if letter in unshown]
    # Columns named a, b and c may as well hold coefficients, so the answers must name them.
    if not single and marks and all(mark.casefold() in lettered for mark in marks):
        single = lettered
    return tuple(sorted(single)) if len(single) > 1 else ()


def choice_task(row: Row, columns: Sequence[str]) -> ChoiceTask | None:
    """The task of a row whose options are in these columns, or None if it has no options."""
    if not columns:
        return None
    place = f"{row.where}: {columns[0]!r}"
    if len(columns) > 1:
        cells = zip(_LETTERS, map(row.cells.get, columns), strict=False)
        options = [(label, cell) for label, cell in cells if value_text(cell, place)]
    else:
        cell = structured(row.cells.get(columns[0]))
        options = _options(cell)
        if cell and not options and value_text(cell, place, any_type=True):
            raise InputError(f'{place} must be a list of two or more options, such as ["4", "5"].')
    if not options:
        return None
    labels = tuple(value_text(label, place) for label, _ in options)
    texts = tuple(value_text(text, place) for _, text in options)
    own_labels = [
        re.match(rf"\(?{re.escape(label)} ?(?:\)|[.:] )", text) for label, text in zip(labels, texts, strict=True)
    ]
    if all(own_labels):
        texts = tuple(found.string[found.end() :].strip() for found in own_labels if found)
    try:
        return ChoiceTask(labels=labels, choices=texts)
    except ValueError:
        raise InputError(f"{place} must give each option a label of its own.") from None


def _options(cell: Any) -> list[tuple[Any, Any]]:
    """Each option's label and text. The list is empty if the cell is laid out in none of the usual ways."""
    match structured(cell):
        case {"label": [*labels], "text": [*texts]} if len(labels) == len(texts):
            return list(zip(labels, texts, strict=True))
        case dict(labelled) if len(labelled) > 1 and all(len(str(label)) == 1 for label in labelled):
            return [(label, text) for label, text in labelled.items() if text is not None]
        case [{"text": _}, _, *_] as items if all(isinstance(item, dict) for item in items):
            return [
                (item.get("label", letter), item.get("text")) for letter, item in zip(_LETTERS, items, strict=False)
            ]
        case [first, _, *_] as items if not isinstance(first, dict | list) and len(items) <= len(_LETTERS):
            return list(zip(_LETTERS, items, strict=False))
    return []


def with_options(question: str, task: ChoiceTask) -> str:
    """The question, followed by a line for each option."""
    lines = [f"({label}) {choice}" for label, choice in zip(task.labels, task.choices, strict=True)]
    return "\n".join([question.strip(), *lines])


def _by_label(task: ChoiceTask, gold: str) -> str | None:
    found = _LABEL.fullmatch(gold)
    return next((label for label in task.labels if found and label.casefold() == found[1].casefold()), None)


def _by_index(task: ChoiceTask, gold: str, first: int) -> str | None:
    if not _INDEX.fullmatch(gold) or gold in task.labels:  # A number that is an option's own label is no index.
        return None
    return next((label for index, label in enumerate(task.labels, first) if index == float(gold)), None)


def _by_text(task: ChoiceTask, gold: str) -> str | None:
    return dict(zip(task.choices, task.labels, strict=True)).get(gold)


# The ways in which a gold answer can name an option, each with its description.
ANSWER_KINDS: dict[str, tuple[Callable[[ChoiceTask, str], str | None], str]] = {
    "label": (_by_label, "an option's label"),
    "index0": (partial(_by_index, first=0), "an index that counts from 0"),
    "index1": (partial(_by_index, first=1), "an index that counts from 1"),
    "text": (_by_text, "an option's text"),
}


def gold_labels(places: list[str], tasks: list[ChoiceTask | None], golds: list[str], kind: str | None) -> list[str]:
    """The gold answers, in which each that names an option has become its label. One kind of answer must fit them all.

    Raises `InputError` if no kind fits, or if two do and they disagree.
    """
    readings = {
        name: [read(task, gold) if task and gold else gold for task, gold in zip(tasks, golds, strict=True)]
        for name, (read, _) in ANSWER_KINDS.items()
        if kind in (None, name)
    }
    best = min(readings, key=lambda name: readings[name].count(None))
    fitting = [name for name in readings if None not in readings[name]]
    for index, (place, gold) in enumerate(zip(places, golds, strict=True)):
        if readings[best][index] is None:
            raise InputError(
                f"{place}: the answer {gold[:40]!r}, read as {ANSWER_KINDS[best][1]}, names none of the options. "
                "Every row must name one in the same way: by label, index or text."
            )
        if len({readings[name][index] for name in fitting}) > 1:
            meanings = " or ".join(ANSWER_KINDS[name][1] for name in fitting)
            flags = " or ".join(f"--answer-kind {name}" for name in fitting)
            raise InputError(f"{place}: the answer {gold!r} could be {meanings}. Say which, with {flags}.")
    return [label or "" for label in readings[best]]
