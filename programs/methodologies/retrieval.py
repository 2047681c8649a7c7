"""Finding the few entries that are nearest to a problem."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from metareason.programs.core.nearest import TextIndex
from metareason.programs.methodologies.entry import Methodology


class Match(NamedTuple):
    """An entry, and its similarity to a problem, from 0 to 1."""

    entry: Methodology
    similarity: float


class EntryIndex:
    """Entries, found by their name, when, what and parameters, and by the problems that they have solved."""

    def __init__(self, entries: Sequence[Methodology]) -> None:
        self.entries = list(entries)
        self._index = TextIndex([indexed_text(entry) for entry in entries])

    def __deepcopy__(self, memo: dict[int, Any]) -> "EntryIndex":
        return self

    def nearest(self, problem: str, count: int) -> list[Match]:
        """The `count` nearest entries, nearest first."""
        ranking = zip(range(count), self._index.nearest(words_of(problem)), strict=False)
        return [Match(self.entries[place], similarity) for _, (place, similarity) in ranking]


def indexed_text(entry: Methodology) -> str:
    """The text by which an entry is found."""
    parts = [entry.name, entry.when, entry.what, entry.header if entry.function else ""]
    return words_of(" ".join([*parts, *(example.problem for example in entry.examples)]))


def words_of(text: str) -> str:
    """A text without its figures and punctuation, which differ between problems of one kind."""
    return " ".join(re.findall(r"[^\W\d_]+", text))
