"""Numbers that are written with a decimal comma, or with separators between their thousands."""

import logging
import re
from collections.abc import Iterable, Sequence

logger = logging.getLogger(__name__)

_AMOUNT = re.compile(r"([-−+]?[€$£]? ?)(\d[\d.,' ]*\d)([eE][-+]?\d+| ?[%€$£]| [^\W\d]+)?")
_COMMA = re.compile(r"(\d+|[1-9]\d{0,2}([.' ]\d{3})+),\d+|[1-9]\d{0,2}(\.\d{3})+")
_POINT = re.compile(r"(\d+|[1-9]\d{0,2}([,' ]\d{3})+)\.\d+|[1-9]\d{0,2}(,\d{3})+")
_HARDLY_A_LIST = re.compile(r"-?0,\d+|.*\..*,.*")
_CURRENCY = re.compile(r"(?:\A|(?<=\A[-+]))[€$£] ?| ?[€$£]\Z")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([' ]\d{3})+")
_MOST_NAMED = 5


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The point or comma that some of these numbers must have as their decimal mark, unless others need the other."""
    marks = set(map(_marks, texts)) & {",", "."}
    return marks.pop() if len(marks) == 1 else None


def plain_number(text: str, mark: str | None) -> str:
    """A number without its currency sign and thousands separators, and with a decimal point. Other text is unchanged.

    Raises `ValueError` if it has two readings, and `mark`, its file's decimal mark, is not known.
    """
    text = _CURRENCY.sub("", text.replace("−", "-"))
    marks = _marks(text)
    if marks == ",." and mark is None:
        raise ValueError("its point or comma may mark decimals or thousands. Leave out the separator, or add a decimal")
    if "," in marks and mark != "." and (marks == "," or mark == ","):
        return _with_point(text)
    return re.sub("[,' ]", "", text) if "." in marks or _GROUPED.fullmatch(text) else text


def with_decimal_points(answers: Sequence[str], places: Sequence[str], semicolons: bool) -> list[str]:
    """The answers with 1502.5 for 1.502,5, where their file shows that this is meant. A doubtful one gets a warning.

    Spreadsheets separate cells with semicolons where the comma marks decimals. Elsewhere 2,5 may well be a list.
    """
    if semicolons and decimal_mark(answers) == ",":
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
