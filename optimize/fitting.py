"""Fitting a policy to replays of a pool: first its weights, then its order and its stop, then its confidence."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from metareason.optimize.pool import Row
from metareason.optimize.replay import Flags, Floats, Runs, Standings, plain_vote
from metareason.programs.scaling.policy import Policy

FOLDS = 5
# No rule that stops early matches the whole vote exactly, so "loses none" has this much room.
TOLERANCE = 0.0025
_RUNS = 6000
_LEADS = [*np.arange(10, 41) / 10, 5, 6, 1000]
_FADES = [0, 0.02, 0.04, 0.06, 0.1, 0.15, 0.2, 0.3, 0.45]  # For each attempt of average length.
# How far the data may move a coefficient from its default: a standard deviation, for a signal of unit spread.
_WEIGHT_SPREAD, _ODDS_SPREAD = 0.3, 1.0


@dataclass(frozen=True)
class Aim:
    """The most accuracy under either limit. With neither, the fewest tokens that lose none against the whole vote.

    Attributes:
        budget_tokens: The limit on each problem.
        mean_tokens: The limit on the average problem.
    """

    budget_tokens: int | None = None
    mean_tokens: float | None = None

    def merit(self, accuracy: float, tokens: float, whole_vote: float) -> tuple[float, ...]:
        """A key that is greater for the better outcome."""
        if self.mean_tokens:
            return -max(tokens, self.mean_tokens), accuracy, -tokens
        return accuracy if self.budget_tokens else min(accuracy, whole_vote - TOLERANCE), -tokens


def training_runs(pool: Sequence[Row], seed: int = 0) -> Runs:
    """Enough orders of a pool to fit on."""
    return Runs.of(pool, orders=min(max(_RUNS // max(len(pool), 1), 4), 40), seed=seed)


def folds(pool: Sequence[Row], seed: int = 0) -> list[Flags]:
    """For each fold, which rows it holds out."""
    ids = sorted({row.id for row in pool})
    random.Random(seed).shuffle(ids)
    fold = {problem: place % FOLDS for place, problem in enumerate(ids)}
    return [np.array([fold[row.id] == number for row in pool]) for number in range(min(FOLDS, len(ids)))]


def fit(runs: Runs, aim: Aim) -> Policy:
    """The policy that best meets the aim on these runs, calibrated on them."""
    weights, whole_vote = _weights(runs), plain_vote(runs, len(runs.ways)).accuracy
    typical, ranked = max(runs.tokens.mean(), 1), []
    for order in _orders(runs):
        standings = runs.in_order(order).standings(weights)
        for lead in _LEADS:
            for fade in _FADES:
                policy = Policy(order=order, first=1, lead=lead, fade=fade / typical, weights=weights)
                ranked.append((aim.merit(*_outcome(policy, standings, aim), whole_vote), policy))
    _, best = max(ranked, key=lambda each: each[0])
    return calibrate(_opening_at_once(best, runs, aim), runs, aim)


def calibrate(policy: Policy, runs: Runs, aim: Aim) -> Policy:
    """The policy with `odds` that fit these runs."""
    standings = runs.in_order(policy.order).standings(policy.weights)
    # Most of the weight is on where it stops. The rest is on the later attempts, which `min_confidence` may ask for.
    counts = np.full(standings.lead.shape, 0.25 / standings.lead.shape[1])
    counts[standings.ends(policy, aim.budget_tokens)] += 0.75
    counts *= len(set(runs.rows)) / len(runs.rows)  # Many orders of a problem are still one problem.
    open_ = np.isfinite(standings.lead)
    if not open_.any():
        return policy
    evidence = {name: values[open_] for name, values in standings.evidence.items() if name != "base"}
    means = {name: float(np.average(values, weights=counts[open_])) for name, values in evidence.items()}
    default = Policy().odds
    centred = {name: values - means[name] for name, values in evidence.items() if np.ptp(values)}
    prior = default | {"base": sum(default[name] * means[name] for name in default)}
    centred["base"] = np.ones(open_.sum())
    odds = _logistic(centred, standings.right[open_], counts[open_], prior, _ODDS_SPREAD)
    odds["base"] -= sum(odds.get(name, 0) * mean for name, mean in means.items())
    return policy.model_copy(update={"odds": odds})


def _outcome(policy: Policy, standings: Standings, aim: Aim) -> tuple[float, float]:
    end = standings.ends(policy, aim.budget_tokens)
    return standings.right[end].mean(), standings.tokens[end].mean()


def _weights(runs: Runs) -> dict[str, float]:
    """Of two attempts at a problem of which only one is right, their weights give the odds of which it is."""
    answers = runs.answers[:, :, 0]
    pairs = answers[:, 1:] * answers[:, :-1] < 0
    gaps = {name: np.diff(values)[pairs] for name, values in runs.features().items() if name != "proved"}
    gaps = {name: gap for name, gap in gaps.items() if gap.any()}
    if not gaps:
        return Policy().weights
    # An attempt is in two pairs of each of its problem's runs.
    counts = np.full(pairs.sum(), len(set(runs.rows)) / len(runs.rows) / 2)
    return _logistic(gaps, answers[:, 1:][pairs] > 0, counts, Policy().weights, _WEIGHT_SPREAD)


def _orders(runs: Runs) -> Iterator[tuple[str, ...]]:
    """The order as drawn; then one way after another, the most accurate first, and the cheapest first."""
    ways, right = np.array(runs.ways), runs.answers[:, :, 0] > 0
    by_accuracy = sorted(runs.ways, key=lambda way: (-right[:, ways == way].mean(), way))
    by_tokens = sorted(runs.ways, key=lambda way: (runs.tokens[:, ways == way].mean(), way))
    yield from dict.fromkeys([runs.ways, tuple(by_accuracy), tuple(by_tokens)])


def _opening_at_once(policy: Policy, runs: Runs, aim: Aim) -> Policy:
    """The policy with as many `first` attempts as every run makes anyway."""
    _, ends = runs.in_order(policy.order).standings(policy.weights).ends(policy, aim.budget_tokens)
    return policy.model_copy(update={"first": int(ends.min()) + 1})


def _logistic(
    features: Mapping[str, Floats], labels: Flags, counts: Floats, prior: Mapping[str, float], spread: float
) -> dict[str, float]:
    """Logistic regression that is drawn towards `prior` and not towards 0, so that little data changes little."""
    values = np.column_stack(list(features.values()))
    scale = np.sqrt(np.average(values**2, axis=0, weights=counts))
    offset = values @ np.array([prior.get(name, 0) for name in features])
    values = values / scale

    def loss(change: Floats) -> tuple[float, Floats]:
        logit = offset + values @ change
        total = counts @ (np.logaddexp(0, logit) - labels * logit) + change @ change / spread**2 / 2
        return total, values.T @ (counts * (expit(logit) - labels)) + change / spread**2

    change = minimize(loss, np.zeros(len(features)), jac=True, method="L-BFGS-B").x / scale
    return {**prior, **{name: prior.get(name, 0) + float(x) for name, x in zip(features, change, strict=True)}}
