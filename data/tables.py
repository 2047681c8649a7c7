"""The one place that reads files: each format becomes a `Table`."""

import csv
import io
import json
import logging
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, product, zip_longest
from pathlib import Path
from typing import Any

import chardet

from metareason.data.margins import table_width, without_margins
from metareason.data.rows import (
    MAX_BYTES,
    VISIBLE,
    Number,
    Row,
    Table,
    collect,
    format_of,
    is_empty,
    is_named,
    key,
    read_bytes,
    with_data,
)
from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)

HEADER_ROWS = 100  # How far down a header is looked for.
PROMPT_NAMES = ("prompt", "messages", "conversations")  # These mark a header only where no other name does.

# Unicode, and the code pages in which Windows programs save text. With any more, and with cp1250 above all, a short
# file in cp1252 is often taken for another, and £2 becomes Ł2.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gbk", "big5")
_DELIMITERS = "\t;|,"  # Last comes the one that is likeliest to be part of a column's name.
_NO_DELIMITER = "\x1f"

Records = Iterator[tuple[str, list[Any]]]  # Each row's place and its cells.


def read_table(path: Path, names: Collection[str]) -> Table:
    """A CSV, TSV, JSON, JSONL, Parquet or xlsx file. Its header is the first row that has one of `names`."""
    kind = format_of(path)
    outer_names = [name.partition(".")[0] for name in names]  # A dotted name's column is the object around it.
    names = dict.fromkeys(map(key, [*names, *outer_names]))
    if kind == "csv":
        return _delimited(path, names)
    if kind == "xlsx":
        return _first_sheet(path, names)
    if kind == "json":
        content, rows = b"", collect(path, _json(path, names))
        header = list(dict.fromkeys(name for row in rows for name, _ in row.own))
    else:
        from metareason.data.parquet import parquet_rows

        content = read_bytes(path)
        header, rows = parquet_rows(path, content)
    return Table(path, header, without_margins(with_data(rows)), rows, content=content)


def read_text(path: Path) -> str:
    """A file's text."""
    return decoded(read_bytes(path))


def decoded(data: bytes) -> str:
    """Bytes as text, in the encoding that they appear to have."""
    encoding = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_UNICODE + _CODE_PAGES)["encoding"]
    return data.decode(encoding or "utf-8", "replace")


def _delimited(path: Path, names: Collection[str]) -> Table:
    lines = io.StringIO(read_text(path), newline="").readlines()
    # The header alone decides the delimiter: problems are full of commas and semicolons, and a title has none.
    top = [line[:10_000] for line in lines[:HEADER_ROWS]]
    for wanted, (skipped, line) in product((names, PROMPT_NAMES), enumerate(top)):
        delimiter = _delimiter(line)
        if _is_header(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), wanted):
            records = _records(path, "".join(lines[skipped:]), delimiter, skipped)
            header = next(records)[1]
            rows = collect(path, _under_header(header, _no_wider(len(header), records)))
            above = list(csv.reader(top[:skipped], delimiter=delimiter))
            return Table(path, header, _data(rows), rows, above, None if delimiter == _NO_DELIMITER else delimiter)
    raise _no_header(path, names, next((line for line in top if line.strip()), ""))


def _delimiter(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff(line[:1000].rstrip("\r\n") + "\n", _DELIMITERS).delimiter
    except csv.Error:
        return _NO_DELIMITER  # One column.


def _records(path: Path, text: str, delimiter: str, skipped: int) -> Records:
    # Spaces belong to a cell, except those before its opening quotation mark.
    text = re.sub(rf'(?<![^{delimiter}\r\n]) *+("(?:[^"]++|"")*+")', r"\1", text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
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


def _no_wider(width: int, records: Records) -> Records:
    for where, cells in records:
        if not all(map(is_empty, cells[width:])):
            raise InputError(
                f"{where} has {len(cells)} cells, but the header has {width}. "
                "Put quotation marks around a cell that contains the delimiter."
            )
        yield where, cells[:width]


def _first_sheet(path: Path, names: Collection[str]) -> Table:
    from metareason.data.workbook import fill_merged_cells, read_sheets

    content = read_bytes(path)
    sheets = dict(read_sheets(path, content))
    tops = {title: list(islice(records, HEADER_ROWS)) for title, records in sheets.items()}
    for wanted in (names, PROMPT_NAMES):
        if titles := [title for title, top in tops.items() if any(_is_header(cells, wanted) for _, cells in top)]:
            break
    else:
        lines = (", ".join(str(cell) for cell in cells if not is_empty(cell)) for _, cells in chain(*tops.values()))
        raise _no_header(path, names, next(filter(None, lines), ""))
    title, *others = titles
    for other in others:
        logger.warning("%s: only the sheet %r was read, not %r.", path, title, other)
    records, above = chain(tops[title], sheets[title]), []
    where, cells = next(records)
    while not _is_header(cells, wanted):
        above.append(cells)
        where, cells = next(records)
    header = ["" if cell is None else str(cell) for cell in cells[: table_width(where, cells, wanted)]]
    rows = collect(path, _under_header(header, records))
    table = Table(path, header, _data(rows), rows, above, sheet=title, content=content)
    fill_merged_cells(table)
    return table


def _is_header(cells: Iterable[Any], names: Collection[str]) -> bool:
    return any(is_named(cell, names) for cell in cells)


def _no_header(path: Path, names: Collection[str], first: str) -> InputError:
    if not first:
        return InputError(f"{path} is empty.")
    return InputError(
        f"{path} has no header: none of its first {HEADER_ROWS} rows has a column named {' or '.join(names)}. "
        f"It begins with {first.strip()[:100]!r}. Name the column of the problems with --problem-column, "
        "and use only one kind of delimiter in the header."
    )


def _under_header(header: list[str], records: Records) -> Iterator[Row]:
    for number, (where, cells) in enumerate(records, 1):
        if not all(map(is_empty, cells)):
            yield Row.of(where, number, ((name or "", cell) for name, cell in zip_longest(header, cells)))


def _data(rows: Iterable[Row]) -> list[Row]:
    """The rows that hold data. Files that were joined repeat their header, which is left out."""
    filled = [row for row in with_data(rows) if any(key(cell) != name for name, cell in row.cells.items())]
    return without_margins(filled)


def _json(path: Path, names: Collection[str]) -> Iterator[Row]:
    count = 0
    for line, value in json_values(path):
        listed = _listed(value, names)
        for number, item in enumerate([value] if listed is None else listed, 1):
            where = f"{path}, line {line}" if listed is None else f"{path}, item {number}"
            if isinstance(item, dict):
                count += 1
                yield Row.of(where, count, item.items())
            elif item is not None:
                raise InputError(f'{where} is not an object such as {{"problem": "...", "answer": "..."}}.')


def json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value at the top of a JSON or JSONL file, with its line. Numbers stay as they are spelled."""
    text = read_text(path)
    constants = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
    decoder = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=constants.get)
    line, start, end = 1, 0, 0
    while found := VISIBLE.search(text, end):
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
    if isinstance(value, dict) and not _is_header(value, names):
        lists = [inner for inner in value.values() if isinstance(inner, list) and inner and isinstance(inner[0], dict)]
        # Beside a prompt, the list is more likely to hold its messages or its options.
        if len(lists) == 1 and (_is_header(lists[0][0], names) or not _is_header(value, PROMPT_NAMES)):
            return lists[0]
    return None
