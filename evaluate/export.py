"""A run's results as a spreadsheet or a data frame."""

import csv
from collections.abc import Iterable, Sequence
from typing import IO, TYPE_CHECKING, Any

from metareason.data.writing import inert_text
from metareason.evaluate.records import Outcome, Record

if TYPE_CHECKING:
    import pandas

_FIELDS = ("index", "id", "problem", "gold", "answer", "outcome", "judged", "subject", "level", "seconds")
_USAGE = ("calls", "prompt_tokens", "completion_tokens", "cost")
_NOTES = ("stopped", "error", "solution")
# New columns go last, so that a sheet which refers to the others by their place keeps working.
_LATER = ("epoch", "confidence", "calibrated", "abstained", "best_guess", "best_guess_right")


def write_csv(records: Iterable[Record], scores: Iterable[str], file: IO[str]) -> None:
    """One row a record, with a column for each of the named further scores. Text is quoted, and numbers are not."""
    scores, writer = sorted(scores), csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_columns(scores))
    writer.writerows(map(_cell, _row(record, scores)) for record in records)


def to_frame(records: Sequence[Record]) -> "pandas.DataFrame":
    """The same table, with its text as it is."""
    import pandas

    scores = sorted({name for record in records for name in record.scores})
    frame = pandas.DataFrame([_row(record, scores) for record in records], columns=_columns(scores))
    return frame.astype({"confidence": float, "cost": float})


def _columns(scores: Sequence[str]) -> list[str]:
    return [*_FIELDS, *scores, *_USAGE, *_NOTES, *_LATER, "reasoning_tokens", "earlier_outcome"]


def _row(record: Record, scores: Sequence[str]) -> list[Any]:
    row = [getattr(record, name) for name in _FIELDS] + [record.scores.get(name) for name in scores]
    row += [getattr(record.usage, name) for name in _USAGE] + [getattr(record, name) for name in _NOTES + _LATER]
    row += [record.usage.reasoning_tokens, record.earlier[-1].outcome if record.earlier else None]
    return [value.value if isinstance(value, Outcome) else value for value in row]


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return inert_text(value)
    return int(value) if isinstance(value, bool) else value
