"""The one vote: which attempts to make next, or the answer and how sure it is. It is pure, so it can be replayed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from metareason.metrics import Task
from metareason.metrics.typed import TypedTask
from metareason.metrics.voting import Tally
from metareason.programs.core.attempts import Attempt, normalized
from metareason.programs.core.result import Result, unanswered
from metareason.programs.core.unchecked import typed_of
from metareason.runtime.errors import StopReason

Numbers = Any
"""A number in a live vote, and an array of them in a replay of many votes at once."""

ROUNDING = 1e-6
_MOST_UNREAD = 3
_DECIMALS = 9  # Processors differ in the last digit, which would put a confidence on either side of a threshold.
_DEFAULT_WEIGHTS = {"refuted": -math.log(2), "doubted": -math.log(2)}
# Fitted on five pools of published samples, by `benchmarks/confidence.py`.
_DEFAULT_ODDS = {"base": 1.31, "agreeing": 1.71, "dissenting": -2.47}
# The lowest and highest values of the signals that are not simply 0 or 1.
_SIGNAL_RANGES = {"length": (0, 12), "logprob": (-20, 0)}


@dataclass(frozen=True)
class Standing:
    """Where a vote stands.

    Attributes:
        votes: How many votes each answer has, the leader first.
        scores: The weight of those votes, where an average vote weighs 1.
        lead: The leader's score less the runner-up's.
        evidence: What a policy's `odds` weigh, by name.
    """

    answer: str | None
    votes: dict[str, int]
    scores: dict[str, float]
    lead: float
    confidence: float
    proved: bool = False
    evidence: dict[str, float] = field(default_factory=dict)


class Policy(BaseModel):
    """Make attempts in `order` until one answer leads by `lead`.

    Attributes:
        order: The way of each attempt. It repeats.
        first: How many attempts are always made.
        fade: How far the lead that is needed falls with each token spent, so that a costly problem is given up.
        weights: What each signal, and each way, adds to the logarithm of a vote's weight.
        odds: What each piece of evidence adds to the log-odds that the leader is right. The evidence is a constant
            `base`, the mean of each signal, and the logarithms of one more than the `agreeing` votes, the `dissenting`
            votes and the `unanswered` attempts.
        model: The model that `odds` were calibrated on.
        fitted_on: A hash of the sampling and the prompts that they were calibrated with.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    order: tuple[str, ...] = Field(default=("sample", "reread", "free"), min_length=1)
    first: int = Field(default=2, ge=1)
    lead: float = 2
    fade: float = Field(default=0, ge=0)
    weights: dict[str, float] = _DEFAULT_WEIGHTS
    odds: dict[str, float] = _DEFAULT_ODDS
    model: str | None = None
    fitted_on: str | None = Field(default=None, exclude_if=lambda hashed: hashed is None)

    def next_ways(
        self, attempts: Sequence[Attempt], task: Task, most: int, min_confidence: float | None = None
    ) -> list[str]:
        """The ways of the attempts that it is sure to need next, which can be made at once. Empty when it stops."""
        typed = typed_of(task)
        if typed and attempts and _is_futile(attempts, typed):
            return []
        attempts, made = normalized(attempts, task), len(attempts)
        # At temperature 0, a way that was tried would only say the same again.
        greedy = {each.way for each in attempts if each.greedy_requests is not None}
        order = [way for way in self.order if way not in greedy]
        if made < self.first:  # The first reply shows whether a text is short enough to vote on.
            needed = 1 if typed and not made and not typed.can_agree([]) else self.first - made
        elif not order or self.reason_to_stop(attempts, min_confidence):
            needed = 0
        else:
            needed = 1 if greedy else self._fewest_to_stop(attempts, most - made, min_confidence)
        return [order[number % len(order)] for number in range(made, min(made + needed, most)) if order]

    def decide(self, attempts: Sequence[Attempt], task: Task, min_confidence: float | None = None) -> Result:
        """The result of the vote, with its `attempts`."""
        counted = normalized(attempts, task)
        standing = self.standing(counted)
        steps = [step for each in attempts for step in each.steps]
        if standing.answer is None:
            return Result(unanswered(steps, task), attempts=counted)
        stop_reason, stopped = self.reason_to_stop(counted, min_confidence) or (StopReason.FINISHED, "finished")
        confidence: float | None = standing.confidence
        typed = typed_of(task)
        if typed and not typed.can_agree(_answers(attempts)):
            stop_reason, stopped, confidence = StopReason.SETTLED, "free text cannot be voted on", None
        elif typed and stop_reason is StopReason.FINISHED and _keeps_failing(counted):
            stop_reason, stopped = StopReason.SETTLED, f"the last {_MOST_UNREAD} replies could not be read"
        return Result(
            answer=standing.answer,
            solution=working_for(standing.answer, counted),
            votes=standing.votes,
            confidence=confidence,
            decision=_decision(standing),
            stop_reason=stop_reason,
            stopped=stopped,
            steps=steps,
            attempts=counted,
        )

    def reason_to_stop(
        self, attempts: Sequence[Attempt], min_confidence: float | None = None
    ) -> tuple[StopReason, str] | None:
        """Why these normalized attempts are enough, as a reason and a sentence. None if they are not."""
        standing = self.standing(attempts)
        if standing.proved:
            return StopReason.PROVED, "the answer was proved"
        if standing.answer is None or standing.confidence < (min_confidence or 0):
            return None
        if self.is_enough(standing.lead, tokens=0):
            return StopReason.SETTLED, f"the answer led by {standing.lead:.2g}"
        if self.is_enough(standing.lead, sum(each.tokens for each in attempts)):
            return StopReason.SETTLED, f"more attempts were not worth their tokens, at a lead of {standing.lead:.2g}"
        return None

    def standing(self, attempts: Sequence[Attempt]) -> Standing:
        """Weigh normalized attempts. A tie goes to the earlier answer."""
        voters = [each for each in attempts if each.vote]
        if not voters:
            return Standing(None, {}, {}, 0, 0)
        logs = [self.log_weight({**each.signals, each.way: 1}) for each in voters]
        tally = Tally[str]()
        for each, log in zip(voters, logs, strict=True):
            tally.add(each.vote or "", math.exp(log - max(logs)))
        leader, lead = tally.leader()
        proved = [each.vote for each in voters if each.signals.get("proved")]
        leader = proved[0] if proved and proved[0] else leader
        ranking = sorted(tally.ranking(), key=lambda answer: answer != leader)
        signals = {name for each in voters for name in each.signals}
        means = {name: fmean(each.signals.get(name, 0) for each in voters) for name in signals}
        evidence = means | vote_evidence(tally.votes[leader], len(voters), len(attempts))
        return Standing(
            answer=leader,
            votes={answer: tally.votes[answer] for answer in ranking},
            scores={answer: tally.score(answer) for answer in ranking},
            lead=lead,
            confidence=1.0 if proved else float(self.confidence(evidence)),
            proved=bool(proved),
            evidence=evidence,
        )

    def log_weight(self, features: Mapping[str, Numbers]) -> Numbers:
        """The logarithm of a vote's weight, from its attempt's signals and way."""
        return _dot(self.weights, features)

    def is_enough(self, lead: Numbers, tokens: Numbers) -> Numbers:
        """Whether to stop at this lead, with these tokens spent."""
        return lead + ROUNDING >= self.lead - self.fade * tokens

    def confidence(self, evidence: Mapping[str, Numbers]) -> Numbers:
        """The chance that the leader is right."""
        return np.round((1 + np.tanh(_dot(self.odds, evidence) / 2)) / 2, _DECIMALS)

    def highest_confidence(self, votes: int) -> float:
        """A confidence that no vote of this size can pass, unless its answer is proved."""
        ranges: dict[str, tuple[float, float]] = {"base": (1, 1), "agreeing": (math.log(2), math.log1p(votes))}
        ranges |= dict.fromkeys(["dissenting", "unanswered"], (0, math.log(votes))) | _SIGNAL_RANGES
        best = {name: ranges.get(name, (0, 1))[coefficient > 0] for name, coefficient in self.odds.items()}
        return float(self.confidence(best))

    def _fewest_to_stop(self, attempts: Sequence[Attempt], left: int, min_confidence: float | None) -> int:
        """How many more attempts the vote needs, even if all of them agree with its leader."""
        leader = self.standing(attempts).answer
        # Where a fitted number has a say in the stop, any one attempt might end it.
        fitted = self.fade or self.weights != _DEFAULT_WEIGHTS or (min_confidence and self.odds != _DEFAULT_ODDS)
        if leader is None or fitted:
            return 1
        agreeing = Attempt(self.order[0], leader, 0)
        needed = 1
        while needed < left and not self.reason_to_stop([*attempts, *[agreeing] * needed], min_confidence):
            needed += 1
        return needed


def plain_policy(lead: float = math.inf) -> Policy:
    """A policy in which every vote weighs the same. By default it never stops early."""
    return Policy(weights={}).model_copy(update={"lead": lead})


def vote_evidence(agreeing: Numbers, votes: Numbers, attempts: Numbers) -> dict[str, Numbers]:
    """The evidence that a count gives: of these `attempts`, so many cast `votes`, and so many are for the leader."""
    return {
        "base": np.ones_like(agreeing, float),
        "agreeing": np.log1p(agreeing),
        "dissenting": np.log1p(votes - agreeing),
        "unanswered": np.log1p(attempts - votes),
    }


def working_for(answer: str, attempts: Sequence[Attempt]) -> str:
    """The working of the first attempt that gave this answer, passing over any that the checks still refute."""
    backers = [each for each in attempts if each.answer == answer]
    return min(backers, key=lambda each: each.signals.get("refuted", 0)).solution


def _answers(attempts: Sequence[Attempt]) -> list[str]:
    return [each.answer for each in attempts if each.answer]


def _keeps_failing(attempts: Sequence[Attempt]) -> bool:
    return len(attempts) >= _MOST_UNREAD and not _answers(attempts[-_MOST_UNREAD:])


def _is_futile(attempts: Sequence[Attempt], task: TypedTask) -> bool:
    """Whether more attempts at a typed task would be wasted: its replies cannot be read, or are all free text."""
    answers = _answers(attempts)
    return _keeps_failing(attempts) or (bool(answers) and not task.can_agree(answers))


def _decision(standing: Standing) -> str:
    """Why the leader won, if another answer has as many votes."""
    (leader, votes), *others = standing.votes.items()
    rival = next((other for other, count in others if count >= votes), None)
    if rival is None:
        return ""
    if standing.proved:
        return "no other answer was proved"
    if standing.scores[leader] == standing.scores[rival]:
        return "a tie goes to the earlier answer"
    return f"its votes weigh {standing.scores[leader]:.2f}, against {standing.scores[rival]:.2f} for {rival}"


def _dot(coefficients: Mapping[str, float], values: Mapping[str, Numbers]) -> Numbers:
    return sum(coefficient * values.get(name, 0) for name, coefficient in coefficients.items())
