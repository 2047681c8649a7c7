"""What a run comes to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from metareason.evaluate import epochs
from metareason.evaluate.reading import read_run
from metareason.evaluate.records import METRIC, Header, Outcome, Record
from metareason.evaluate.statistics import Interval, Mean
from metareason.runtime.usage import Usage

if TYPE_CHECKING:
    import pandas

_WITHOUT_WORKING = {"solution": "", "steps": [], "usage": Usage(), "judge_usage": Usage(), "paid": Usage()}
_WITHOUT_WORKING |= {"outputs": {}, "labels": {}}


@dataclass(frozen=True)
class Summary:
    """The totals of a run folder. The counts add up to `n`, which is the problems times the `epochs`.

    Attributes:
        scored: Problems that count towards accuracy. One that ended in an error counts as not right.
        unscored: Problems that were solved, and have no gold answer.
        unfinished: Problems without a record, because the run was stopped.
        accuracy: `correct` over the `scored` problems. None if there are none, or if a metric goes beyond 0 to 1.
        score: The mean of the metric with its 95% interval, or without a metric the accuracy. None if none is scored.
        judged: How many outcomes the judge model gave.
        scores: The means of the task's further scores.
        usage: What the program needed for all recorded problems, cached or not.
        paid: What this call to `run` really sent, the judge's calls included.
        trained_on: How many of the problems the program was compiled on.
        stopped: Why the budget ended the run early, or None.
        interval: The 95% interval of the accuracy. A problem's epochs and duplicates count as one cluster.
        pass_at: By k, the chance that one of k epochs is right. Empty with one epoch.
        majority_at: By k, the chance that a vote of k epochs is right.
        abstained: How often the program held its answer back. Where there is a gold answer, that is `no_answer`.
        confidence: The mean confidence, over the records that have one.
        calibrated: Whether all of those were fitted to data.
        grader: What scored the run.
        replayed: How many of the recorded replies came from the cache.
        paid_in_all: What was sent for the folder's records, by this call and earlier ones.
        paid_is_lower_bound: Whether more may have been sent, for problems that were under way when a run was stopped.
    """

    folder: Path
    n: int
    correct: int
    wrong: int
    no_answer: int
    ungradable: int
    errors: int
    scored: int
    unscored: int
    unfinished: int
    accuracy: float | None
    score: Mean | None
    judged: int
    scores: dict[str, float]
    usage: Usage
    judge_usage: Usage
    paid: Usage
    trained_on: int
    stopped: str | None
    epochs: int
    interval: Interval
    pass_at: dict[int, Mean]
    majority_at: dict[int, Mean]
    abstained: int
    confidence: float | None
    calibrated: bool
    grader: str
    replayed: int
    paid_in_all: Usage
    paid_is_lower_bound: bool

    def records(self) -> list[Record]:
        """Read each problem's record from the folder."""
        return read_run(self.folder).records

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each record, with the columns of `results.csv`."""
        return read_run(self.folder).to_pandas()

    def _repr_html_(self) -> str:
        """A notebook shows the accuracy and a table of the records."""
        table = self.to_pandas()[["id", "epoch", "problem", "gold", "answer", "outcome", "confidence"]]
        score = "Nothing was scored" if self.accuracy is None else f"{self.accuracy:.1%} right"
        if self.score and METRIC in self.scores:
            score = f"Mean score {self.score.mean:.4g}"
        return f"<p>{score}</p>{table.to_html(index=False, max_rows=40, na_rep='')}"


@dataclass
class Totals:
    """Running sums over records, one for each problem."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    scored: int = 0
    judged: int = 0
    usage: Usage = field(default_factory=Usage)
    judge_usage: Usage = field(default_factory=Usage)
    paid: Usage = field(default_factory=Usage)
    abstained: int = 0
    replayed: int = 0
    _confidences: list[float] = field(default_factory=list)
    _calibrated: int = 0
    _lowest: float = 0
    _highest: float = 1
    _failed: int = 0
    _errors_without_scores: int = 0
    _scores: dict[str, tuple[float, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Totals":
        totals = cls()
        for record in records:
            totals.add(record)
        return totals

    def add(self, record: Record) -> None:
        self.outcomes[record.outcome] += 1
        self.scored += record.scored
        self.judged += record.judged
        self.usage += record.usage
        self.judge_usage += record.judge_usage
        self.paid += record.paid
        self.abstained += record.abstained
        self.replayed += max(record.usage.calls + record.judge_usage.calls - record.paid.calls, 0)
        if record.confidence is not None:
            self._confidences.append(record.confidence)
            self._calibrated += record.calibrated
        self._lowest, self._highest = min(self._lowest, record.score), max(self._highest, record.score)
        self._failed += record.scored and record.failed
        # Release 0.3 stored no scores for an error.
        self._errors_without_scores += record.scored and record.outcome is Outcome.ERROR and not record.scores
        for name, score in record.scores.items():
            total, count = self._scores.get(name, (0.0, 0))
            self._scores[name] = total + score, count + 1

    @property
    def accuracy(self) -> float | None:
        """The share of the scored problems that are right. A metric that goes beyond 0 to 1 has no full score."""
        is_share = (self._lowest, self._highest) == (0, 1)
        return self.outcomes[Outcome.RIGHT] / self.scored if self.scored and is_share else None

    @property
    def scores(self) -> dict[str, float]:
        """The mean of each further score. An error scores 0, and under a metric as `epochs.scores_of` says."""
        means = {}
        for name, (total, count) in self._scores.items():
            failures = self._failed * self._lowest if name == METRIC else 0
            means[name] = (total + failures) / (count + self._errors_without_scores)
        return means

    def summary(
        self, folder: Path, header: Header, records: Iterable[Record], paid: Usage, stopped: str | None
    ) -> Summary:
        """The summary of the run whose `records` were added up."""
        n, sizes = header.n * header.epochs, epochs.sizes_to_show(header.epochs) if self.accuracy is not None else []
        by_metric = METRIC in self._scores
        if sizes or by_metric:  # They are read several times, and whole they might not fit in memory.
            records = [each.model_copy(update=_WITHOUT_WORKING) for each in records]
        accuracy = epochs.mean_accuracy(records)
        score = epochs.mean_score(records) if by_metric else accuracy
        return Summary(
            folder=folder,
            n=n,
            correct=self.outcomes[Outcome.RIGHT],
            wrong=self.outcomes[Outcome.WRONG],
            no_answer=self.outcomes[Outcome.NO_ANSWER],
            ungradable=self.outcomes[Outcome.UNGRADABLE],
            errors=self.outcomes[Outcome.ERROR],
            scored=self.scored,
            unscored=self.outcomes[Outcome.UNSCORED],
            unfinished=n - self.outcomes.total(),
            accuracy=self.accuracy,
            score=score if self.scored else None,
            judged=self.judged,
            scores=self.scores,
            usage=self.usage,
            judge_usage=self.judge_usage,
            paid=paid,
            trained_on=header.trained_on,
            stopped=stopped,
            epochs=header.epochs,
            interval=Interval(accuracy.low, accuracy.high),
            pass_at={k: mean for k in sizes if (mean := epochs.pass_at(records, k))},
            majority_at={k: mean for k in sizes if (mean := epochs.majority_at(records, k))},
            abstained=self.abstained,
            confidence=fmean(self._confidences) if self._confidences else None,
            calibrated=0 < self._calibrated == len(self._confidences),
            grader=header.grader,
            replayed=self.replayed,
            paid_in_all=self.paid,
            paid_is_lower_bound=header.paid_is_lower_bound,
        )
