"""What people put around a table that is no part of its data: totals, and stray notes."""

import logging
import re
from collections.abc import Collection
from typing import Any

from metareason.data.rows import Row, Unusable, is_empty, is_named, key

logger = logging.getLogger(__name__)

_FAR = 10  # So many empty rows or columns set a cell apart from the table.
_MOST_STRAY_ROWS = 3
_TOTAL = re.compile(
    r"((grand |sub-?)?total(s|e|es)?|sum|average|mean|count|summe|gesamt(summe|ergebnis)?|somme|total général|suma|"
    r"totaal|итого|合计|总计|合計)( ?\(.*\))? ?:?"
)
_FIGURE = re.compile(r"[-−+€$£\s]*\d[\d.,'\s]*[%€$£]?|[=#].*|[-–]")  # A number, a formula, an error or a dash.


def without_margins(rows: list[Row]) -> list[Row]:
    """The rows without totals and stray cells. Each that is left out gets a warning."""
    kept = []
    for index, block in enumerate(_blocks(rows)):
        stray = index > 0 and len(block) <= _MOST_STRAY_ROWS and all(len(_filled(row)) == 1 for row in block)
        for row in block:
            is_fence = list(_filled(row).values()) == ["```"]  # The table was copied from Markdown.
            if stray or is_fence or _is_total(row):
                column, value = next(iter(_filled(row).items()))
                why = "it stands alone, below the table" if stray or is_fence else "it looks like a row of totals"
                logger.warning("%s (%r in %r) is left out: %s.", row.where, str(value)[:40], column, why)
            else:
                kept.append(row)
    return kept


def table_width(where: str, header: list[Any], names: Collection[str]) -> int:
    """How many of a sheet's columns belong to the table, which reaches at least to the last of `names`."""
    width = 1 + max(index for index, cell in enumerate(header) if is_named(cell, names))
    for index in range(width, len(header)):
        if is_empty(header[index]):
            continue
        if index - width >= _FAR:
            logger.warning("%s: %r is left out: it stands far to the right of the table.", where, header[index])
            break
        width = index + 1
    return width


def _blocks(rows: list[Row]) -> list[list[Row]]:
    """The rows, in groups that many empty rows set apart."""
    blocks: list[list[Row]] = []
    for row in rows:
        if not blocks or row.number - blocks[-1][-1].number > _FAR:
            blocks.append([])
        blocks[-1].append(row)
    return blocks


def _filled(row: Row) -> dict[str, Any]:
    return {column: value for column, value in row.cells.items() if not is_empty(value)}


def _is_total(row: Row) -> bool:
    """Whether a row opens with a word such as Total, and has only figures after it."""
    first, *rest = _filled(row).values()
    return isinstance(first, str) and bool(_TOTAL.fullmatch(key(first))) and all(map(_is_figure, rest))


def _is_figure(value: Any) -> bool:
    return isinstance(value, Unusable) or bool(_FIGURE.fullmatch(str(value).strip()))
