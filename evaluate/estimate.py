"""What the rest of a run is likely to cost, from a small pilot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev

from scipy import stats

from metareason.evaluate.reading import read_header
from metareason.evaluate.records import HEADER_FILE
from metareason.evaluate.sweep import Point
from metareason.runtime.usage import Usage

# Until two problems show a spread, the true figure may be this many times lower or higher.
_BLIND_FACTOR = 10


@dataclass(frozen=True)
class Estimate:
    """The likely spending on the problems that a run has left.

    Attributes:
        measured_on: The finished problems that it is scaled from.
        factor: The 95% range is from the usage divided by this to the usage times this.
    """

    left: int
    usage: Usage
    measured_on: int
    factor: float


def pilot_of(point: Point, size: int, spare: Path) -> Point:
    """The point cut to its first problems, in its own folder, so that the whole run keeps their records.

    A run that was begun with more problems cannot be cut. If too few of them are finished, the pilot goes to the
    `spare` folder, and the cache keeps its replies.
    """
    if len(point.finished()) >= size:
        return point
    begun_with = read_header(point.folder).n if (point.folder / HEADER_FILE).exists() else 0
    return replace(point, examples=point.examples[:size], folder=spare if begun_with > size else point.folder)


def estimate(point: Point, pilot: Point) -> Estimate:
    """If the problems that the point has left cost what the pilot's did. With none finished, the usage is empty."""
    finished = [record.usage for record in pilot.finished()]
    left = max(len(point.examples) - len(point.finished()), 0)
    spent, scale = sum(finished, Usage()), left / max(len(finished), 1)
    usage = Usage(
        calls=round(spent.calls * scale),
        prompt_tokens=round(spent.prompt_tokens * scale),
        completion_tokens=round(spent.completion_tokens * scale),
        cost=None if spent.cost is None else spent.cost * scale,
    )
    return Estimate(left, usage, len(finished), _uncertainty([each.tokens for each in finished], left))


def _uncertainty(tokens: Sequence[int], left: int) -> float:
    """Student's 95% prediction interval for the mean of those left, as a factor, since lengths have a long tail."""
    if len(tokens) < 2 or not left or not any(tokens):
        return _BLIND_FACTOR
    error = stdev(tokens) / fmean(tokens) * sqrt(1 / len(tokens) + 1 / left)
    return 1 + float(stats.t.ppf(0.975, len(tokens) - 1)) * error
