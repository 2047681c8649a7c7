"""What a run folder holds.

`run.json` is the header. `records.jsonl` has a line for each finished try at a problem, and a later line for the same
problem and epoch replaces an earlier one. Every later release must open these files, so a new field needs a default.
Format 2 added epochs and graders, which a reader of format 1 would overlook.
"""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from metareason.programs.core.steps import Step
from metareason.runtime.errors import StopReason
from metareason.runtime.usage import Usage

FORMAT = 2
HEADER_FILE, RECORDS_FILE = "run.json", "records.jsonl"
METRIC = "metric"  # The name of a user's metric among a record's scores.

Place = tuple[int, int]
"""An epoch, and a problem's index."""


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
        seed: The seed of the model's samples. Release 0.3 and before have no such field.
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
    seed: int | None = None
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
        labels, outputs: The example's gold fields and the program's output fields, by name and as JSON values. Each
            is empty where `gold` or `answer` holds all of it as text.
        judged: Whether the judge model, and not code, gave the outcome.
        scores: The task's further scores, such as HotpotQA's F1.
        feedback: What a user's metric said beside its score.
        metric_failed: Whether the `error` is the metric's, and not the program's.
        earlier: The grades that `regrade` replaced, oldest first.
        seconds: From the program's start to its end, including any wait for a free request.
        confidence: How sure the program was of `best_guess`, from 0 to 1, if it said.
        calibrated: Whether that confidence was fitted to data.
        best_guess: The answer, kept even when the program abstained and `answer` is None.
        best_guess_right: Whether the best guess of a program that abstained was right. None for other records.
        usage: What the program needed, cached or not.
        judge_usage: What the judge needed.
        paid: What was really sent, by the program and the judge, in this try and in recorded tries before it.
        stop_reason: Why the program ended. It is None after an error, and in the records of release 0.3 and before.
        prediction, exception, trace: What the program returned or raised, and DSPy's trace of its calls. Only the
            process that solved the problem has them: they are not stored.
    """

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    index: int = Field(ge=0)
    epoch: int = Field(default=0, ge=0)
    id: str
    problem: str
    task: dict[str, Any] = {"kind": "math"}
    gold: str | None = None
    labels: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    subject: str | None = None
    level: str | None = None
    outcome: Outcome
    judged: bool = False
    scores: dict[str, float] = {}
    feedback: str = ""
    metric_failed: bool = False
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
    decision: str = ""
    stop_reason: StopReason | None = None
    stopped: str = ""
    usage: Usage = Usage()
    judge_usage: Usage = Usage()
    paid: Usage = Usage()
    steps: list[Step] = []
    prediction: Any = Field(default=None, exclude=True, repr=False)
    exception: Exception | None = Field(default=None, exclude=True, repr=False)
    trace: list[Any] = Field(default=[], exclude=True, repr=False)

    @property
    def place(self) -> Place:
        return self.epoch, self.index

    @property
    def score(self) -> float:
        """The value of a user's metric. Without one, it is 1 for a right answer and 0 for any other.

        It is 0 for a problem that `failed`. Where a metric may be negative, use `epochs.scores_of` in its place.
        """
        return self.scores.get(METRIC, float(self.outcome is Outcome.RIGHT))

    @property
    def failed(self) -> bool:
        """Whether there was nothing to score: no answer, or an error."""
        return self.outcome in (Outcome.NO_ANSWER, Outcome.ERROR)

    @property
    def abstained(self) -> bool:
        """Whether the program had an answer and held it back. The outcome is then `NO_ANSWER`."""
        return self.answer is None and self.best_guess is not None

    @property
    def scored(self) -> bool:
        """Whether it counts towards accuracy. An error counts as not right, or failing would pay."""
        if self.outcome is Outcome.ERROR:
            return self.gold is not None or bool(self.scores)
        return self.outcome is not Outcome.UNSCORED
