"""Finding the texts that are most like a problem."""

import re
import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

Embedder = Callable[[list[str]], Any]
"""Gives a vector for each text, as a `dspy.Embedder` does."""

_MARK_OF_PROSE = re.compile(
    r"""
    [?¿¡"“”„«»…。、`]
    | [.,:;](?!\d) | (?<=[^\W\d])[.,:;]      # But not in 1.5, .5 or 3:4.
    | (?<![\d)])(?<!\b\w)!(?!=)               # But not in 5!, n! or !=.
    | (?<=[^\W\d]{2})\s*[-‐–]+\s*(?=[^\W\d]{2}) | —  # A hyphen or a dash, but not a minus.
    | (?<=[^\W\d]{3})/(?=[^\W\d]{3}) | (?<=\s)\((?=[^\W\d]{3})(?=[^\d()=+*/^]+\)) | (?<=[^\W\d]{3})\)  # Among words.
    | ['‘’](?!['‘’]{0,3}\()                   # But not a derivative.
    """,
    re.VERBOSE,
)
_SPACE_OUTSIDE_NUMBERS = re.compile(r"(?<!\d) | (?!\d)")
# Normalizing would run these into the number before them, as it makes 22 of 2².
_RAISED = re.compile("[²³¹⁰⁴-ⁿ]+")
_LOWERED_OR_FRACTION = re.compile("[₀-₉]+|[¼-¾⅐-⅞]")
_BUILDING = threading.Lock()


class TextIndex:
    """Ranks texts by cosine similarity: of TF-IDF over trigrams of letters, or of an embedder's vectors.

    Trigrams forgive inflections and typing slips, and need no spaces between words. The vectors are made at the first
    search, and copies of a program share them.
    """

    def __init__(self, texts: Sequence[str], embedder: Embedder | None = None) -> None:
        self.texts, self.embedder = list(texts), embedder
        self._vectorizer: Any = None
        self._vectors: Any = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "TextIndex":
        return self

    def nearest(self, query: str) -> Iterator[tuple[int, float]]:
        """The place of each text and its similarity to the query, nearest first. A tie goes to the earlier text."""
        if not any(text.strip() for text in self.texts):
            return
        # Processors differ in the last digits, which would reorder equal texts.
        similarities = np.round(self._similarities(query), 6)
        for place in np.argsort(-similarities, kind="stable"):
            yield int(place), float(similarities[place])

    def _similarities(self, query: str) -> Any:
        with _BUILDING:
            if self._vectors is None:
                self._build()
        if self.embedder:
            return self._vectors @ _unit_rows(self.embedder([query]))[0]
        return (self._vectorizer.transform([query]) @ self._vectors).toarray()[0]

    def _build(self) -> None:
        if self.embedder:
            self._vectors = _unit_rows(self.embedder(self.texts))
            return
        from sklearn.feature_extraction.text import TfidfVectorizer  # It is slow to import.

        self._vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True)
        self._vectors = self._vectorizer.fit_transform(self.texts).T.tocsr()


def plain_words(text: str) -> str:
    """A text without its case, spacing and punctuation. Texts that are then equal are one problem.

    A mark counts where it is part of a number or a formula, so `1.5` is not `15`, and `x - 1` is not `x + 1`.
    """
    text = _RAISED.sub(r"^\g<0>", text)
    text = _LOWERED_OR_FRACTION.sub(r" \g<0>", text)
    text = unicodedata.normalize("NFKC", text).casefold()
    words = _MARK_OF_PROSE.sub(" ", text).split()
    return _SPACE_OUTSIDE_NUMBERS.sub("", " ".join(words))


def _unit_rows(vectors: Any) -> Any:
    matrix = np.asarray(vectors, dtype=np.float32)
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
