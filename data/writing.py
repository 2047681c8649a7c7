"""Writing a user's table back, with columns added."""

import csv
import gzip
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from metareason.data.cells import as_json, as_text
from metareason.data.numbers import decimal_mark
from metareason.data.rows import Number, Table, format_of, is_empty, key, loose_key, suffix_of
from metareason.runtime.errors import InputError, MetareasonError
from metareason.runtime.files import whole_file

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_FORMULA_THAT_CALLS = re.compile(r"\s*([=@＝＠]|[+\-＋－].*[(|!])", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[+-]\d+([.,]\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")

Added = dict[int, list[Any]]  # The new cells, by their row's number.


def check_output(source: Path, out: Path) -> None:
    """Raise `InputError` unless a table read from `source` may be written to `out`. Call it before costly work."""
    format_of(out)
    if out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"{out} is the input file, which is never overwritten. Give --out another name.")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a file. Give --out another name.")
    folder = Path(os.path.realpath(out)).parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{out} cannot be written: the folder {folder} does not exist or is read-only.")


def write_table(table: Table, out: Path, columns: Mapping[str, Sequence[Any]]) -> list[str]:
    """Write the table to `out` with more columns, whole or not at all, in the format that its name says.

    Each of `columns` has a text, a number, a bool or None for each of `table.rows`. One whose name is taken gets a
    suffix, as in `answer_2`. Returns the names that they were given.
    """
    check_output(table.path, out)
    # A new `stated_total` beside the user's `Stated total` would later be taken for that column.
    names = free_names(columns, taken=table.header, key=loose_key)
    added = {row.number: cells for row, *cells in zip(table.rows, *columns.values(), strict=True)}
    write = {"csv": _csv, "json": _json, "parquet": _parquet, "xlsx": _xlsx}[format_of(out)]
    data = write(table, out, names, added)
    _replace(out, gzip.compress(data) if out.suffix.lower() == ".gz" else data)
    return names


def free_names(wanted: Iterable[str], taken: Iterable[str], key: Callable[[str], str] = key) -> list[str]:
    """The wanted names, each with a suffix if its `key` is taken."""
    used, names = set(map(key, taken)), []
    for name in wanted:
        others = (f"{name}_{number}" for number in count(2))
        free = next(other for other in others if key(other) not in used) if key(name) in used else name
        used.add(key(free))
        names.append(free)
    return names


def _replace(out: Path, data: bytes) -> None:
    try:
        with whole_file(Path(os.path.realpath(out))) as file:
            file.write(data)
    except OSError as error:
        raise MetareasonError(f"{out} cannot be written: {error.strerror}. Close it, if it is open.") from None


def _own_cells(table: Table) -> tuple[list[str], dict[int, list[Any]]]:
    """The header, and each row's cells under it by the row's number."""
    if format_of(table.path) == "json":  # Each object has its own keys, in its own order.
        return table.header, {row.number: list(map(dict(row.own).get, table.header)) for row in table.all_rows}
    rows = {row.number: [value for _, value in row.own] for row in table.all_rows}
    width = max(map(len, [table.header, *rows.values()]))
    # A sheet's notes can stand to the right of its header. The empty columns before them are dropped.
    beyond = {i for cells in rows.values() for i in range(len(table.header), len(cells)) if not is_empty(cells[i])}
    kept = [index for index in range(width) if index < len(table.header) or index in beyond]
    header = table.header + [""] * len(beyond)
    return header, {number: [cells[i] if i < len(cells) else None for i in kept] for number, cells in rows.items()}


def _grid(table: Table, names: list[str], added: Added) -> Iterator[tuple[list[Any], list[Any]]]:
    """The own and the added cells of every line, with titles, the header and empty rows in their places."""
    header, rows = _own_cells(table)
    yield from ((cells, []) for cells in table.above)
    yield header, names
    for number in range(1, max(rows, default=0) + 1):
        yield rows.get(number, [None] * len(header)), added.get(number, [None] * len(names))


def _named_columns(table: Table, names: list[str], added: Added) -> dict[str, list[Any]]:
    """Every column under a name of its own, for the formats that need one."""
    header, rows = _own_cells(table)
    own = free_names((name or f"column_{index}" for index, name in enumerate(header, 1)), taken=names)
    lines = [cells + added.get(number, [None] * len(names)) for number, cells in rows.items()]
    return {name: [line[index] for line in lines] for index, name in enumerate(own + names)}


def _csv(table: Table, out: Path, names: list[str], added: Added) -> bytes:
    delimiter = table.delimiter if suffix_of(out) == suffix_of(table.path) else None
    delimiter = delimiter or ("\t" if suffix_of(out) == ".tsv" else ",")
    comma = delimiter == ";" and decimal_mark(str(cell) for row in table.rows for _, cell in row.own) == ","
    # A CSV file's own -3 + x or +44 20 is left as it was. It is only kept from running anything.
    own_formula = _FORMULA_THAT_CALLS if format_of(table.path) == "csv" else _FORMULA
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    for own, new in _grid(table, names, added):
        new = [Number(str(cell).replace(".", ",")) if comma and isinstance(cell, float) else cell for cell in new]
        writer.writerow([_inert(cell, own_formula) for cell in own] + [inert_text(cell) for cell in new])
    return text.getvalue().encode("utf-8-sig", "replace")  # Without the mark, Excel misreads UTF-8.


def inert_text(value: Any) -> str:
    """A value of ours or of a model's as a CSV cell, with no control character and nothing that a spreadsheet runs."""
    return _inert(_CONTROL.sub("", value) if type(value) is str else value, _FORMULA)


def _inert(value: Any, formula: re.Pattern[str]) -> str:
    """A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe comes first."""
    text = as_text(value)
    is_text = isinstance(value, str) and not isinstance(value, Number) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_text and formula.match(text) else text


def _json(table: Table, out: Path, names: list[str], added: Added) -> bytes:
    if format_of(table.path) == "json":
        new = (zip(names, added.get(row.number, [None] * len(names)), strict=True) for row in table.all_rows)
        objects = [dict([*row.own, *cells]) for row, cells in zip(table.all_rows, new, strict=True)]
    else:
        columns = _named_columns(table, names, added)
        objects = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    lines = list(map(as_json, objects))
    text = "[\n" + ",\n".join(lines) + "\n]" if suffix_of(out) == ".json" else "\n".join(lines)
    return f"{text}\n".encode(errors="backslashreplace")  # That is JSON's own spelling of half a character.


def _parquet(table: Table, out: Path, names: list[str], added: Added) -> bytes:
    from metareason.data.parquet import parquet_bytes, read_parquet

    columns = _named_columns(table, names, added)
    if format_of(table.path) == "parquet":
        return parquet_bytes({name: columns[name] for name in names}, after=read_parquet(table.path, table.content))
    return parquet_bytes(columns)


def _xlsx(table: Table, out: Path, names: list[str], added: Added) -> bytes:
    from metareason.data.workbook import as_input_error
    from metareason.data.workbook_writing import extended_workbook, new_workbook

    if table.sheet is None:
        return new_workbook(out, (own + new for own, new in _grid(table, names, added)))
    with as_input_error(table.path):
        return extended_workbook(table, out, names, added)
