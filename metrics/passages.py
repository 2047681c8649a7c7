"""Searching the passages that come with a question."""

import math
import re
from collections.abc import Sequence

from rapidfuzz import fuzz, process


def _as_spelled(term: str, known: Sequence[str]) -> str:
    """The word of the passages that a word of a query is, or probably misspells."""
    close = None if term.isdecimal() else process.extractOne(term, known, scorer=fuzz.ratio, score_cutoff=80)
    return close[0] if close else term


def best_matches(query: str, passages: Sequence[str]) -> list[str]:
    """The passages, best first. A word of the query counts for more the rarer it is, and double in a title."""
    terms, *texts = (set(re.findall(r"\w+", text.casefold())) for text in (query, *passages))
    known = sorted(set().union(*texts))
    terms = {_as_spelled(term, known) for term in terms}
    weights = {term: math.log(1 + len(texts) / found) for term in terms if (found := sum(term in t for t in texts))}

    def score(passage: str, words: set[str]) -> float:
        title = set(re.findall(r"\w+", passage[:200].partition(": ")[0].casefold()))
        return math.fsum(weight * ((term in words) + (term in title)) for term, weight in weights.items())

    return [passage for passage, _ in sorted(zip(passages, texts, strict=True), key=lambda pair: -score(*pair))]
