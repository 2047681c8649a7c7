"""How far a run's confidence can be trusted: accuracy against coverage, and calibration."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel

from metareason.evaluate.records import Outcome, Record

_BINS = 10


class Coverage(BaseModel):
    """With this `min_confidence`, the share of the scored problems that is answered, and the accuracy on those."""

    min_confidence: float
    coverage: float
    accuracy: float


class Bin(BaseModel):
    """The `n` guesses in one tenth of the scale: their mean confidence, and the share that was right."""

    n: int
    confidence: float
    accuracy: float


class Confidence(BaseModel):
    """Figures over the `n` best guesses that have a confidence, including those on which the program abstained.

    Attributes:
        surer_half: The accuracy on the half of all scored problems that has most confidence. A problem without a
            confidence, such as an error, is among the least sure.
        error: The calibration error, which is the mean gap between confidence and accuracy over the `bins`.
    """

    n: int
    abstained: int
    calibrated: int
    mean: float
    accuracy: float
    surer_half: float
    error: float
    bins: list[Bin]
    coverage: list[Coverage]


def confidence_of(records: Sequence[Record]) -> Confidence | None:
    """Compute a run's confidence figures, or return None if no scored record has a confidence."""
    scored = [record for record in records if record.scored]
    guesses = [(record.confidence, _guessed_right(record)) for record in scored if record.confidence is not None]
    if not guesses:
        return None
    unsure = [(-1.0, _guessed_right(record)) for record in scored if record.confidence is None]
    bins = _bins(guesses)
    return Confidence(
        n=len(guesses),
        abstained=sum(record.abstained for record in scored),
        calibrated=sum(record.calibrated for record in scored if record.confidence is not None),
        mean=fmean(confidence for confidence, _ in guesses),
        accuracy=fmean(right for _, right in guesses),
        surer_half=accuracy_of_surest(guesses + unsure, len(scored) / 2),
        error=sum(each.n * abs(each.accuracy - each.confidence) for each in bins) / len(guesses),
        bins=bins,
        coverage=_coverage(guesses, len(scored)),
    )


def _guessed_right(record: Record) -> bool:
    return bool(record.best_guess_right) if record.abstained else record.outcome is Outcome.RIGHT


def _bins(guesses: Sequence[tuple[float, bool]]) -> list[Bin]:
    groups = defaultdict(list)
    for confidence, right in guesses:
        groups[min(int(confidence * _BINS), _BINS - 1)].append((confidence, right))
    return [
        Bin(n=len(group), confidence=fmean(sure for sure, _ in group), accuracy=fmean(right for _, right in group))
        for _, group in sorted(groups.items())
    ]


def _levels(guesses: Sequence[tuple[float, bool]]) -> list[tuple[float, list[bool]]]:
    """Group the guesses by their confidence, the surest first, since no threshold can separate equal ones."""
    levels = defaultdict(list)
    for confidence, right in guesses:
        levels[confidence].append(right)
    return sorted(levels.items(), reverse=True)


def _coverage(guesses: Sequence[tuple[float, bool]], scored: int) -> list[Coverage]:
    points, answered, right = [], 0, 0
    for confidence, level in _levels(guesses):
        answered, right = answered + len(level), right + sum(level)
        points.append(Coverage(min_confidence=confidence, coverage=answered / scored, accuracy=right / answered))
    return points


def accuracy_of_surest(guesses: Sequence[tuple[float, bool]], count: float) -> float:
    """Compute the accuracy of the `count` surest guesses. Each guess is a confidence and whether it was right.

    Guesses that tie at the boundary count at their mean, so that the order of the problems does not matter.
    """
    room, right = count, 0.0
    for _, level in _levels(guesses):
        taken = min(room, len(level))
        room, right = room - taken, right + taken * fmean(level)
    return right / count
