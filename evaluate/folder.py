"""Writing a run folder, so that a kill or a full disk loses nothing already recorded."""

import json
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import dspy
from filelock import FileLock, Timeout

from metareason.evaluate.identity import differences
from metareason.evaluate.records import (
    HEADER_FILE,
    RECORDS_FILE,
    Header,
    Outcome,
    Record,
    parse_record,
    read_header,
    scan_records,
)
from metareason.runtime.errors import InputError, MetareasonError

logger = logging.getLogger(__name__)

CSV_FILE, LOCK_FILE = "results.csv", "run.lock"
# Only a power cut needs a sync. One for every record would cap a run at the speed of the disk.
_SECONDS_BETWEEN_SYNCS = 1


class Folder:
    """The records of a run that we hold the lock of. Only each record's place in the file stays in memory."""

    def __init__(self, path: Path, header: Header, file: IO[bytes]) -> None:
        self.path, self._file, self._n = path, file, header.n
        self._offsets: dict[int, int] = {}
        self._failed: set[int] = set()
        self._synced = time.monotonic()
        for offset, record in scan_records(path, header):
            self._note(offset, record)
        self._mend_end()

    def pending(self) -> list[int]:
        """The problems still to do. Those that failed come last, so that they cannot keep the others waiting."""
        return [index for index in range(self._n) if index not in self._offsets] + sorted(self._failed)

    def get(self, index: int) -> Record | None:
        """A problem's latest record."""
        if index not in self._offsets:
            return None
        with (self.path / RECORDS_FILE).open("rb") as file:
            file.seek(self._offsets[index])
            return parse_record(file.readline())

    def records(self) -> Iterator[Record]:
        """The latest record of each problem, in the problems' order."""
        return filter(None, map(self.get, range(self._n)))

    def add(self, record: Record) -> None:
        """Append a record. Once this returns, killing the process cannot lose it."""
        line = json.dumps(record.model_dump(exclude_defaults=True)).encode() + b"\n"
        offset = self._file.seek(0, os.SEEK_END)
        with _writing(self.path / RECORDS_FILE):
            while line:  # A filling disk takes a part, and refuses only the next write.
                line = line[self._file.write(line) :]
        self._note(offset, record)
        if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
            self.sync()

    def sync(self) -> None:
        """Return once the records are on the disk."""
        with _writing(self.path / RECORDS_FILE):
            os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def _note(self, offset: int, record: Record) -> None:
        self._offsets[record.index] = offset
        (self._failed.add if record.outcome is Outcome.ERROR else self._failed.discard)(record.index)

    def _mend_end(self) -> None:
        """Drop a record that was cut short, or the next one would run on from it."""
        with (self.path / RECORDS_FILE).open("rb") as file:
            start = file.seek(max(self._offsets.values(), default=0))
            while (line := file.readline()).endswith(b"\n"):
                start += len(line)
        with _writing(self.path / RECORDS_FILE):
            # A whole record that lacks only its line end is kept, and so are several that an editor ran together.
            if line and (start in self._offsets.values() or line.count(b'"index":') > 1):
                self._file.write(b"\n")
            elif line:
                self._file.truncate(start)


@contextmanager
def open_folder(path: Path, header: Header, examples: Sequence[dspy.Example]) -> Iterator[Folder]:
    """Begin or continue a run. Raises `InputError` if the folder is in use, or holds another run."""
    # The system frees this lock when its holder dies, so a kill leaves none behind.
    lock = FileLock(path / LOCK_FILE, blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{path} is in use by another run. Wait for that to end, or choose another folder.") from None
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{path} cannot be a run folder: a file is in its way.") from None
    except PermissionError as error:
        raise InputError(f"The run folder {path} cannot be written: {error.strerror}.") from None
    try:
        _settle_header(path, header, examples)
        with (path / RECORDS_FILE).open("ab", buffering=0) as file:
            folder = Folder(path, header, file)
            yield folder
            folder.sync()
    finally:
        lock.release()


def _settle_header(path: Path, header: Header, examples: Sequence[dspy.Example]) -> None:
    records = path / RECORDS_FILE
    if not (path / HEADER_FILE).exists():
        if taken := [name for name in (RECORDS_FILE, CSV_FILE) if (path / name).exists()]:
            raise InputError(f"{path} has a {taken[0]} but no {HEADER_FILE}, so it is no run. Choose another folder.")
    else:
        old = read_header(path)
        # With nothing recorded, as after a mistyped model, there is nothing to mix up.
        if records.exists() and records.stat().st_size:
            if found := differences(old, header, examples):
                why = "; ".join(found)
                raise InputError(f"{path} holds a run with other settings: {why}. Restore them, or use another folder.")
            if old.release != header.release:
                logger.warning(
                    "%s was begun by release %s, whose programs may work differently. Its records are kept.",
                    path,
                    old.release,
                )
            if header.n == old.n:
                return
            header = header.model_copy(update={"release": old.release, "created": old.created})
    with replacing(path / HEADER_FILE, "ascii") as file:
        print(json.dumps(header.model_dump(), indent=2), file=file)


@contextmanager
def replacing(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Write a file of a locked folder whole or not at all."""
    draft = path.with_name(f".{path.name}.part")
    with _writing(path):
        try:
            with draft.open("w", encoding=encoding, errors="replace", newline="") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MetareasonError(
            f"{path} cannot be written: {error.strerror}. What was recorded is safe, and the same command resumes."
        ) from None
