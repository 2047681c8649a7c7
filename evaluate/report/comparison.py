"""Several runs side by side: their problems matched up, and the paired differences."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from pydantic import BaseModel

from metareason.evaluate.epochs import accuracy_difference, cluster_of
from metareason.evaluate.reading import Run
from metareason.evaluate.records import Outcome, Record
from metareason.evaluate.report.figures import Figures, figures_of, is_done
from metareason.evaluate.report.labels import label_runs
from metareason.evaluate.statistics import Interval
from metareason.runtime.errors import InputError

Problem = list[Record | None]
"""What each run made of one problem, in one epoch."""


class Pair(BaseModel):
    """The accuracy of `run` less that of `against`, on the `n` problems that both scored."""

    run: str
    against: str
    n: int
    wins: int
    losses: int
    difference: float
    interval: Interval


@dataclass(frozen=True)
class Report:
    """What is reported. With `shared`, the problems are only those that every run has finished."""

    runs: list[Figures]
    pairs: list[Pair]
    problems: list[Problem]
    shared: bool

    @property
    def same_problems(self) -> bool:
        """Whether the runs have all finished the same problems, in however many epochs."""
        runs = zip(*self.problems, strict=True)
        return len({frozenset(_asked(record) for record in run if is_done(record)) for run in runs}) < 2

    @property
    def distinct_problems(self) -> int:
        """How many problems there are, with their epochs and duplicates counted once."""
        return len({_asked(record) for problem in self.problems for record in problem if record})

    def to_json(self) -> dict[str, Any]:
        """The figures, without the problems."""
        runs, pairs = [run.model_dump() for run in self.runs], [pair.model_dump() for pair in self.pairs]
        return {"shared": self.shared, "runs": runs, "pairs": pairs}


def compare(runs: Sequence[Run], shared: bool = False) -> Report:
    """Report on the runs. Raises `InputError` if `shared` leaves no problem."""
    problems = _match(runs)
    if shared and not (problems := [problem for problem in problems if all(map(is_done, problem))]):
        raise InputError("No problem is finished in all of these runs, so they have nothing shared to report.")
    labels = label_runs(runs)
    figures = [
        figures_of(run, labels[place], [record for problem in problems if (record := problem[place])])
        for place, run in enumerate(runs)
    ]
    return Report(figures, list(_pairs(labels, problems)), problems, shared)


def _asked(record: Record) -> Hashable:
    return cluster_of(record), str(record.task.get("choices")), record.gold


def _match(runs: Sequence[Run]) -> list[Problem]:
    """Match problems by what they ask, since ids and places differ from one file or sample to the next."""
    problems: dict[Hashable, dict[int, Problem]] = {}
    for place, run in enumerate(runs):
        seen: Counter[Hashable] = Counter()
        for record in run.records:
            asked = _asked(record)
            seen[asked, record.epoch] += 1
            epochs = problems.setdefault((asked, seen[asked, record.epoch]), {})
            epochs.setdefault(record.epoch, [None] * len(runs))[place] = record
    return [epochs[epoch] for epochs in problems.values() for epoch in sorted(epochs)]


def _pairs(labels: Sequence[str], problems: Sequence[Problem]) -> Iterator[Pair]:
    for earlier, later in combinations(range(len(labels)), 2):
        both = [(a, b) for each in problems if (a := each[later]) and (b := each[earlier]) and a.scored and b.scored]
        if both:
            difference, low, high = accuracy_difference(both)
            right = [(a.outcome is Outcome.RIGHT, b.outcome is Outcome.RIGHT) for a, b in both]
            yield Pair(
                run=labels[later],
                against=labels[earlier],
                n=len(both),
                wins=right.count((True, False)),
                losses=right.count((False, True)),
                difference=difference,
                interval=Interval(low, high),
            )
