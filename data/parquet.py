"""Reading and writing Parquet files, and the rows of Arrow tables."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from metareason.data.cells import as_json, as_text
from metareason.data.rows import MAX_BYTES, Number, Row, check_size
from metareason.runtime.errors import InputError

_BYTES_A_VALUE = 8


def parquet_rows(path: Path, data: bytes) -> tuple[list[str], list[Row]]:
    """The columns' names, and the rows."""
    try:
        table = read_parquet(path, data)
        return table.column_names, list(arrow_rows(path, table.to_batches()))
    except (pyarrow.ArrowException, OSError, OverflowError, UnicodeError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def read_parquet(path: Path, data: bytes) -> pyarrow.Table:
    _check_unpacked_size(path, data)
    return pyarrow.parquet.ParquetFile(io.BytesIO(data)).read()


def _check_unpacked_size(path: Path, data: bytes) -> None:
    """Parquet stores a repeated value once, so the size that a file states can be a millionth of what it holds."""
    metadata = pyarrow.parquet.read_metadata(io.BytesIO(data))
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [(metadata.schema.column(i), group.column(i)) for group in groups for i in range(group.num_columns)]
    stated = sum(chunk.total_uncompressed_size for _, chunk in chunks)
    least = sum(chunk.num_values * max(column.length, _BYTES_A_VALUE) for column, chunk in chunks)
    check_size(path, size=max(stated, least), rows=metadata.num_rows)
    # Repeated texts are measured without being copied. The rest are read a few rows at a time.
    repeated = [column.path for column, chunk in chunks if chunk.has_dictionary_page]
    file = pyarrow.parquet.ParquetFile(io.BytesIO(data), read_dictionary=repeated)
    size = 0
    for index in range(len(groups)):
        for batch in file.iter_batches(max(MAX_BYTES // (stated + 1), 16), row_groups=[index]):
            size += sum(map(_size, batch.columns))
            check_size(path, size=size)


def _size(array: Any) -> int:
    if isinstance(array, pyarrow.ExtensionArray):
        return _size(array.storage)
    if pyarrow.types.is_dictionary(array.type):
        return pyarrow.compute.binary_length(array.dictionary).take(array.indices).sum().as_py() or 0
    if pyarrow.types.is_struct(array.type):
        return sum(map(_size, array.flatten()))
    return _size(array.values) if pyarrow.types.is_nested(array.type) else array.nbytes


def arrow_rows(source: object, batches: Iterable[Any]) -> Iterator[Row]:
    number = 0
    for batch in batches:
        for cells in zip(*map(_values, batch.columns), strict=True):
            number += 1
            yield Row.of(f"{source}, row {number}", number, zip(batch.column_names, cells, strict=True))


def _values(column: Any) -> list[Any]:
    if not pyarrow.types.is_floating(column.type):
        return column.to_pylist()
    # Arrow spells the floats, since a 32-bit 0.1 would reach Python as 0.10000000149.
    no_numbers = {None: None, "nan": None, "inf": "inf", "-inf": "-inf"}
    return [no_numbers.get(text, Number(text)) for text in column.cast("string").to_pylist()]


def parquet_bytes(columns: Mapping[str, list[Any]], after: pyarrow.Table | None = None) -> bytes:
    """A Parquet file of these columns, which follow those of `after`."""
    arrays = {name: _array(values) for name, values in columns.items()}
    if after is None:
        table = pyarrow.table(arrays)
    else:
        table = after
        for name, array in arrays.items():
            table = table.append_column(name, array)
    pyarrow.parquet.write_table(table, data := io.BytesIO())
    return data.getvalue()


def _array(values: list[Any]) -> pyarrow.Array:
    """A column of one type. Where the values share none, as objects with different keys do not, it is text."""
    with suppress(pyarrow.ArrowException, OverflowError, ValueError):
        typed = list(map(_typed, values))
        array = pyarrow.array(typed)
        keeps_objects = "struct<" not in str(array.type) or array.to_pylist() == typed
        if keeps_objects and "struct<>" not in str(array.type):  # Parquet cannot store an object with no keys.
            return array
    texts = [None if value is None else as_text(value).encode(errors="replace") for value in values]
    return pyarrow.array(texts, "string")


def _typed(value: Any) -> Any:
    return json.loads(as_json(value)) if isinstance(value, Number | list | dict) else value
