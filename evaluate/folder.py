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

from metareason.evaluate.export import write_csv
from metareason.evaluate.identity import OWN_CODE, differences
from metareason.evaluate.reading import parse_record, read_header, scan_records
from metareason.evaluate.records import HEADER_FILE, RECORDS_FILE, Header, Outcome, Place, Record
from metareason.evaluate.totals import Summary, Totals
from metareason.runtime.errors import InputError, MetareasonError
from metareason.runtime.files import whole_file
from metareason.runtime.usage import Usage

logger = logging.getLogger(__name__)

CSV_FILE, LOCK_FILE = "results.csv", "run.lock"
# Only a power cut needs a sync. One for every record would cap a run at the speed of the disk.
_SECONDS_BETWEEN_SYNCS = 1


class Folder:
    """The records of a run that we hold the lock of. Only where each record is in the file stays in memory."""

    def __init__(self, path: Path, header: Header, file: IO[bytes]) -> None:
        self.path, self.header, self._file = path, header, file
        self.tokens_paid = 0  # For the records added since it was opened.
        self._offsets: dict[Place, int] = {}
        self._failed: set[Place] = set()
        self._synced = time.monotonic()
        for offset, record in scan_records(path, header):
            self._note(offset, record)
        self._mend_end()

    @classmethod
    @contextmanager
    def opened(cls, path: Path, header: Header) -> Iterator["Folder"]:
        """The records of a folder that is `locked`."""
        with (path / RECORDS_FILE).open("ab", buffering=0) as file:
            folder = cls(path, header, file)
            yield folder
            folder.sync()

    def pending(self) -> list[Place]:
        """What is still to do. What failed comes last, so that it cannot keep the rest waiting."""
        return [place for place in self._places() if place not in self._offsets] + sorted(self._failed)

    def get(self, place: Place) -> Record | None:
        """The latest record of a problem in an epoch."""
        if place not in self._offsets:
            return None
        with (self.path / RECORDS_FILE).open("rb") as file:
            file.seek(self._offsets[place])
            return parse_record(file.readline())

    def records(self) -> Iterator[Record]:
        """The latest records, in order of epoch and then of problem."""
        return filter(None, map(self.get, self._places()))

    def finish(self, paid: Usage, stopped: str | None) -> Summary:
        """Write `results.csv`, and return the totals."""
        totals = Totals.of(self.records())
        with replacing(self.path / CSV_FILE, "utf-8-sig") as file:  # Without the mark, Excel misreads UTF-8.
            write_csv(self.records(), totals.scores, file)
        return totals.summary(self.path, self.header, self.records(), paid, stopped)

    def mark_paid(self, *, lower_bound: bool) -> None:
        """Note in the header whether the records may lack some of what was paid."""
        if lower_bound != self.header.paid_is_lower_bound:
            self.header = self.header.model_copy(update={"paid_is_lower_bound": lower_bound})
            write_header(self.path, self.header)

    def add(self, record: Record) -> bool:
        """Append a record, and return whether it is the first try. Killing the process cannot lose it after that."""
        self.tokens_paid += record.paid.tokens
        if before := self.get(record.place):
            record = record.model_copy(update={"paid": before.paid + record.paid})
        line = json.dumps(record.model_dump(exclude_defaults=True)).encode() + b"\n"
        offset = self._file.seek(0, os.SEEK_END)
        with _writing(self.path / RECORDS_FILE):
            while line:  # A filling disk takes a part, and refuses only the next write.
                line = line[self._file.write(line) :]
        self._note(offset, record)
        if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
            self.sync()
        return before is None

    def sync(self) -> None:
        """Return once the records are on the disk."""
        with _writing(self.path / RECORDS_FILE):
            os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def _places(self) -> Iterator[Place]:
        return ((epoch, index) for epoch in range(self.header.epochs) for index in range(self.header.n))

    def _note(self, offset: int, record: Record) -> None:
        self._offsets[record.place] = offset
        (self._failed.add if record.outcome is Outcome.ERROR else self._failed.discard)(record.place)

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
    with locked(path), Folder.opened(path, _settle_header(path, header, examples)) as folder:
        yield folder


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Have a folder to ourselves, making it if need be."""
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
        yield
    finally:
        lock.release()


def check_continues(path: Path, old: Header, new: Header, examples: Sequence[dspy.Example]) -> bool:
    """Raise `InputError` unless the new run may use the old one's folder. Returns whether it has anything to add."""
    done = {record.place for _, record in scan_records(path, old) if record.outcome is not Outcome.ERROR}
    adds = len(done) < new.n * new.epochs
    if not done and OWN_CODE in old.prompts:  # Mending the code that made every problem fail mixes nothing up.
        old = old.model_copy(update={"prompts": old.prompts | {OWN_CODE: new.prompts[OWN_CODE]}})
    if not done:  # Nor does mending the metric.
        old = old.model_copy(update={"grader": new.grader})
    if found := differences(old, new, examples, finished=not adds):
        raise InputError(
            f"{path} holds a run with other settings: {'; '.join(found)}. Restore them, or use another folder. "
            "`metareason report` still opens this one."
        )
    return adds


def _settle_header(path: Path, header: Header, examples: Sequence[dspy.Example]) -> Header:
    """The header that the folder has from now on."""
    records = path / RECORDS_FILE
    if not (path / HEADER_FILE).exists():
        if taken := [name for name in (RECORDS_FILE, CSV_FILE) if (path / name).exists()]:
            raise InputError(f"{path} has a {taken[0]} but no {HEADER_FILE}, so it is no run. Choose another folder.")
        return write_header(path, header)
    old = read_header(path)
    # With nothing recorded, as after a mistyped model, there is nothing to mix up.
    if not (records.exists() and records.stat().st_size):
        lost = old.paid_is_lower_bound and not differences(old, header, examples)
        return write_header(path, header.model_copy(update={"paid_is_lower_bound": lost}))
    adds = check_continues(path, old, header, examples)
    if old.release != header.release or not old.prompts:
        logger.warning(
            "%s was begun by release %s, whose programs may work differently. Its records are kept.", path, old.release
        )
    if not adds:
        return old
    kept = old.model_dump(include={"release", "created"})
    kept["grader"] = old.grader and header.grader  # One that was not recorded stays unknown.
    # Format 1 did not say whether it had been stopped half-way.
    kept["paid_is_lower_bound"] = old.paid_is_lower_bound or not old.prompts
    return write_header(path, header.model_copy(update=kept))


def write_header(path: Path, header: Header) -> Header:
    """Replace the header of a locked folder, and return it."""
    with replacing(path / HEADER_FILE, "ascii") as file:
        print(json.dumps(header.model_dump(), indent=2), file=file)
    return header


@contextmanager
def replacing(path: Path, encoding: str) -> Iterator[IO[str]]:
    """`whole_file`, with a failure told in words."""
    with _writing(path), whole_file(path, encoding) as file:
        yield file


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MetareasonError(
            f"{path} cannot be written: {error.strerror}. What was recorded is safe, and the same command resumes."
        ) from None
