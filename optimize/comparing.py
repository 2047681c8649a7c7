"""Paired comparisons: the race among candidates, and the verdict on its winner."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import islice
from statistics import fmean

import dspy

from metareason.evaluate.epochs import score_difference, scores_of
from metareason.evaluate.records import Record
from metareason.evaluate.statistics import Difference
from metareason.optimize.training import Training
from metareason.runtime.budget import active_meters

_FIRST_ROUND = 8
# A gain is found four times in five if it is this many standard errors. The interval reaches 1.96 each way.
_ERRORS_TO_FIND, _ERRORS_IN_INTERVAL = 2.8, 1.96
_USUAL_DISAGREEMENT = 0.3  # The share of problems that only one of two prompts solves.
_SMALLEST_GAIN = 0.02  # Of the range of the scores. Settling a smaller one is not worth the examples.


class Verdict(StrEnum):
    """What the held-out problems say of a candidate, against the starting program."""

    BETTER = "better"
    WORSE = "worse"
    UNDECIDED = "undecided"


def race(candidates: Mapping[str, dspy.Module], training: Training) -> str:
    """The name of the best candidate on the validation problems. Of those that are level with it, the cheapest.

    Each round has twice the problems of the last, and a candidate drops out once it is clearly behind the leader.
    Level means within one standard error.
    """
    running, winner = list(candidates), next(iter(candidates))
    size = _FIRST_ROUND
    while len(running) > 1:
        results = training.run_each([candidates[name] for name in running], training.validation[:size])
        if not results[0]:
            break
        records = dict(zip(running, results, strict=True))
        scores = _mean_scores(records)
        said = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
        training.say(f"  After {len(results[0]):,} validation problems: {said}")

        leader = max(running, key=scores.__getitem__)
        gaps = {name: difference(records[name], records[leader]) for name in running}
        running = [name for name in running if gaps[name].high >= 0]
        level = [name for name in running if gaps[name].difference + _standard_error(gaps[name]) >= 0]
        winner = min(level, key=lambda name: mean_tokens(records[name]))
        if size >= len(training.validation) or active_meters()[-1].stopped:
            break
        size *= 2
    return winner


def _mean_scores(records: Mapping[str, Sequence[Record]]) -> dict[str, float]:
    """They are scored together, since a failure gets the lowest score of all."""
    scores = iter(scores_of([record for own in records.values() for record in own]))
    return {name: fmean(islice(scores, len(own))) for name, own in records.items()}


def verdict_of(gap: Difference) -> Verdict:
    """A candidate that changes nothing is called better one time in forty."""
    if gap.low > 0:
        return Verdict.BETTER
    return Verdict.WORSE if gap.high < 0 else Verdict.UNDECIDED


def difference(new: Sequence[Record], old: Sequence[Record]) -> Difference:
    """The mean score of `new` less that of `old`, which hold the same problems, with its 95% interval."""
    return score_difference(zip(new, old, strict=True))


def visible_gain(problems: int) -> float:
    """The gain in accuracy that a comparison on so many problems would find four times in five. It may be over 1."""
    usual = _ERRORS_TO_FIND * math.sqrt(_USUAL_DISAGREEMENT / problems)
    without_losses = _ERRORS_TO_FIND**2 / problems  # A large gain is itself a disagreement on that many problems.
    return max(usual, without_losses)


def problems_to_settle(gap: Difference, problems: int) -> int:
    """About how many held-out problems would show a difference of the size that these did."""
    gain = max(abs(gap.difference), _SMALLEST_GAIN * max(gap.high - gap.low, 1))
    needed = problems * (_ERRORS_TO_FIND * _standard_error(gap) / gain) ** 2
    return int(float(f"{max(needed, 2 * problems):.2g}"))


def _standard_error(gap: Difference) -> float:
    return (gap.high - gap.low) / (2 * _ERRORS_IN_INTERVAL)


def mean_tokens(records: Sequence[Record]) -> float:
    return fmean(record.usage.tokens for record in records)
