"""Reading a run folder."""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from metareason.evaluate.export import to_frame
from metareason.evaluate.records import FORMAT, HEADER_FILE, RECORDS_FILE, Header, Record
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A run folder's contents. `records` is in order of epoch and then of problem, and lacks the unfinished."""

    folder: Path
    header: Header
    records: list[Record]

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each record, with the columns of `results.csv`."""
        return to_frame(self.records)


def read_run(folder: str | os.PathLike[str]) -> Run:
    """Read a run folder, even one that is being written. Raises `InputError` if it is not one."""
    path = Path(folder).expanduser()
    header = read_header(path)
    latest = {record.place: record for _, record in scan_records(path, header)}
    return Run(path, header, [latest[place] for place in sorted(latest)])


def read_header(folder: Path) -> Header:
    """The header alone."""
    path = folder / HEADER_FILE
    if not os.path.isfile(path):
        raise InputError(f"{folder} is not a run folder: it has no {HEADER_FILE}.")
    try:
        fields = json.loads(path.read_bytes())
        if isinstance(fields, dict) and isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
            raise InputError(f"{folder} has format {fields['format']}, and this release reads {FORMAT}. Upgrade it.")
        return Header.model_validate(fields)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {_fault(error)}.") from None


def scan_records(folder: Path, header: Header) -> Iterator[tuple[int, Record]]:
    """Each whole record in the order written, with its offset in the file. A damaged line is skipped."""
    path, end = folder / RECORDS_FILE, 0
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            offset, end = end, end + len(line)
            try:
                record = parse_record(line)
                if record.index >= header.n:
                    raise ValueError(f"the run has only {header.n} problems")
                if record.epoch >= header.epochs:
                    raise ValueError(f"the run has no epoch {record.epoch}")
            except (ValueError, RecursionError) as error:
                # Without its line end, it is the record that a kill cut short or that is being written.
                if line.strip() and line.endswith(b"\n"):
                    logger.warning("Line %d of %s is damaged and was skipped: %s.", number, path, _fault(error))
            else:
                yield offset, record


def parse_record(line: bytes) -> Record:
    """One line of the records."""
    # Pydantic's own parser refuses the lone surrogates that a reply can hold.
    return Record.model_validate(json.loads(line))


def _fault(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".lstrip(": ")
    return str(error)
