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

import openpyxl

from metareason.data._rows import Number, Unusable, check_size
from metareason.runtime.errors import InputError

_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')


def read_sheets(path: Path, data: bytes) -> Iterator[tuple[str, Iterator[tuple[str, list[Any]]]]]:
    """Each visible sheet's title and its rows, with their places."""
    with _reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and extensions, which we do not use.
        check_size(path, size=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        # A formula that was never calculated looks empty among the values, so read the formulas beside them.
        values = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    for sheet in values.worksheets:
        if sheet.sheet_state == "visible":
            yield sheet.title, _rows(path, sheet, formulas[sheet.title])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(f"{path} is not a readable xlsx workbook: {error}") from error


def _rows(path: Path, values: Any, formulas: Any) -> Iterator[tuple[str, list[Any]]]:
    with _reading(path):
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
