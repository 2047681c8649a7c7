"""Figures over a run's records, in which a problem's epochs and duplicates count as one cluster.

Problems without a gold answer are left out of all of them. An error counts as a try that gave no answer.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from metareason.evaluate.records import Outcome, Record
from metareason.evaluate.statistics import (
    Difference,
    Mean,
    clustered_difference,
    clustered_mean,
    majority_at_k,
    pass_at_k,
)
from metareason.metrics import task_from_dict, vote
from metareason.programs.core.nearest import plain_words
from metareason.runtime.errors import InputError

_VOTES_AGAINST = (Outcome.WRONG, Outcome.UNGRADABLE)


def cluster_of(record: Record) -> str:
    """What a problem's epochs and duplicates share: its text, whatever the case, spacing and punctuation."""
    return plain_words(record.problem)


def mean_accuracy(records: Iterable[Record]) -> Mean:
    """The share of the records that are right."""
    scored = [(_is_right(record), hash(cluster_of(record))) for record in records if record.scored]
    return clustered_mean([right for right, _ in scored], [cluster for _, cluster in scored])


def scores_of(records: Sequence[Record]) -> list[float]:
    """Each record's score. A problem that failed gets 0, or the lowest of the scores, so that failing never pays."""
    lowest = min([0.0, *(record.score for record in records)])
    return [lowest if record.failed else record.score for record in records]


def mean_score(records: Iterable[Record]) -> Mean:
    """The mean of the metric. Without one it is the accuracy."""
    scored = [record for record in records if record.scored]
    return clustered_mean(scores_of(scored), list(map(cluster_of, scored)))


def paired_scores(pairs: Sequence[tuple[Record, Record]]) -> tuple[list[float], list[float]]:
    """The scores of the first records and of the second. A pair holds two runs' tries at one problem."""
    scores = scores_of([record for pair in pairs for record in pair])
    return scores[::2], scores[1::2]


def score_difference(pairs: Iterable[tuple[Record, Record]]) -> Difference:
    """The mean score of the first records less that of the second, over the pairs in which both are scored."""
    scored = [(a, b) for a, b in pairs if a.scored and b.scored]
    return clustered_difference(*paired_scores(scored), [cluster_of(a) for a, _ in scored])


def pass_at(records: Iterable[Record], k: int) -> Mean | None:
    """The chance that one of `k` epochs is right, over the problems that have so many. None if none has."""
    return _over_problems(records, k, lambda tries: pass_at_k(sum(map(_is_right, tries)), len(tries), k))


def majority_at(records: Iterable[Record], k: int) -> Mean | None:
    """The chance that a vote of `k` epochs is right, over the problems that have so many. None if none has."""
    return _over_problems(
        records, k, lambda tries: majority_at_k(sum(map(_is_right, tries)), _wrong_votes(tries), len(tries), k)
    )


def sizes_to_show(epochs: int) -> list[int]:
    """The values of k worth giving for a run: 2, 4, 8 and so on, and its number of epochs."""
    return sorted({min(2**power, epochs) for power in range(1, epochs.bit_length() + 1)} - {1})


def _over_problems(records: Iterable[Record], k: int, score: Callable[[list[Record]], float]) -> Mean | None:
    problems = defaultdict(list)
    for record in records:
        if record.scored:
            problems[record.index].append(record)
    enough = [tries for tries in problems.values() if len(tries) >= k]
    if not enough:
        return None
    return clustered_mean([score(tries) for tries in enough], [cluster_of(tries[0]) for tries in enough])


def _wrong_votes(tries: list[Record]) -> list[int]:
    """How many tries gave each wrong answer, in any spelling."""
    answers = [each.answer for each in tries if each.answer and each.outcome in _VOTES_AGAINST]
    try:
        task = task_from_dict(tries[0].task)
    except InputError:  # A user's own task, which this process has not defined.
        return list(Counter(answers).values())
    return list(vote(answers, task).tally.values())


def _is_right(record: Record) -> bool:
    return record.outcome is Outcome.RIGHT
