"""The cells of an xlsx workbook, as the text that their author meant."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse

import openpyxl
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import range_boundaries

from metareason.data.rows import Number, Table, Unusable, check_size, key
from metareason.runtime.errors import InputError

_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')


def read_sheets(path: Path, data: bytes) -> Iterator[tuple[str, Iterator[tuple[str, list[Any]]]]]:
    """Each visible sheet's title and its rows, with their places."""
    # openpyxl warns of styles and extensions, which we do not use.
    with as_input_error(path), warnings.catch_warnings(action="ignore", category=UserWarning):
        check_size(path, size=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        # A formula that was never calculated looks empty among the values, so read the formulas beside them.
        values = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    for sheet in values.worksheets:
        if sheet.sheet_state == "visible":
            yield sheet.title, _rows(path, sheet, formulas[sheet.title])


def fill_merged_cells(table: Table) -> None:
    """Give the value of a cell that is merged downwards to each row of data that it spans.

    A row with nothing of its own is no row of data, so a problem that is merely three rows tall is read once.
    """
    top = len(table.above) + 1
    last_rows = {}  # By the row's number and the column's index of the cell that holds the value.
    with as_input_error(table.path):
        for element in elements(*sheet_part(table)):
            if element.tag == "mergeCell":
                left, first, _, last = range_boundaries(element.attrib["ref"])
                last_rows[(first or 1) - top, (left or 1) - 1] = (last or 1) - top
    data_rows = {row.number for row in table.rows}
    spanning: dict[int, tuple[int, Any]] = {}
    for row in table.all_rows:
        for index, (name, value) in enumerate(row.own):
            last, merged_value = spanning.get(index, (0, None))
            if (row.number, index) in last_rows:
                spanning[index] = last_rows[row.number, index], value
            elif row.number <= last and row.number in data_rows and key(name):
                row.own[index] = name, merged_value
                row.cells[key(name)] = merged_value


def sheet_part(table: Table) -> tuple[zipfile.ZipFile, str]:
    """The archive of a table's workbook, and the name in it of the table's sheet."""
    reader = ExcelReader(io.BytesIO(table.content), read_only=True)
    reader.read_manifest()
    reader.read_workbook()
    return reader.archive, next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == table.sheet)


def elements(archive: zipfile.ZipFile, part: str) -> Iterator[Element]:
    """Each XML element of a part as it closes, without its namespace. A sheet's rows are not kept in memory."""
    with archive.open(part) as file:
        for _, element in iterparse(file):
            element.tag = element.tag.rpartition("}")[2]
            yield element
            if element.tag == "row" and len(element):
                element.clear()


@contextmanager
def as_input_error(path: Path) -> Iterator[None]:
    """Turn whatever a damaged workbook raises into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(f"{path} is not a readable xlsx workbook: {error}") from error


def _rows(path: Path, values: Any, formulas: Any) -> Iterator[tuple[str, list[Any]]]:
    with as_input_error(path):
        values.reset_dimensions()  # Some writers state a wrong size.
        formulas.reset_dimensions()
        for number, (cells, typed) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
            yield f"{path}, sheet {values.title!r}, row {number}", list(map(_value, cells, typed))


def _value(cell: Any, typed: Any) -> Any:
    if cell.value is None:
        if typed.data_type == "f" and cell.data_type != "str":
            return Unusable("is a formula that was never calculated. Open and save the file in a spreadsheet program")
        return None
    if cell.data_type == "e":
        return Unusable(f"holds the error {cell.value}", cell.value)
    if cell.data_type == "n":
        return _number(cell.value, _LITERAL.sub("", cell.number_format or ""))
    return cell.value


def _number(value: float, style: str) -> str:
    """Keep what a format says of a number (007, 1/3, 25%), but never its rounding."""
    number = Decimal(f"{value:.15g}") if isinstance(value, float) else Decimal(value)  # Spreadsheets keep 15 digits.
    if "%" in style:
        return f"{(number * 100).normalize():f}%"
    if re.search(r"[?#]/[?#\d]", style):
        fraction = Fraction(value).limit_denominator(10_000)
        if abs(fraction - Fraction(value)) < 1e-12:
            return str(fraction)
    if re.fullmatch("0+", style) and len(style) > len(f"{number:f}"):
        return f"{number:f}".zfill(len(style))
    return Number(f"{number:f}")
