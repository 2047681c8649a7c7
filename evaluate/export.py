"""A run's results as a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import IO, Any

from metareason.evaluate.records import Record

_FIELDS = ("index", "id", "problem", "gold", "answer", "outcome", "judged", "subject", "level", "seconds")
_USAGE = ("calls", "prompt_tokens", "completion_tokens", "cost")
_NOTES = ("stopped", "error", "solution")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def write_csv(records: Iterable[Record], scores: Iterable[str], file: IO[str]) -> None:
    """One row a problem, with a column for each of the named further scores. Text is quoted, and numbers are not."""
    scores, writer = sorted(scores), csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*_FIELDS, *scores, *_USAGE, *_NOTES])
    for record in records:
        row = [getattr(record, name) for name in _FIELDS] + [record.scores.get(name) for name in scores]
        row += [getattr(record.usage, name) for name in _USAGE] + [getattr(record, name) for name in _NOTES]
        writer.writerow(map(_cell, row))


def _cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    text = _CONTROL.sub("", value)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
