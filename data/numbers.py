"""Gold answers that are written with a decimal comma."""

import logging
import re
from collections.abc import Iterable, Sequence

logger = logging.getLogger(__name__)

_AMOUNT = re.compile(r"([-−+]?[€$£]? ?)(\d[\d.,' ]*\d)([eE][-+]?\d+| ?[%€$£]| [^\W\d]+)?")
_COMMA = re.compile(r"(\d+|[1-9]\d{0,2}([.' ]\d{3})+),\d+|[1-9]\d{0,2}(\.\d{3})+")
_POINT = re.compile(r"(\d+|[1-9]\d{0,2}([,' ]\d{3})+)\.\d+|[1-9]\d{0,2}(,\d{3})+")
_HARDLY_A_LIST = re.compile(r"-?0,\d+|.*\..*,.*")
_MOST_NAMED = 5


def has_decimal_comma(texts: Iterable[str]) -> bool:
    """Whether some number can only have a decimal comma, and none can only have a decimal point."""
    marks = set(map(_marks, texts))
    return "," in marks and "." not in marks


def with_decimal_points(answers: Sequence[str], places: Sequence[str], semicolons: bool) -> list[str]:
    """The answers with 1502.5 for 1.502,5, where their file shows that this is meant. A doubtful one gets a warning.

    Spreadsheets separate cells with semicolons where the comma marks decimals. Elsewhere 2,5 may well be a list.
    """
    if semicolons and has_decimal_comma(answers):
        place, first = next((place, text) for place, text in zip(places, answers, strict=True) if _marks(text) == ",")
        logger.warning("%s: %r is read as %s, and the other answers likewise.", place, first, _with_point(first))
        return [_with_point(text) if _marks(text) else text for text in answers]
    marks = list(map(_marks, answers))
    doubtful_marks = {","} if "." in marks else {",", ",."}
    doubtful = [
        (place, text)
        for place, text, mark in zip(places, answers, marks, strict=True)
        if mark in doubtful_marks and (semicolons or _HARDLY_A_LIST.fullmatch(text))
    ]
    for place, text in doubtful[:_MOST_NAMED]:
        advice = f"If its decimal mark is a comma, write it as {_with_point(text)}"
        logger.warning("%s: the answer %r is taken as it stands. %s.", place, text, advice)
    if len(doubtful) > _MOST_NAMED:
        logger.warning("The same holds for %d more answers.", len(doubtful) - _MOST_NAMED)
    return list(answers)


def _marks(text: str) -> str:
    """The decimal marks that a number can be read with: both for 1.502, and none for 12 or for words."""
    if not (amount := _AMOUNT.fullmatch(text)):
        return ""
    return "," * bool(_COMMA.fullmatch(amount[2])) + "." * bool(_POINT.fullmatch(amount[2]))


def _with_point(text: str) -> str:
    return _AMOUNT.sub(lambda m: m[1] + re.sub("[.' ]", "", m[2]).replace(",", ".") + (m[3] or ""), text)
