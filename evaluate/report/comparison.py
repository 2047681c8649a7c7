"""Several runs side by side: their problems matched up, and the paired differences."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import Any

from pydantic import BaseModel

from metareason.evaluate.epochs import cluster_of, paired_scores, score_difference
from metareason.evaluate.reading import Run
from metareason.evaluate.records import Outcome, Record
from metareason.evaluate.report.figures import RunFigures, figures_of
from metareason.evaluate.report.labels import label_runs
from metareason.evaluate.statistics import Interval
from metareason.runtime.errors import InputError

MatchedRecords = list[Record | None]
"""Each run's record of one problem in one epoch, or None for a run that has no such record."""


class Pair(BaseModel):
    """The mean score of `run` less that of `against`, on the `n` problems that both scored.

    Without a metric, that is the accuracy. `run` scored higher on the `wins`, and `against` on the `losses`. An error
    counts as no answer. `token_ratio` is the tokens of `run` over those of `against`, on the problems where neither
    ended in an error. It is None if `against` spent none.
    """

    run: str
    against: str
    n: int
    wins: int
    losses: int
    difference: float
    interval: Interval
    token_ratio: float | None


class Report(BaseModel):
    """The runs' figures, pairs and problems. With `shared`, only the problems that every run has recorded count."""

    shared: bool
    runs: list[RunFigures]
    pairs: list[Pair]
    problems: list[MatchedRecords]

    @property
    def same_problems(self) -> bool:
        """Whether the runs have all recorded the same problems, in however many epochs."""
        runs = zip(*self.problems, strict=True)
        return len({frozenset(_asked(record) for record in run if record) for run in runs}) < 2

    @property
    def distinct_problems(self) -> int:
        """How many problems there are, with their epochs and duplicates counted once."""
        return len({_asked(record) for problem in self.problems for record in problem if record})

    def to_json(self) -> dict[str, Any]:
        """Return the figures as plain data, without the problems."""
        return self.model_dump(exclude={"problems"})


def compare(runs: Sequence[Run], shared: bool = False) -> Report:
    """Report on the runs. Raises `InputError` if `shared` leaves no problem."""
    problems = _match(runs)
    if shared:
        # A problem that ended in an error stays, or dropping it would lift that run's accuracy.
        problems = list(filter(all, problems))
        if not problems:
            raise InputError("No problem is finished in all of these runs, so they have nothing shared to report.")
    labels = label_runs(runs)
    figures = [
        figures_of(run, labels[place], [record for problem in problems if (record := problem[place])])
        for place, run in enumerate(runs)
    ]
    return Report(shared=shared, runs=figures, pairs=list(_pairs(labels, problems)), problems=problems)


def _asked(record: Record) -> Hashable:
    """Identify a problem by its text, its choices and its gold answer."""
    return cluster_of(record), str(record.task.get("choices")), record.gold


def _match(runs: Sequence[Run]) -> list[MatchedRecords]:
    """Match problems by what they ask, since ids and places differ from one file or sample to the next."""
    problems: dict[Hashable, dict[int, MatchedRecords]] = {}
    for place, run in enumerate(runs):
        seen: Counter[Hashable] = Counter()
        for record in run.records:
            asked = _asked(record)
            seen[asked, record.epoch] += 1
            epochs = problems.setdefault((asked, seen[asked, record.epoch]), {})
            epochs.setdefault(record.epoch, [None] * len(runs))[place] = record
    return [epochs[epoch] for epochs in problems.values() for epoch in sorted(epochs)]


def _pairs(labels: Sequence[str], problems: Sequence[MatchedRecords]) -> Iterator[Pair]:
    for earlier, later in combinations(range(len(labels)), 2):
        both = [(a, b) for each in problems if (a := each[later]) and (b := each[earlier]) and a.scored and b.scored]
        if both:
            difference, low, high = score_difference(both)
            gains = [a - b for a, b in zip(*paired_scores(both), strict=True)]
            yield Pair(
                run=labels[later],
                against=labels[earlier],
                n=len(both),
                wins=sum(gain > 0 for gain in gains),
                losses=sum(gain < 0 for gain in gains),
                difference=difference,
                interval=Interval(low, high),
                token_ratio=_token_ratio(both),
            )


def _token_ratio(pairs: Sequence[tuple[Record, Record]]) -> float | None:
    done = [(a, b) for a, b in pairs if Outcome.ERROR not in (a.outcome, b.outcome)]
    against = sum(b.usage.tokens for _, b in done)
    return sum(a.usage.tokens for a, _ in done) / against if against else None
