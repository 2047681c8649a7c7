"""Fit the default confidence on five pools of published samples, and measure it with each pool left out in turn.

Usage: python benchmarks/confidence.py [--shared DIR]
"""

import argparse

import numpy as np
from pools import ATTEMPTS, ORDERS, add_shared_option, read_pools
from sklearn.linear_model import LogisticRegression

from metareason.optimize.fitting import calibration_weights
from metareason.optimize.replay import Runs, Standings
from metareason.programs.core.policy import Policy

POOLS = ("gsm8k_4omini_votes", "math500_votes", "aime_votes", "aime_o3mini_votes", "contest_qwen3_votes")
EVIDENCE = ("agreeing", "dissenting")
DEFAULT = Policy(order=("sample",))
SUCCESSION = DEFAULT.model_copy(update={"odds": {"agreeing": 1, "dissenting": -1}})
VOTE_OF_5 = {"first": 5, "lead": 0}


def fit(pools: list[Standings]) -> Policy:
    """Logistic regression on the counts alone, in which every row weighs the same."""
    features, right, weights = [], [], []
    for standings in pools:
        answered = np.isfinite(standings.lead)
        features.append(np.column_stack([standings.evidence[name][answered] for name in EVIDENCE]))
        right.append(standings.leaders[answered] > 0)
        weights.append(calibration_weights(standings, DEFAULT)[answered])
    model = LogisticRegression(C=1e6, tol=1e-8).fit(*map(np.concatenate, (features, right, weights)))
    odds = {"base": model.intercept_[0], **dict(zip(EVIDENCE, model.coef_[0], strict=True))}
    return DEFAULT.model_copy(update={"odds": {name: round(float(value), 2) for name, value in odds.items()}})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_shared_option(parser)
    shared = parser.parse_args().shared
    runs = {name: Runs.of(read_pools(shared, name)[0], ORDERS, ATTEMPTS, seed=1) for name in POOLS}
    standings = {name: each.standings(DEFAULT) for name, each in runs.items()}
    print(f"Fitted on all five: {fit(list(standings.values())).odds}. Shipped: {DEFAULT.odds}.\n")
    print("| pool | rows | left out | left out, vote of 5 | shipped | rule of succession | two that agree: right, % |")
    print("|---|---|---|---|---|---|---|")
    for name, own in standings.items():
        others = fit([each for other, each in standings.items() if other != name])
        policies = [others, others.model_copy(update=VOTE_OF_5), DEFAULT, SUCCESSION]
        errors = " | ".join(f"{own.replay(policy, runs[name].rows).calibration_error:.3f}" for policy in policies)
        two_agree = own.leaders[:, 1][own.lead[:, 1] >= 2] > 0
        print(f"| {name} | {len(runs[name].rows) // ORDERS:,} | {errors} | {100 * two_agree.mean():.1f} |")


if __name__ == "__main__":
    main()
