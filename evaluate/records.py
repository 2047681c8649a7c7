"""What a run folder holds, and reading it.

`run.json` is the header. `records.jsonl` has a line for each finished try at a problem, and a later line for the same
problem and epoch replaces an earlier one. Every later release must open these files, so a new field needs a default.
Format 2 added epochs and graders, which a reader of format 1 would overlook.
"""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from metareason.programs.core.steps import Step
from metareason.runtime.errors import InputError
from metareason.runtime.usage import Usage

if TYPE_CHECKING:
    import pandas

FORMAT = 2
HEADER_FILE, RECORDS_FILE = "run.json", "records.jsonl"

Place = tuple[int, int]
"""An epoch, and a problem's index."""

logger = logging.getLogger(__name__)


class Outcome(StrEnum):
    """How a problem ended. An `UNSCORED` problem has no gold answer, and an `ERROR` is tried again on resuming."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    UNGRADABLE = "ungradable"
    ERROR = "error"
    UNSCORED = "unscored"


class Model(BaseModel):
    """A model and its sampling settings, without its key or address."""

    name: str
    settings: dict[str, Any] = {}


class Header(BaseModel):
    """What was run on what.

    Attributes:
        release: The version of metareason that began the run.
        program: A built-in program's name, or the class of a user's module.
        state: A hash of each predictor's instructions, fields and demonstrations, by the predictor's name.
        prompts: A hash of each part of what the model is shown, by the part's name. Format 1 has none.
        role_models: The models of the roles that have their own.
        n: How many problems the run has, finished or not.
        epochs: How often each problem is solved. A finished run has `n * epochs` records.
        grader: The name and a hash of the grader or metric that scored the run. Empty if that is not known.
        fingerprint: `metareason.data.fingerprint` of those problems.
        trained_on: How many of them the program was compiled on.
        paid_is_lower_bound: Whether requests were, or may have been, sent for problems that got no record.
    """

    format: int = FORMAT
    release: str = ""
    created: str = ""
    program: str
    settings: dict[str, Any] = {}
    state: dict[str, str] = {}
    prompts: dict[str, str] = {}
    adapter: str | None = None
    model: Model | None = None
    role_models: dict[str, Model] = {}
    judge: Model | None = None
    data: str = ""
    n: int = Field(ge=1)
    epochs: int = Field(default=1, ge=1)
    grader: str = ""
    fingerprint: str
    trained_on: int = 0
    paid_is_lower_bound: bool = False


class Grading(BaseModel):
    """How a grader scored a record, before the run was graded again."""

    grader: str
    outcome: Outcome
    judged: bool = False
    scores: dict[str, float] = {}


class Record(BaseModel):
    """One problem and what became of it.

    Attributes:
        index: Its place in the run, from 0.
        epoch: Which of the run's passes over the problems it belongs to, from 0.
        task: The task's kind and the fields that differ from their defaults, without the passages. A user's own
            task has its `class` too.
        gold: The expected answer, if there is one.
        judged: Whether the judge model, and not code, gave the outcome.
        scores: The task's further scores, such as HotpotQA's F1.
        earlier: The grades that `regrade` replaced, oldest first.
        seconds: From the program's start to its end, including any wait for a free request.
        confidence: How sure the program was of `best_guess`, from 0 to 1, if it said.
        calibrated: Whether that confidence was fitted to data.
        best_guess: The answer, kept even when the program abstained and `answer` is None.
        best_guess_right: Whether the best guess of a program that abstained was right. None for other records.
        usage: What the program needed, cached or not.
        judge_usage: What the judge needed.
        paid: What was really sent, by the program and the judge, in this try and in recorded tries before it.
    """

    model_config = ConfigDict(frozen=True)

    index: int = Field(ge=0)
    epoch: int = Field(default=0, ge=0)
    id: str
    problem: str
    task: dict[str, Any] = {"kind": "math"}
    gold: str | None = None
    subject: str | None = None
    level: str | None = None
    outcome: Outcome
    judged: bool = False
    scores: dict[str, float] = {}
    earlier: list[Grading] = []
    seconds: float = 0
    error: str | None = None
    answer: str | None = None
    confidence: float | None = Field(default=None, ge=0, le=1)
    calibrated: bool = False
    best_guess: str | None = None
    best_guess_right: bool | None = None
    solution: str = ""
    votes: dict[str, int] = {}
    stopped: str = ""
    usage: Usage = Usage()
    judge_usage: Usage = Usage()
    paid: Usage = Usage()
    steps: list[Step] = []

    @property
    def place(self) -> Place:
        return self.epoch, self.index

    @property
    def abstained(self) -> bool:
        """Whether the program had an answer and held it back. The outcome is then `NO_ANSWER`."""
        return self.answer is None and self.best_guess is not None

    @property
    def scored(self) -> bool:
        """Whether it counts towards accuracy."""
        return self.outcome not in (Outcome.ERROR, Outcome.UNSCORED)


@dataclass(frozen=True)
class Run:
    """A run folder's contents. `records` is in order of epoch and then of problem, and lacks the unfinished."""

    folder: Path
    header: Header
    records: list[Record]

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each record, with the columns of `results.csv`."""
        from metareason.evaluate.export import to_frame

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
