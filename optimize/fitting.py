"""Fitting a policy to replays of a pool: first its weights, then its order and its stop, then its confidence."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from metareason.optimize.pool import Row
from metareason.optimize.replay import Flags, Floats, Ints, Runs, Standings
from metareason.programs.core.policy import ROUNDING, Policy

FOLDS = 5
# No rule that stops early matches the whole vote exactly, so "loses none" means within half a point.
TOLERANCE = 0.005
_FITTED_TOLERANCE = 0.004  # With room for the error of the fit.
_RUNS = 6000
_LEADS = [*np.arange(10, 41) / 10, 5, 6, 1000]
_FADES = [0, 0.02, 0.04, 0.06, 0.1, 0.15, 0.2, 0.3, 0.45]  # For each attempt of average length.
# How far the data may move a coefficient from its default: a standard deviation, for a signal of unit spread.
_WEIGHT_SPREAD, _ODDS_SPREAD = 0.3, 1.0
_BASE_SPREAD = 2.0  # The default suits capable models, and a weak one is far below it.


@dataclass(frozen=True)
class Aim:
    """The most accuracy under either limit. With neither, the fewest tokens that lose none against the whole vote.

    Attributes:
        budget_tokens: The limit on each problem.
        mean_tokens: The limit on the average problem.
    """

    budget_tokens: int | None = None
    mean_tokens: float | None = None

    def merit(self, accuracy: float, tokens: float, enough: float) -> tuple[float, ...]:
        """A key that is greater for the better outcome. An accuracy of `enough` counts as losing none."""
        if self.mean_tokens:
            return -max(tokens, self.mean_tokens), accuracy, -tokens
        return accuracy if self.budget_tokens else min(accuracy, enough), -tokens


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
    weights, typical, ranked = _weights(runs), max(runs.tokens.mean(), 1), []
    chance = _hindsight(runs, weights)
    enough = chance(runs.standings(Policy(weights={})))[:, -1].mean() - _FITTED_TOLERANCE
    for order in _orders(runs):
        standings = runs.following(Policy(order=order, weights=weights), aim.budget_tokens)
        chances = chance(standings)
        for lead, fade in product(_LEADS, _FADES):
            policy = Policy(order=order, first=1, lead=lead, fade=fade / typical, weights=weights)
            end = standings.ends(policy, aim.budget_tokens)
            merit = aim.merit(chances[end].mean(), standings.tokens[end].mean(), enough)
            # The attempts that every run makes can be made at once.
            ranked.append((merit, policy.model_copy(update={"first": int(end[1].min()) + 1})))
    return calibrate(max(ranked, key=lambda each: each[0])[1], runs, aim)


def calibrate(policy: Policy, runs: Runs, aim: Aim) -> Policy:
    """The policy with `odds` that fit these runs."""
    standings = runs.following(policy, aim.budget_tokens)
    counts = calibration_weights(standings, policy, aim.budget_tokens) * _share_of_a_problem(runs)
    open_ = np.isfinite(standings.lead)
    if not open_.any():
        return policy
    evidence = {name: values[open_] for name, values in standings.evidence.items()}
    odds = fit_odds(evidence, standings.leaders[open_] > 0, counts[open_], Policy().odds)
    return policy.model_copy(update={"odds": odds})


def fit_odds(
    evidence: Mapping[str, Floats], right: Flags | Floats, counts: Floats, default: dict[str, float]
) -> dict[str, float]:
    """The odds near `default` that best tell from the evidence if the leader is right. A case weighs its count."""
    varying = {name: values for name, values in evidence.items() if name != "base"}
    means = {name: float(np.average(values, weights=counts)) for name, values in varying.items()}
    centred = {name: values - means[name] for name, values in varying.items() if np.ptp(values) > ROUNDING}
    prior = default | {"base": default.get("base", 0) + sum(default.get(name, 0) * means[name] for name in means)}
    centred["base"] = np.ones(len(counts))
    spreads = np.array([_BASE_SPREAD if name == "base" else _ODDS_SPREAD for name in centred])
    odds = _logistic(centred, right, counts, prior, spreads)
    odds["base"] -= sum(odds.get(name, 0) * mean for name, mean in means.items())
    return odds


def calibration_weights(standings: Standings, policy: Policy, budget_tokens: int | None = None) -> Floats:
    """Most of a run's weight is on where it stops. The rest is spread over it, since `min_confidence` may go on."""
    weights = np.full(standings.lead.shape, 0.25 / standings.lead.shape[1])
    weights[standings.ends(policy, budget_tokens)] += 0.75
    return weights


def _hindsight(runs: Runs, weights: dict[str, float]) -> Callable[[Standings], Floats]:
    """The chance that each leader is right, judging by how its run's whole vote ends.

    Stops are ranked by this and not by the gold answers, since only the few problems with a split vote tell stops
    apart, and their luck would decide.
    """
    given, weight = runs.answers, runs.weigh(Policy(weights=weights))
    weight *= (given != 0).sum(axis=1, keepdims=True) / np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)

    def support(answers: Ints, weight: Floats) -> Floats:
        each = ((answers == given[:, [at]]) * weight[:, [at]] for at in range(len(runs.ways)))
        return sum(each, np.zeros(answers.shape))

    scores = support(given, weight)
    winner = np.take_along_axis(given, scores.argmax(axis=1, keepdims=True), axis=1)
    best, second = (each.max(axis=1, keepdims=True) for each in (scores, scores * (given != winner)))

    def features(answers: Ints) -> dict[str, Floats]:
        own, rival = support(answers, weight), np.where(answers == winner, second, best)
        return {"own": np.log1p(own), "rival": np.log1p(rival), "base": np.ones_like(own)}

    counts = (given != 0) / support(given, np.ones_like(weight)) * _share_of_a_problem(runs)  # Once for each answer.
    flat = {name: values.ravel() for name, values in features(given).items()}
    odds = _logistic(flat, given.ravel() > 0, counts.ravel(), {"own": 1, "rival": -1}, _ODDS_SPREAD)

    def chance(standings: Standings) -> Floats:
        logit = sum(odds.get(name, 0) * values for name, values in features(standings.leaders).items())
        return np.where(np.isfinite(standings.lead), expit(logit), standings.lead > 0)

    return chance


def _weights(runs: Runs) -> dict[str, float]:
    """Of two attempts at a problem of which only one is right, their weights give the odds of which it is."""
    answers = runs.answers
    pairs = answers[:, 1:] * answers[:, :-1] < 0
    gaps = {name: np.diff(values)[pairs] for name, values in runs.features().items() if name != "proved"}
    gaps = {name: gap for name, gap in gaps.items() if gap.any()}
    # An attempt is in two pairs of each of its problem's runs.
    counts = np.full(pairs.sum(), _share_of_a_problem(runs) / 2)
    return _logistic(gaps, answers[:, 1:][pairs] > 0, counts, Policy().weights, _WEIGHT_SPREAD)


def _orders(runs: Runs) -> Iterator[tuple[str, ...]]:
    """The order as drawn; then one way after another, the most accurate first, and the cheapest first."""
    ways, right = np.array(runs.ways), runs.answers > 0
    by_accuracy = sorted(runs.ways, key=lambda way: (-right[:, ways == way].mean(), way))
    by_tokens = sorted(runs.ways, key=lambda way: (runs.tokens[:, ways == way].mean(), way))
    yield from dict.fromkeys([runs.ways, tuple(by_accuracy), tuple(by_tokens)])


def _share_of_a_problem(runs: Runs) -> float:
    """What one run counts for: many orders of a problem are still one problem."""
    return len(set(runs.rows)) / len(runs.rows)


def _logistic(
    features: Mapping[str, Floats],
    labels: Flags | Floats,
    counts: Floats,
    prior: Mapping[str, float],
    spread: float | Floats,
) -> dict[str, float]:
    """Logistic regression that is drawn towards `prior` and not towards 0, so that little data changes little."""
    if not (features and counts.any()):
        return dict(prior)
    values = np.column_stack(list(features.values()))
    scale = np.sqrt(np.average(values**2, axis=0, weights=counts))
    scale[scale == 0] = 1
    offset = values @ np.array([prior.get(name, 0) for name in features])
    values = values / scale

    def loss(change: Floats) -> tuple[float, Floats]:
        logit = offset + values @ change
        total = counts @ (np.logaddexp(0, logit) - labels * logit) + np.sum((change / spread) ** 2) / 2
        return total, values.T @ (counts * (expit(logit) - labels)) + change / spread**2

    change = minimize(loss, np.zeros(len(features)), jac=True, method="L-BFGS-B").x / scale
    return {**prior, **{name: prior.get(name, 0) + float(x) for name, x in zip(features, change, strict=True)}}
