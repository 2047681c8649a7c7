"""From the attempts so far: which to make next, or the answer and how sure it is. It is pure, so it replays."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from pydantic import BaseModel, ConfigDict, Field

from metareason.programs.scaling.attempts import Attempt

WITHDRAWN_SHARE = 0.5
ROUNDING = 1e-6
DECIMALS = 9  # Of a confidence. Processors differ in the last digit, which would put 0.6 on either side of a threshold.
_HALVED = {"refuted": -math.log(2), "doubted": -math.log(2)}
_SUCCESSION = {"agreeing": 1.0, "dissenting": -1.0}  # Laplace's rule, as log-odds.


@dataclass(frozen=True)
class Standing:
    """Where a vote stands. `votes` are counts and `weighed` their weights, heaviest first; an average vote weighs 1."""

    answer: str | None
    votes: dict[str, int]
    weighed: dict[str, float]
    lead: float
    confidence: float


class Policy(BaseModel):
    """Make attempts in `order` until one answer leads by `lead`. The defaults assume nothing about a model.

    Attributes:
        order: The way of each attempt. It repeats.
        first: How many attempts are always made.
        fade: How far the lead that is needed falls with each token spent, so that a dear problem is given up.
        weights: What each signal, and each way, adds to the logarithm of a vote's weight.
        odds: What each piece of evidence adds to the log-odds that the leader is right.
        model: The model that `odds` were calibrated on.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    order: tuple[str, ...] = Field(default=("sample", "reread", "free"), min_length=1)
    first: int = Field(default=2, ge=1)
    lead: float = 2
    fade: float = Field(default=0, ge=0)
    weights: dict[str, float] = _HALVED
    odds: dict[str, float] = _SUCCESSION
    model: str | None = None

    def next_ways(self, attempts: Sequence[Attempt], most: int, min_confidence: float | None = None) -> list[str]:
        """The attempts that it is sure to need next. There are none when it stops."""
        made, needed = len(attempts), max(self.first - len(attempts), 0)
        if not needed and not self.reason_to_stop(attempts, min_confidence):
            needed, leader = 1, self.standing(attempts).answer
            # Where a fitted number has a say in the stop, any one attempt might end it.
            fitted = self.fade or self.weights != _HALVED or (min_confidence and self.odds != _SUCCESSION)
            if leader and not fitted:
                hoped = [Attempt(self.order[0], leader, 0)]
                while made + needed < most and not self.reason_to_stop([*attempts, *hoped * needed], min_confidence):
                    needed += 1
        return [self.order[number % len(self.order)] for number in range(made, min(made + needed, most))]

    def reason_to_stop(self, attempts: Sequence[Attempt], min_confidence: float | None = None) -> str | None:
        """Why these attempts are enough, or None."""
        standing = self.standing(attempts)
        if any(each.signals.get("proved") for each in attempts):
            return "the answer was proved"
        if standing.answer is None or standing.confidence < (min_confidence or 0):
            return None
        if standing.lead + ROUNDING >= self.lead:
            return f"the answer led by {standing.lead:.2g}"
        if standing.lead + ROUNDING >= self.lead - self.fade * sum(each.tokens for each in attempts):
            return f"more attempts were not worth their tokens, at a lead of {standing.lead:.2g}"
        return None

    def standing(self, attempts: Sequence[Attempt]) -> Standing:
        """Weigh the attempts, whose equal answers must be spelled alike. A tie goes to the earlier answer."""
        answered = [each for each in attempts if each.answer]
        if not answered:
            return Standing(None, {}, {}, 0, 0)
        logs = [_dot(self.weights, {**each.signals, each.way: 1}) for each in answered]
        weights = [math.exp(log - max(logs)) for log in logs]
        votes, scores = Counter[str](), defaultdict[str, float](float)
        for each, weight in zip(answered, weights, strict=True):
            for answer, share in ((each.answer, 1), (each.withdrawn, WITHDRAWN_SHARE)):
                if answer:
                    votes[answer] += 1
                    scores[answer] += share * weight
        proved = [each.answer for each in answered if each.signals.get("proved")]
        ranked = sorted(scores, key=lambda answer: (answer not in proved, -scores[answer]))
        weighed = {answer: scores[answer] / fmean(weights) for answer in ranked}
        lead = weighed[ranked[0]] - (weighed[ranked[1]] if ranked[1:] else 0)
        evidence = {name: fmean(each.signals.get(name, 0) for each in answered) for name in self.odds} | {
            "base": 1,
            "agreeing": math.log1p(votes[ranked[0]]),
            "dissenting": math.log1p(votes.total() - votes[ranked[0]]),
            "unanswered": math.log1p(len(attempts) - len(answered)),
        }
        confidence = 1 if proved else round((1 + math.tanh(_dot(self.odds, evidence) / 2)) / 2, DECIMALS)
        return Standing(ranked[0], {answer: votes[answer] for answer in ranked}, weighed, lead, confidence)


def _dot(coefficients: Mapping[str, float], values: Mapping[str, float]) -> float:
    return sum(coefficient * values.get(name, 0) for name, coefficient in coefficients.items())
