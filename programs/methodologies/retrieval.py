"""Finding the few entries that are nearest to a problem, and telling whether one clearly fits it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from metareason.programs.core.nearest import TextIndex
from metareason.programs.methodologies.entry import Methodology

# Chinese and Japanese have no spaces, so each character counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+")
_STEM = 6
_CLEAR_SHARE = 0.7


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


class Keywords:
    """The words that mark each entry: those that recur in its name and examples, and that few other entries have.

    A similarity cannot tell whether an entry fits, since what is high in one domain is low in the next. The share of
    an entry's keywords that a problem holds means the same in all.
    """

    def __init__(self, entries: Sequence[Methodology]) -> None:
        counts = {entry.name: _stem_counts(entry) for entry in entries}
        holders = Counter(stem for each in counts.values() for stem in each)
        rarity = {stem: math.log((len(entries) + 1) / count) for stem, count in holders.items()}
        self._weights = {
            name: {stem: ((count - 1) * rarity[stem]) ** 2 for stem, count in each.items() if count > 1}
            for name, each in counts.items()
        }

    def clearly_fits(self, entry: Methodology, stems: frozenset[str]) -> bool:
        """Whether a problem with these stems has most of the entry's keywords.

        One example shows no keywords, so the problem must then have every word of the entry's name.
        """
        weights = self._weights[entry.name]
        if len(entry.examples) < 2 or not weights:
            return bool(stems_of(entry.name)) and stems_of(entry.name) <= stems
        present = math.fsum(weight for stem, weight in weights.items() if stem in stems)
        return present >= _CLEAR_SHARE * math.fsum(weights.values())


@lru_cache(maxsize=1024)
def stems_of(text: str) -> frozenset[str]:
    """The first letters of each word, so that inflections count as one word."""
    return frozenset(word[:_STEM] for word in _WORD.findall(text.casefold()))


def _stem_counts(entry: Methodology) -> Counter[str]:
    texts = [entry.name, *(example.problem for example in entry.examples)]
    return Counter(stem for text in texts for stem in stems_of(text))


def indexed_text(entry: Methodology) -> str:
    """The text by which an entry is found."""
    parts = [entry.name, entry.when, entry.what, entry.header if entry.function else ""]
    return words_of(" ".join([*parts, *(example.problem for example in entry.examples)]))


def words_of(text: str) -> str:
    """A text without its figures and punctuation, which differ between problems of one kind."""
    return " ".join(re.findall(r"[^\W\d_]+", text))
