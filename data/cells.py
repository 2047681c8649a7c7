"""Finding a column, and reading a cell as text."""

import datetime
import json
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from metareason.data.nested import structured
from metareason.data.rows import Number, Row, Unusable, is_empty, key
from metareason.runtime.errors import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")
_NO_BREAK_SPACE = re.compile("[\\u00a0\\u202f]")
_LIST_OF_TEXTS = re.compile(r"""\s*\[\s*['"]""")
_SPREADSHEET_ERROR = re.compile(
    r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!|NV|WERT!|BEZUG!|ZAHL!|VALEUR!|NOM\?|¡\w+(/0)?!)"
    r"|Err:\d{3}|#{5,}"
)


def columns_of(rows: Iterable[Row]) -> list[str]:
    """The key of every named column."""
    return list(dict.fromkeys(name for row in rows for name in row.cells))


def find_column(source: object, columns: Sequence[str], named: str | None, usual: Iterable[str] = ()) -> str | None:
    """The key of the column that the user named, which must exist, or else of the first usual one."""
    if named is None:
        return next((name for name in usual if name in columns), None)
    if key(named) not in columns:
        raise InputError(f"{source} has no column named {named!r}, only {listing(columns)}.")
    return key(named)


def listing(columns: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in columns[:20]) + (" and more" if len(columns) > 20 else "")


def cell_text(row: Row, column: str, *, any_type: bool = False) -> str:
    """A cell's text, or an `InputError` that names the cell. Dates, lists and objects count only with `any_type`."""
    return value_text(row.cells.get(column), f"{row.where}: {column!r}", any_type=any_type)


def cell_items(row: Row, column: str) -> list[str]:
    """The text of each item in a cell that holds a list. Any other cell is one item, and so is the interval [1, 2]."""
    value = row.cells.get(column)
    items = structured(value) if isinstance(value, str) and _LIST_OF_TEXTS.match(value) else value
    return [value_text(item, f"{row.where}: {column!r}") for item in (items if isinstance(items, list) else [value])]


def value_text(value: Any, place: str, *, any_type: bool = False) -> str:
    """The text of a cell or of an item in one, or an `InputError` that begins with its `place`."""
    if is_empty(value):
        return ""
    if isinstance(value, Unusable):
        reason = value.reason
    elif any_type or isinstance(value, str | int | float | Decimal):
        text = re.sub("\r\n?", "\n", _NO_BREAK_SPACE.sub(" ", as_text(value))).strip()
        if _SURROGATE.search(text):
            reason = "holds half of a Unicode character"
        elif _SPREADSHEET_ERROR.fullmatch(text):
            reason = f"holds the error {text}"
        else:
            return text
    elif isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        reason = (
            f"is stored as a date or time ({value}), as spreadsheets do with 1/2 or 3:4. "
            "Format the column as text and type the value again"
        )
    elif isinstance(value, dict):
        reason = f"is an object. To name a part of it, add a dot and one of {listing(list(map(str, value)))}"
    else:
        reason = f"must be text or a number, not a {type(value).__name__}"
    raise InputError(f"{place} {reason}.")


def as_text(value: Any) -> str:
    """Any value as a person would write it in a cell."""
    if isinstance(value, bool | list | tuple | dict):
        return as_json(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")  # A workbook keeps a day as its midnight.
    return "" if value is None else str(value)


def as_json(value: Any) -> str:
    """JSON in which numbers keep their spelling, which `json.dumps` cannot give."""
    if isinstance(value, Number | Decimal):
        return as_text(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(str(name))}: {as_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=as_text)
