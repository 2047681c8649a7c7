"""Measure spending policies on recorded samples. Each problem is scored by a policy that was fitted on others.

Usage: python benchmarks/spending.py [--shared DIR] [--pools NAME ...] [--by-model]
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from itertools import compress
from statistics import fmean

from pools import ATTEMPTS, ORDERS, add_shared_option, read_pools

from metareason.optimize.fitting import Aim, folds
from metareason.optimize.pool import Row
from metareason.optimize.replay import Replay, Runs, plain_vote, replay
from metareason.optimize.spending import fit_pool
from metareason.programs.core.policy import Policy

# The share of a vote of 16's tokens that is given to a fit as its `mean_tokens`.
SHARES = {"gsm8k_4omini_votes": 0.19, "math500_votes": 0.13, "aime_votes": 0.33, "contest_qwen3_votes": 0.42}


def measure(pool: list[Row], share: float) -> dict[str, Replay]:
    """Every rule on the same orders. A fit sees only the 16 samples of each problem that the optimizer would draw."""
    runs = Runs.of(pool, ORDERS, ATTEMPTS, seed=1)
    drawn = [replace(row, attempts=row.attempts[:ATTEMPTS]) for row in pool]
    fitted = defaultdict(list)
    for held_out in folds(pool):
        train, test = list(compress(drawn, ~held_out)), runs.where(held_out[runs.rows])
        whole = fmean(sum(each.tokens for each in row.attempts) for row in train)
        aims = {"no aim given": None, f"a share of {share}": share * whole, "a vote of 4's tokens": whole / 4}
        for name, tokens in aims.items():
            fitted[f"fitted, {name}"].append(replay(fit_pool(train, Aim(mean_tokens=tokens)).policy, test))
    return {
        "vote of 4": plain_vote(runs, 4),
        "vote of 16": plain_vote(runs, ATTEMPTS),
        "lead of 3": replay(Policy(order=("sample",), lead=3, weights={}), runs),
        "default, a lead of 2": replay(Policy(order=("sample",)), runs),
        **{name: Replay.joined(parts) for name, parts in fitted.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_shared_option(parser)
    parser.add_argument("--pools", nargs="+", choices=SHARES, default=list(SHARES), metavar="NAME")
    parser.add_argument("--by-model", action="store_true", help="fit each model of a pool apart")
    args = parser.parse_args()
    for name in args.pools:
        measured = [measure(pool, SHARES[name]) for pool in read_pools(args.shared, name, args.by_model)]
        rules = {rule: Replay.joined([each[rule] for each in measured]) for rule in measured[0]}
        whole = rules["vote of 16"]
        print(f"\n{name}, {len(whole.rows) // ORDERS:,} rows.\n")
        print("| rule | right, % | share of tokens | calibration error |\n|---|---|---|---|")
        for rule, ended in rules.items():
            tokens = ended.mean_tokens / whole.mean_tokens
            print(f"| {rule} | {100 * ended.accuracy:.2f} | {tokens:.3f} | {ended.calibration_error:.3f} |", flush=True)


if __name__ == "__main__":
    main()
