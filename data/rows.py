"""What a table is once it has been read, whatever its format, and the limits on its size."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from metareason.data.nested import structured
from metareason.runtime.errors import InputError

MAX_BYTES = 100_000_000
MAX_ROWS = 100_000
MAX_PROBLEM = 1_000_000  # The characters that one row gives a program.
VISIBLE = re.compile(r"[^\s\ufeff]")

_DEEPEST_NAME = 4
_FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}


class Number(str):
    """A number as its file spells it. It is read as text, and written back as a number."""


@dataclass(frozen=True)
class Unusable:
    """A cell with no trustworthy value. That is an error only if its column is needed."""

    reason: str
    shown: str = ""

    def __str__(self) -> str:
        return self.shown


@dataclass(frozen=True)
class Row:
    """One row of a table.

    Attributes:
        where: The place to name in a message.
        number: Its position, from 1 under the header. Empty rows count.
        own: Each column's name and value, as the file has them. A column without a name has "".
        cells: The named columns' values, each under its column's `key`. The parts of an object are there too, under
            dotted names such as `reward_model.ground_truth`.
    """

    where: str
    number: int
    own: list[tuple[str, Any]]
    cells: dict[str, Any]

    @classmethod
    def of(cls, where: str, number: int, pairs: Iterable[tuple[str, Any]]) -> "Row":
        own = list(pairs)
        cells: dict[str, Any] = {}
        for name, value in own:
            if column := key(name):
                clash = column in cells and cells[column] != value
                cells[column] = Unusable("is there twice. Rename one of the two columns") if clash else value
        parts = [part for column, value in cells.items() for part in _parts(column, value) if part[0] not in cells]
        return cls(where, number, own, cells | dict(parts))


def _parts(name: str, value: Any, depth: int = 1) -> Iterator[tuple[str, Any]]:
    """The dotted name and the value of all that an object holds."""
    if isinstance(value, str) and value.startswith("{"):
        value = structured(value)
    if isinstance(value, dict) and depth <= _DEEPEST_NAME:
        for inner_name, inner in value.items():
            dotted = f"{name}.{key(inner_name)}"
            yield dotted, inner
            yield from _parts(dotted, inner, depth + 1)


@dataclass(frozen=True)
class Table:
    """A file's rows, and what it takes to write them back.

    Attributes:
        header: The columns' names as they are spelled.
        rows: The rows that hold data.
        all_rows: Those and the rest, such as a repeated header or totals.
        above: The cells of the rows above the header.
        delimiter: A CSV file's delimiter.
        sheet: The title of the workbook's sheet that was read.
        content: The bytes of a workbook or Parquet file. They are written back, as the file may have changed since.
    """

    path: Path
    header: list[str]
    rows: list[Row]
    all_rows: list[Row]
    above: list[list[Any]] = field(default_factory=list)
    delimiter: str | None = None
    sheet: str | None = None
    content: bytes = field(default=b"", repr=False)


def key(name: Any) -> str:
    """A column's name, without regard to letter case or spaces."""
    return " ".join(str(name).replace("\ufeff", "").split()).casefold()


def loose_key(name: Any) -> str:
    """A column's name as it is matched to a field's, so that `Stated total:` and `statedTotal` are `stated_total`."""
    return re.sub(r"[ _-]", "", key(name).rstrip(":?* "))


def is_named(cell: Any, names: Iterable[str]) -> bool:
    """Whether a cell is the header of one of these columns. With a colon it is more likely to be a title."""
    return not key(cell).endswith(":") and loose_key(cell) in map(loose_key, names)


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not VISIBLE.search(value))


def with_data(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not all(map(is_empty, row.cells.values()))]


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def format_of(path: Path) -> str:
    """`csv`, `json`, `parquet` or `xlsx`, as the file's name says."""
    if suffix_of(path) not in _FORMATS:
        endings = ".csv, .tsv, .json, .jsonl, .parquet, .xlsx"
        raise InputError(f"{path} is not of a known kind. Its name must end in one of {endings}.")
    return _FORMATS[suffix_of(path)]


def collect(source: object, rows: Iterable[Row]) -> list[Row]:
    """The rows, if there are no more than the limit."""
    taken = list(islice(rows, MAX_ROWS + 1))
    check_size(source, rows=len(taken))
    return taken


def check_size(source: object, *, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source} holds more than the limit of {MAX_BYTES // 10**6} MB. Split it into parts.")
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than the limit of {MAX_ROWS:,} rows. Split it into parts.")


def check_length(row: Row, characters: int) -> None:
    if characters > MAX_PROBLEM:
        raise InputError(f"{row.where}: The problem has {characters:,} characters, and the limit is {MAX_PROBLEM:,}.")


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, size=path.stat().st_size)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    check_size(path, size=len(data))
    return data
