"""Running a policy over many orders of a pool at once. The count is `Tally`'s, and the rules are the policy's own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from metareason.metrics.voting import Tally
from metareason.optimize.pool import Row
from metareason.programs.core.policy import Policy, vote_evidence
from metareason.runtime.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
_BINS = 10


@dataclass(frozen=True)
class Standings:
    """Where each run stands after each of its attempts. Every array is runs by attempts.

    Attributes:
        lead: Infinite once an answer is proved, and infinitely low while there is none.
        leaders: The number of the leading answer, as in `Runs.answers`.
        tokens: Those spent so far.
        evidence: What a policy's `odds` weigh, by name.
    """

    lead: Floats
    leaders: Ints
    tokens: Floats
    evidence: dict[str, Floats]

    def confidence(self, policy: Policy) -> Floats:
        """It is 1 once an answer is proved, and 0 while there is none."""
        return np.select([self.lead == np.inf, self.lead == -np.inf], [1, 0], policy.confidence(self.evidence))

    def replay(self, policy: Policy, rows: Ints, budget_tokens: int | None = None) -> "Replay":
        """How each run ends under a policy that has the order and weights which these standings were counted by."""
        end = self.ends(policy, budget_tokens)
        return Replay(rows, self.leaders[end] > 0, self.tokens[end], self.confidence(policy)[end])

    def ends(self, policy: Policy, budget_tokens: int | None = None) -> tuple[Ints, Ints]:
        """The index of the last attempt of each run."""
        stops = policy.is_enough(self.lead, self.tokens)
        stops[:, : policy.first - 1] = False
        if budget_tokens:
            stops |= self.tokens >= budget_tokens
        stops[:, -1] = True
        return np.arange(len(stops)), stops.argmax(axis=1)


@dataclass(frozen=True)
class Runs:
    """Several runs of each row of a pool, in which the attempts of each way come in a random order.

    Attributes:
        rows: The row of each run.
        ways: The way of each attempt, which is the same in every run.
        answers: A number for the answer that each attempt votes for: 0 for none, and below 0 if it is wrong.
    """

    rows: Ints
    ways: tuple[str, ...]
    answers: Ints
    tokens: Floats
    signals: dict[str, Floats]

    @classmethod
    def of(cls, pool: Sequence[Row], orders: int, attempts: int | None = None, seed: int = 0) -> "Runs":
        """`orders` runs of each row, each as long as the first row, or `attempts`."""
        if not pool or not pool[0].attempts:
            raise InputError("The pool is empty.")
        ways, random = tuple(each.way for each in pool[0].attempts[:attempts]), np.random.default_rng(seed)
        every = [each for row in pool for each in row.attempts]
        picks, answers, start = np.zeros((len(pool), orders, len(ways)), np.intp), [], 0
        for picked, row in zip(picks, pool, strict=True):
            for way, count in Counter(ways).items():
                places = [start + at for at, each in enumerate(row.attempts) if each.way == way]
                if len(places) < count:
                    raise InputError(f"The problem {row.id} has {len(places)} attempts by {way}, and needs {count}.")
                picked[:, np.array(ways) == way] = random.permuted(np.tile(places, (orders, 1)), axis=1)[:, :count]
            answers += _numbered(row)
            start += len(row.attempts)
        at = picks.reshape(-1, len(ways))
        names = sorted({name for each in every for name in each.signals})
        signals = {name: np.array([each.signals.get(name, 0.0) for each in every])[at] for name in names}
        tokens = np.array([each.tokens for each in every], float)[at]
        return cls(np.repeat(np.arange(len(pool)), orders), ways, np.array(answers)[at], tokens, signals)

    def where(self, kept: Flags) -> "Runs":
        """Only some of the runs."""
        signals = {name: values[kept] for name, values in self.signals.items()}
        return Runs(self.rows[kept], self.ways, self.answers[kept], self.tokens[kept], signals)

    def in_order(self, order: Sequence[str]) -> "Runs":
        """The runs with their ways in this order, which repeats, for as long as the pool has such attempts."""
        unused, columns = list(range(len(self.ways))), []
        for way in islice(cycle(order), len(self.ways)):
            if (column := next((at for at in unused if self.ways[at] == way), None)) is None:
                break
            unused.remove(column)
            columns.append(column)
        if not columns:
            raise InputError(f"The pool has no attempt by {order[0]}.")
        signals = {name: values[:, columns] for name, values in self.signals.items()}
        ways = tuple(self.ways[at] for at in columns)
        return replace(
            self, ways=ways, answers=self.answers[:, columns], tokens=self.tokens[:, columns], signals=signals
        )

    def following(self, policy: Policy, budget_tokens: int | None) -> Standings:
        """The standings with a policy's order and weights, and a limit on each problem."""
        return self.in_order(policy.order)._under(budget_tokens).standings(policy)

    def _under(self, budget_tokens: int | None) -> "Runs":
        """The runs with a limit on each problem. The attempt that would pass it is cut off there, and has no answer."""
        if not budget_tokens:
            return self
        spent = self.tokens.cumsum(axis=1)
        whole = spent <= budget_tokens
        signals = {name: values * whole for name, values in self.signals.items()}
        tokens = np.diff(np.minimum(spent, budget_tokens), prepend=0)
        return replace(self, answers=self.answers * whole, tokens=tokens, signals=signals)

    def features(self) -> dict[str, Floats]:
        """What a policy's `weights` weigh, by name."""
        ways = np.broadcast_to(np.array(self.ways), self.tokens.shape)
        return self.signals | {way: (ways == way).astype(float) for way in dict.fromkeys(self.ways)}

    def weigh(self, policy: Policy) -> Floats:
        """The weight of each attempt's vote, on a scale of its run's own."""
        logs = np.zeros_like(self.tokens) + policy.log_weight(self.features())
        return np.exp(logs - logs.max(axis=1, keepdims=True)) * (self.answers != 0)

    def standings(self, policy: Policy) -> Standings:
        """Where the vote stands after each attempt of each run."""
        runs = zip(self.answers.tolist(), self.weigh(policy).tolist(), strict=True)
        counts = np.array([_count(answers, weights) for answers, weights in runs])
        leaders, lead, agreeing = counts[:, :, 0].astype(np.intp), counts[:, :, 1], counts[:, :, 2]

        voted = self.answers != 0
        votes, attempts = voted.cumsum(axis=1), np.ones_like(voted).cumsum(axis=1)
        means = {name: (x * voted).cumsum(axis=1) / np.maximum(votes, 1) for name, x in self.signals.items()}
        evidence = means | vote_evidence(agreeing, votes, attempts)

        proved = self.signals.get("proved", np.zeros_like(lead)) > 0
        is_proved = proved.cumsum(axis=1) > 0
        first_proved = np.take_along_axis(self.answers, proved.argmax(axis=1, keepdims=True), axis=1)
        leaders = np.where(is_proved, first_proved, leaders)
        return Standings(np.where(is_proved, np.inf, lead), leaders, self.tokens.cumsum(axis=1), evidence)


def _count(answers: list[int], weights: list[float]) -> list[tuple[int, float, int]]:
    """The leader, its lead and its votes, after each attempt of one run."""
    tally, counts = Tally[int](), []
    leader, lead = 0, -np.inf
    for answer, weight in zip(answers, weights, strict=True):
        if answer:
            tally.add(answer, weight)
            leader, lead = tally.leader()
        counts.append((leader, lead, tally.votes.get(leader, 0)))
    return counts


def _numbered(row: Row) -> list[int]:
    numbers: dict[str | None, int] = {None: 0, "": 0}
    for each in row.attempts:
        numbers.setdefault(each.vote, len(numbers) if each.vote in row.right else -len(numbers))
    return [numbers[each.vote] for each in row.attempts]


@dataclass(frozen=True)
class Replay:
    """How each run ended under a policy. `confidence` is 0 where there was no answer."""

    rows: Ints
    right: Flags
    tokens: Floats
    confidence: Floats

    @classmethod
    def joined(cls, parts: Sequence["Replay"]) -> "Replay":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def mean_tokens(self) -> float:
        return float(self.tokens.mean())

    @property
    def calibration_error(self) -> float:
        """The expected gap between confidence and accuracy over the answers given, in ten bins of equal width."""
        given = self.confidence > 0
        bins = np.minimum(self.confidence[given] * _BINS, _BINS - 1).astype(int)
        return float(np.abs(np.bincount(bins, (self.confidence - self.right)[given])).sum() / max(given.sum(), 1))


def replay(policy: Policy, runs: Runs, budget_tokens: int | None = None) -> Replay:
    """Follow a policy through each run."""
    return runs.following(policy, budget_tokens).replay(policy, runs.rows, budget_tokens)


def plain_vote(runs: Runs, samples: int) -> Replay:
    """An unweighted vote of the first attempts."""
    return replay(Policy(order=runs.ways, first=samples, lead=0, weights={}), runs)
