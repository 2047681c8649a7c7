"""Writing xlsx workbooks, in which a text is always a text cell."""

import datetime
import io
import logging
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any
from xml.dom import minidom

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from metareason.data._cells import as_text
from metareason.data._rows import Number, Table, is_empty

logger = logging.getLogger(__name__)

_LONGEST_CELL = 32_767  # In UTF-16 units.
_MOST_DIGITS = 15
_CUT = "\n[… cut to fit the cell …]\n"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def new_workbook(out: Path, rows: Iterable[list[Any]]) -> bytes:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for number, values in enumerate(rows, 1):
        cells = [WriteOnlyCell(sheet, _storable(value, out, number)) for value in values]
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # openpyxl takes =1+1 for a formula.
        sheet.append(cells)
    book.save(data := io.BytesIO())
    return data.getvalue()


def _storable(value: Any, out: Path, row: int) -> Any:
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, Number | int | Decimal):
        number = Decimal(value)
        if len(number.as_tuple().digits) <= _MOST_DIGITS and abs(number.adjusted()) < 300:
            return number
    if isinstance(value, datetime.date | datetime.time) and getattr(value, "tzinfo", None) is None:
        return value
    text = _NOT_IN_XML.sub("\ufffd", as_text(value))
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _LONGEST_CELL:
        return text or None
    logger.warning("%s, row %d: a text is too long for a cell, so its middle is cut. JSONL keeps it whole.", out, row)
    half = (_LONGEST_CELL - len(_CUT)) // 2 * 2
    return units[:half].decode("utf-16-le", "ignore") + _CUT + units[-half:].decode("utf-16-le", "ignore")


def extended_workbook(table: Table, out: Path, names: list[str], added: Mapping[int, list[Any]]) -> bytes:
    """The table's own workbook, with the new cells beside the table.

    The sheet's XML is edited, because saving through openpyxl loses charts, pictures and every formula's value.
    """
    reader = ExcelReader(io.BytesIO(table.content), read_only=True)
    reader.read_manifest()
    reader.read_workbook()
    source = reader.archive
    part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == table.sheet)
    sheet = minidom.parseString(source.read(part))
    top, first = len(table.above) + 1, _first_free_column(table, len(names))
    new = {top: names} | {top + number: cells for number, cells in added.items()}
    number = 0
    for row in _elements(sheet, "sheetData")[0].childNodes:
        if row.localName == "row":
            number = int(row.getAttribute("r") or number + 1)
            if number in new:
                _add_cells(row, number, first, [_storable(value, out, number) for value in new[number]], number == top)
    last = first + len(names) - 1
    for size in _elements(sheet, "dimension"):
        _widen(size, last)
    edited = {part: sheet} | {name: minidom.parseString(source.read(name)) for name in _table_parts(source, part)}
    for document in edited.values():
        _widen_filters(document, top, first, names)
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, edited[name].toxml("utf-8") if name in edited else source.read(name))
    return data.getvalue()


def _first_free_column(table: Table, needed: int) -> int:
    used = {index for row in table.all_rows for index, (_, cell) in enumerate(row.own, 1) if not is_empty(cell)}
    return next(first for first in count(len(table.header) + 1) if used.isdisjoint(range(first, first + needed)))


def _add_cells(row: Any, number: int, first: int, values: list[Any], is_header: bool) -> None:
    cells, column = {}, 0
    for cell in _elements(row, "c"):
        column = coordinate_to_tuple(cell.getAttribute("r"))[1] if cell.hasAttribute("r") else column + 1
        cells[column] = row.removeChild(cell)
    style = cells[first - 1].getAttribute("s") if is_header and first - 1 in cells else ""
    for column, value in enumerate(values, first):
        if value is not None:
            cells[column] = _cell(row, value, style)
    after = row.firstChild
    for column, cell in sorted(cells.items()):
        cell.setAttribute("r", f"{get_column_letter(column)}{number}")
        row.insertBefore(cell, after)
    if row.hasAttribute("spans"):
        row.removeAttribute("spans")


def _cell(row: Any, value: Any, style: str) -> Any:
    cell = _new(row, "c", s=style or "0", t={str: "inlineStr", bool: "b"}.get(type(value), "n"))
    if isinstance(value, str):
        holder = cell.appendChild(_new(row, "is")).appendChild(_new(row, "t", **{"xml:space": "preserve"}))
    else:
        holder = cell.appendChild(_new(row, "v"))
    holder.appendChild(row.ownerDocument.createTextNode(str(int(value) if isinstance(value, bool) else value)))
    return cell


def _table_parts(source: zipfile.ZipFile, sheet: str) -> Iterator[str]:
    if get_rels_path(sheet) in source.namelist():
        yield from (
            link.target for link in get_dependents(source, get_rels_path(sheet)) if link.Type.endswith("/table")
        )


def _widen_filters(document: Any, top: int, first: int, names: list[str]) -> None:
    """Take the new columns into a filter or a formatted table, or sorting it would part rows from their answers."""
    for area in _elements(document, "autoFilter") + _elements(document, "table"):
        if not area.hasAttribute("ref") or range_boundaries(area.getAttribute("ref"))[1:3] != (top, first - 1):
            continue
        _widen(area, first + len(names) - 1)
        for columns in _elements(area, "tableColumns"):
            ids = [int(column.getAttribute("id")) for column in _elements(columns, "tableColumn")]
            for id, name in enumerate(names, max(ids) + 1):
                columns.appendChild(_new(columns, "tableColumn", id=str(id), name=name))
            columns.setAttribute("count", str(len(ids) + len(names)))


def _widen(area: Any, last: int) -> None:
    left, top, right, bottom = range_boundaries(area.getAttribute("ref"))
    area.setAttribute("ref", f"{get_column_letter(left)}{top}:{get_column_letter(max(right, last))}{bottom}")


def _elements(parent: Any, name: str) -> list[Any]:
    return list(parent.getElementsByTagNameNS("*", name))


def _new(relative: Any, tag: str, /, **attributes: str) -> Any:
    name = f"{relative.prefix}:{tag}" if relative.prefix else tag
    element = relative.ownerDocument.createElementNS(relative.namespaceURI, name)
    for attribute, value in attributes.items():
        element.setAttribute(attribute, value)
    return element
