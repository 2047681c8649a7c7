"""Writing xlsx workbooks, in which a text is always a text cell."""

import datetime
import io
import logging
import re
import warnings
import xml.sax
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from metareason.data.cells import as_text
from metareason.data.rows import Number, Table
from metareason.data.workbook import elements, sheet_part
from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)

_LONGEST_CELL = 32_767  # In UTF-16 units.
_MOST_DIGITS = 15
_LAST_COLUMN = 16_384
_LAST_ROW = 1_048_576
_COLUMN_WIDTH, _ROW_HEIGHT = 609_600, 190_500  # The defaults, in the units in which a drawing gives its size.
_SORTABLE = ("autoFilter", "table")
_CLAIMS_CELLS = (*_SORTABLE, "mergeCell", "f", "hyperlink", "dataValidation", "comment", "location", "sqref")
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

    The sheet's XML is edited as it is copied, because saving through openpyxl loses charts, pictures and every
    formula's value.
    """
    archive, sheet = sheet_part(table)
    links = get_dependents(archive, get_rels_path(sheet)) if get_rels_path(sheet) in archive.namelist() else []
    parts = {link.target: link.Type.rpartition("/")[2] for link in links if link.target in archive.namelist()}
    overlays = [part for part, kind in parts.items() if kind in ("table", "drawing", "comments", "pivotTable")]
    areas = [area for part in (sheet, *overlays) for element in elements(archive, part) for area in _areas(element)]
    first = _first_free_column(table, areas, len(names))
    top = len(table.above) + 1
    rows = {top + number: [_storable(value, out, top + number) for value in cells] for number, cells in added.items()}
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as result:
        for part in archive.namelist():
            with archive.open(part) as source, result.open(part, "w") as target:
                if part == sheet or parts.get(part) == "table":
                    xml.sax.parse(source, _ColumnAdder(target, top, first, {top: names} | rows))
                else:
                    target.write(source.read())
    return data.getvalue()


class _Area(NamedTuple):
    """Cells that are taken by something other than their values. `tag` says by what."""

    tag: str
    left: int
    top: int
    right: int
    bottom: int


def _areas(element: Element) -> Iterator[_Area]:
    """The cells that an element claims, hides or covers."""
    tag = element.tag
    if tag in _CLAIMS_CELLS:
        ranges = element.text if tag == "sqref" else element.get("ref", element.get("sqref"))  # As for a sparkline.
        for cells in (ranges or "").split():
            left, top, right, bottom = range_boundaries(cells)
            yield _Area(tag, left or 1, top or 1, right or _LAST_COLUMN, bottom or _LAST_ROW)
    elif tag == "col" and _is_hidden(element.attrib):
        yield _Area(tag, int(element.attrib["min"]), 1, int(element.attrib["max"]), _LAST_ROW)
    elif tag in ("oneCellAnchor", "twoCellAnchor"):  # A chart or a picture, whose corners count from 0.
        left, top = (int(element.findtext(f"from/{axis}", "0")) + 1 for axis in ("col", "row"))
        right, bottom = (int(element.findtext(f"to/{axis}", "0")) + 1 for axis in ("col", "row"))
        if (size := element.find("ext")) is not None:
            right = left + int(size.attrib["cx"]) // _COLUMN_WIDTH
            bottom = top + int(size.attrib["cy"]) // _ROW_HEIGHT
        yield _Area(tag, left, top, right, bottom)


def _is_hidden(column: Mapping[str, str]) -> bool:
    return column.get("hidden") in ("1", "true")


def _first_free_column(table: Table, areas: list[_Area], needed: int) -> int:
    """The column after all that is in use in the table's rows.

    The first gap that is wide enough is taken instead if a filter can then grow over the new columns, or if the sheet
    has no room at its right. An area that runs to the sheet's edge cannot be passed, and does not count.
    """
    top = len(table.above) + 1
    bottom = top + max((row.number for row in table.all_rows), default=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheet = openpyxl.load_workbook(io.BytesIO(table.content), read_only=True)[table.sheet]
        sheet.reset_dimensions()
        rows = sheet.iter_rows(top, bottom, values_only=True)  # A formula is its own text here, whatever it gives.
        used = {column for row in rows for column, value in enumerate(row, 1) if value is not None}
    beside = [area for area in areas if area.top <= bottom and area.bottom >= top]
    for left, right in {(area.left, area.right) for area in beside if area.right < _LAST_COLUMN}:
        used.update(range(left, right + 1))
    gap = next(first for first in count(len(table.header) + 1) if used.isdisjoint(range(first, first + needed)))
    filter_grows = any(area.tag in _SORTABLE and (area.top, area.right) == (top, gap - 1) for area in areas)
    first = gap if filter_grows or max(used) + needed > _LAST_COLUMN else max(gap, max(used) + 1)
    if first + needed - 1 > _LAST_COLUMN:
        raise InputError(f"{table.path} has no room for {needed} more columns. Give --out a CSV file's name.")
    return first


class _ColumnAdder(XMLGenerator):
    """Copies the XML of a sheet or of a formatted table, and adds columns to it on the way.

    Args:
        target: Where the copy is written.
        top: The row of the header.
        first: The first new column.
        rows: The new values of each row, by its number. Those of the header are the new columns' names.
    """

    def __init__(self, target: IO[bytes], top: int, first: int, rows: Mapping[int, list[Any]]) -> None:
        super().__init__(target, "utf-8", short_empty_elements=True)
        self.top, self.first, self.rows = top, first, rows
        self.last = first + len(rows[top]) - 1
        self.open_tags = [""]
        self.row = self.column = self.highest_id = 0
        self.unwritten: dict[int, Any] = {}  # The new values of the current row, by their column.
        self.header_style = "0"
        self.in_replaced_cell = self.table_grows = False

    def startElement(self, name: str, attrs: Any) -> None:
        prefix, tag = _split(name)
        parent, attributes = self.open_tags[-1], dict(attrs)
        self.open_tags.append(tag)
        if parent == "sheetData":
            self._start_row(attributes)
        elif parent == "row" and tag == "c":
            self._start_cell(prefix, attributes)
        elif tag == "dimension" or (tag in _SORTABLE and "ref" in attributes):
            self._widen(tag, attributes)
        elif tag == "tableColumns" and self.table_grows and "count" in attributes:
            attributes["count"] = int(attributes["count"]) + len(self.rows[self.top])
        elif tag == "tableColumn":
            self.highest_id = max(self.highest_id, int(attributes["id"]))
        elif tag == "col" and _is_hidden(attributes) and int(attributes["max"]) >= _LAST_COLUMN:
            # All that lies right of the table is hidden, and the new columns must not be.
            attributes |= {"max": self.first - 1} if int(attributes["min"]) < self.first else {"min": self.last + 1}
        if not self.in_replaced_cell:
            self._open(name, **attributes)

    def endElement(self, name: str) -> None:
        prefix, tag = _split(name)
        self.open_tags.pop()
        if self.in_replaced_cell:
            self.in_replaced_cell = tag != "c"
            return
        if tag == "row":
            self._write_cells(prefix, before=self.last + 1)
        elif tag == "tableColumns" and self.table_grows:
            for id, column in enumerate(self.rows[self.top], self.highest_id + 1):
                self._open(f"{prefix}tableColumn", id=id, name=column)
                super().endElement(f"{prefix}tableColumn")
        super().endElement(name)

    def _start_row(self, attributes: dict[str, Any]) -> None:
        self.row = int(float(attributes.get("r", self.row + 1)))
        self.column = 0
        values = enumerate(self.rows.get(self.row, ()), self.first)
        self.unwritten = {column: value for column, value in values if value is not None}
        attributes.pop("spans", None)

    def _start_cell(self, prefix: str, attributes: dict[str, Any]) -> None:
        self.column = coordinate_to_tuple(attributes["r"])[1] if "r" in attributes else self.column + 1
        attributes["r"] = f"{get_column_letter(self.column)}{self.row}"
        self._write_cells(prefix, before=self.column)
        self.in_replaced_cell = self.column in self.unwritten  # It has a format at most.
        if (self.row, self.column) == (self.top, self.first - 1):
            self.header_style = attributes.get("s", "0")

    def _write_cells(self, prefix: str, before: int) -> None:
        """Write those of the row's new cells that come before a column."""
        for column in [column for column in self.unwritten if column < before]:
            value = self.unwritten.pop(column)
            kind = {str: "inlineStr", bool: "b"}.get(type(value), "n")
            style = self.header_style if self.row == self.top else "0"
            self._open(f"{prefix}c", r=f"{get_column_letter(column)}{self.row}", s=style, t=kind)
            if isinstance(value, str):
                self._open(f"{prefix}is")
                self._open(f"{prefix}t", **{"xml:space": "preserve"})
            else:
                self._open(f"{prefix}v")
            self.characters(str(int(value) if isinstance(value, bool) else value))
            for tag in ("t", "is", "c") if isinstance(value, str) else ("v", "c"):
                super().endElement(prefix + tag)

    def _widen(self, tag: str, attributes: dict[str, Any]) -> None:
        """Take the new columns into a filter or a formatted table, or sorting it would part rows from their answers."""
        left, top, right, bottom = range_boundaries(attributes["ref"])
        if tag == "dimension" or (top, right) == (self.top, self.first - 1):
            attributes["ref"] = f"{get_column_letter(left)}{top}:{get_column_letter(max(right, self.last))}{bottom}"
            self.table_grows |= tag == "table"

    def _open(self, name: str, /, **attributes: Any) -> None:
        super().startElement(name, AttributesImpl({key: str(value) for key, value in attributes.items()}))


def _split(name: str) -> tuple[str, str]:
    """An XML name's prefix with its colon, and the rest."""
    prefix, colon, tag = name.rpartition(":")
    return prefix + colon, tag
