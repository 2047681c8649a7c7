"""The one place that reads files: each format becomes rows of named cells."""

import csv
import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)

MAX_BYTES = 100_000_000
MAX_ROWS = 100_000
HEADER_ROWS = 100  # How far down a header is looked for.
FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")

_DELIMITERS = "\t;|,"  # Last comes the one that is likeliest to be part of a column's name.
_NO_DELIMITER = "\x1f"
_VISIBLE = re.compile(r"[^\s\ufeff]")


@dataclass(frozen=True)
class Unusable:
    """A cell with no trustworthy value. That is an error only if its column is needed."""

    reason: str


@dataclass(frozen=True)
class Row:
    """Cells under their column's `key`, and the place to name in an error."""

    where: str
    cells: dict[str, Any]

    @classmethod
    def of(cls, where: str, pairs: Iterable[tuple[str, Any]]) -> "Row":
        cells: dict[str, Any] = {}
        for name, value in pairs:
            column = key(name)
            clash = column in cells and cells[column] != value
            cells[column] = Unusable("is there twice. Rename one of the two columns") if clash else value
        return cls(where, cells)


def key(name: Any) -> str:
    """A column's name, without regard to letter case or spaces."""
    return " ".join(str(name).replace("\ufeff", "").split()).casefold()


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not _VISIBLE.search(value))


def read_rows(path: Path, names: Collection[str]) -> list[Row]:
    """The rows of a file that are not empty. Its header is the first row that has one of `names` (given as keys)."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".csv", ".tsv", ".txt"):
        rows = _delimited(path, names)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        rows = _json(path, names)
    elif suffix == ".parquet":
        rows = _parquet(path)
    elif suffix == ".xlsx":
        from metareason.data._workbook import read_sheets

        rows = _first_table(path, read_sheets(path), names)
    else:
        raise InputError(f"{path} is not of a known kind. Its name must end in one of {', '.join(FORMATS)}.")
    return collect(str(path), rows)


def collect(source: str, rows: Iterable[Row]) -> list[Row]:
    """The rows that are not empty, if there are no more than the limit."""
    filled = list(islice((row for row in rows if not all(map(is_empty, row.cells.values()))), MAX_ROWS + 1))
    check_size(source, rows=len(filled))
    return filled


def check_size(source: object, *, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source} holds more than the limit of {MAX_BYTES // 10**6} MB. Split it into parts.")
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than the limit of {MAX_ROWS:,} rows. Split it into parts.")


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, size=path.stat().st_size)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    check_size(path, size=len(data))
    return data


def read_text(path: Path) -> str:
    return UnicodeDammit(read_bytes(path), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _delimited(path: Path, names: Collection[str]) -> Iterator[Row]:
    text = io.StringIO(read_text(path), newline=None)
    # The header alone decides the delimiter: problems are full of commas and semicolons, and a title has none.
    top = [line[:10_000] for line in islice(text, HEADER_ROWS)]
    for skipped, line in enumerate(top):
        delimiter = _delimiter(line)
        if _is_header(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), names):
            text.seek(0)
            yield from _under_header(_records(path, islice(text, skipped, None), delimiter, skipped))
            return
    raise _no_header(path, names, next((line for line in top if line.strip()), ""))


def _delimiter(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff(line[:1000], _DELIMITERS).delimiter
    except csv.Error:
        return _NO_DELIMITER  # One column.


def _records(path: Path, lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[tuple[str, list[Any]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield f"{path}, line {line}", cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. A cell that opens with a quotation mark must close with one, "
            "and those inside it must be doubled."
        ) from error


def _first_table(
    path: Path, sheets: Iterable[tuple[str, Iterator[tuple[str, list[Any]]]]], names: Collection[str]
) -> Iterator[Row]:
    chosen, first = None, ""
    for title, records in sheets:
        for record in islice(records, HEADER_ROWS):
            first = first or ", ".join(str(cell) for cell in record[1] if not is_empty(cell))
            if not _is_header(record[1], names):
                continue
            if chosen is None:
                chosen = title
                yield from _under_header(records, header=record[1], ragged=True)
            else:
                logger.warning("%s: only the sheet %r was read, not %r.", path, chosen, title)
            break
    if chosen is None:
        raise _no_header(path, names, first)


def _is_header(cells: list[Any], names: Collection[str]) -> bool:
    return any(key(cell) in names for cell in cells)


def _no_header(path: Path, names: Collection[str], first: str) -> InputError:
    if not first:
        return InputError(f"{path} is empty.")
    return InputError(
        f"{path} has no header: none of its first {HEADER_ROWS} rows has a column named {' or '.join(names)}. "
        f"It begins with {first.strip()[:100]!r}. Name your columns with --problem-column and --answer-column, "
        "and use only one kind of delimiter in the header."
    )


def _under_header(
    records: Iterator[tuple[str, list[Any]]], header: list[Any] | None = None, ragged: bool = False
) -> Iterator[Row]:
    header = header or next(records)[1]
    keys = [key(name or "") for name in header]
    for where, cells in records:
        if not ragged and not all(map(is_empty, cells[len(keys) :])):
            raise InputError(
                f"{where} has {len(cells)} cells, but the header has {len(keys)}. "
                "Put quotation marks around a cell that contains the delimiter."
            )
        # Files that were joined repeat their header.
        if not all(key(cell or "") == name for name, cell in zip_longest(keys, cells, fillvalue="")):
            yield Row.of(where, ((name, cell) for name, cell in zip_longest(keys, cells) if name))


def _json(path: Path, names: Collection[str]) -> Iterator[Row]:
    for line, value in json_values(path):
        listed = _listed(value, names)
        for number, item in enumerate([value] if listed is None else listed, 1):
            where = f"{path}, line {line}" if listed is None else f"{path}, item {number}"
            if isinstance(item, dict):
                yield Row.of(where, item.items())
            elif item is not None:
                raise InputError(f'{where} is not an object such as {{"problem": "...", "answer": "..."}}.')


def json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value at the top of a JSON or JSONL file, with its line. Numbers stay as they are spelled."""
    text = read_text(path)
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant={"NaN": None}.get)
    line, start, end = 1, 0, 0
    while found := _VISIBLE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {line}: the JSON that starts here is not valid "
                f"({error.msg}: line {error.lineno}, column {error.colno})."
            ) from error
        except RecursionError as error:
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply.") from error
        yield line, value


def _listed(value: Any, names: Collection[str]) -> list[Any] | None:
    """The rows in a JSON value that is a list, or an object around one list of objects. None for a single row."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and not _is_header(list(value), names):
        lists = [inner for inner in value.values() if isinstance(inner, list) and inner and isinstance(inner[0], dict)]
        if len(lists) == 1:
            return lists[0]
    return None


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(read_bytes(path)))
        size = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        check_size(path, size=size, rows=file.metadata.num_rows)
        yield from arrow_rows(str(path), file.iter_batches(1000))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def arrow_rows(source: str, batches: Iterable[Any]) -> Iterator[Row]:
    """The rows of Arrow tables. Arrow spells the floats, since a 32-bit 0.1 would reach Python as 0.10000000149."""
    import pyarrow

    number = 0
    for batch in batches:
        columns = [
            [None if text == "nan" else text for text in column.cast("string").to_pylist()]
            if pyarrow.types.is_floating(column.type)
            else column.to_pylist()
            for column in batch.columns
        ]
        for cells in zip(*columns, strict=True):
            number += 1
            yield Row.of(f"{source}, row {number}", zip(batch.column_names, cells, strict=True))
