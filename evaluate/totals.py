"""What a run comes to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from metareason.evaluate.records import Outcome, Record, read_run
from metareason.runtime.usage import Usage


@dataclass(frozen=True)
class Result:
    """The totals of a run folder. The counts add up to `n`.

    Attributes:
        unscored: Problems that were solved, and have no gold answer.
        unfinished: Problems without a record, because the run was stopped.
        accuracy: `correct` over the problems that were scored, which errors were not. None if there are none.
        judged: How many outcomes the judge model gave.
        scores: The means of the task's further scores.
        usage: What the program needed for all recorded problems, cached or not.
        paid: What this call to `run` really sent, the judge's calls included.
        trained_on: How many of the problems the program was compiled on.
        stopped: Why the budget ended the run early, or None.
    """

    folder: Path
    n: int
    correct: int
    wrong: int
    no_answer: int
    ungradable: int
    errors: int
    unscored: int
    unfinished: int
    accuracy: float | None
    judged: int
    scores: dict[str, float]
    usage: Usage
    judge_usage: Usage
    paid: Usage
    trained_on: int
    stopped: str | None

    def records(self) -> list[Record]:
        """Read each problem's record from the folder."""
        return read_run(self.folder).records


@dataclass
class Totals:
    """Running sums over records, one for each problem."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    judged: int = 0
    usage: Usage = field(default_factory=Usage)
    judge_usage: Usage = field(default_factory=Usage)
    _scores: dict[str, tuple[float, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Totals":
        totals = cls()
        for record in records:
            totals.add(record)
        return totals

    def add(self, record: Record) -> None:
        self.outcomes[record.outcome] += 1
        self.judged += record.judged
        self.usage += record.usage
        self.judge_usage += record.judge_usage
        for name, score in record.scores.items():
            total, count = self._scores.get(name, (0.0, 0))
            self._scores[name] = total + score, count + 1

    @property
    def scored(self) -> int:
        """The problems that accuracy is taken over."""
        return self.outcomes.total() - self.outcomes[Outcome.ERROR] - self.outcomes[Outcome.UNSCORED]

    @property
    def accuracy(self) -> float | None:
        return self.outcomes[Outcome.RIGHT] / self.scored if self.scored else None

    @property
    def scores(self) -> dict[str, float]:
        """The mean of each further score, over the records that have it."""
        return {name: total / count for name, (total, count) in self._scores.items()}

    def result(self, folder: Path, n: int, paid: Usage, trained_on: int, stopped: str | None) -> Result:
        return Result(
            folder=folder,
            n=n,
            correct=self.outcomes[Outcome.RIGHT],
            wrong=self.outcomes[Outcome.WRONG],
            no_answer=self.outcomes[Outcome.NO_ANSWER],
            ungradable=self.outcomes[Outcome.UNGRADABLE],
            errors=self.outcomes[Outcome.ERROR],
            unscored=self.outcomes[Outcome.UNSCORED],
            unfinished=n - self.outcomes.total(),
            accuracy=self.accuracy,
            judged=self.judged,
            scores=self.scores,
            usage=self.usage,
            judge_usage=self.judge_usage,
            paid=paid,
            trained_on=trained_on,
            stopped=stopped,
        )
