"""Measure spending policies on recorded samples. Each problem is scored by a policy that was fitted on others.

Usage: python benchmarks/spending.py [--shared DIR] [--pools NAME ...] [--by-model]
"""

import argparse
import gzip
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path
from statistics import fmean

from metareason.metrics import MathTask, equivalent
from metareason.optimize.fitting import Aim, folds
from metareason.optimize.pool import Row
from metareason.optimize.replay import Replay, Runs, plain_vote, replay
from metareason.optimize.spending import fit_pool
from metareason.programs.scaling.attempts import Attempt, respelled
from metareason.programs.scaling.policy import Policy

ORDERS, ATTEMPTS = 20, 16
# The share of a vote of 16's tokens on which to match it, and the points by which to beat a vote of 4.
TARGETS = {
    "gsm8k_4omini_votes": (0.19, 1.8),
    "math500_votes": (0.13, 0.4),
    "aime_votes": (0.33, 2.5),
    "contest_qwen3_votes": (0.42, 1.5),
}


def read(path: Path) -> Iterator[tuple[str, Row]]:
    """Each recorded row and its model, with its answers grouped and graded as a run's would be."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            samples = zip(row["answers"], row["tokens"], strict=True)
            attempts = [Attempt("sample", answer, tokens, {"length": math.log1p(tokens)}) for answer, tokens in samples]
            attempts = respelled(attempts, MathTask())
            golds = {row["gold"], row.get("source_gold", row["gold"])}
            answers = {each.answer for each in attempts if each.answer}
            right = [answer for answer in answers if answer in golds or equivalent(row["gold"], answer)]
            yield row["model"], Row(row["problem_id"], attempts, right)


def measure(pool: list[Row], share: float) -> dict[str, Replay]:
    """Every rule on the same orders. A fit sees only the 16 samples of each problem that the optimizer would draw."""
    runs = Runs.of(pool, ORDERS, ATTEMPTS, seed=1)
    drawn = [replace(row, attempts=row.attempts[:ATTEMPTS]) for row in pool]
    fitted = defaultdict(list)
    for held_out in folds(pool):
        train, test = list(compress(drawn, ~held_out)), runs.where(held_out[runs.rows])
        whole = fmean(sum(each.tokens for each in row.attempts) for row in train)
        aims = {"no aim given": None, "the target's share": share * whole, "a vote of 4's tokens": whole / 4}
        for name, tokens in aims.items():
            fitted[f"fitted, {name}"].append(replay(fit_pool(train, Aim(mean_tokens=tokens)).policy, test))
    return {
        "vote of 4": plain_vote(runs, 4),
        "vote of 16": plain_vote(runs, ATTEMPTS),
        "lead of 2": replay(Policy(order=("sample",), weights={}), runs),
        "lead of 3": replay(Policy(order=("sample",), lead=3, weights={}), runs),
        "default": replay(Policy(order=("sample",)), runs),
        **{name: Replay.joined(parts) for name, parts in fitted.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--shared", type=Path, default=default, metavar="DIR", help="see docs/results.md")
    parser.add_argument("--pools", nargs="+", choices=TARGETS, default=list(TARGETS), metavar="NAME")
    parser.add_argument("--by-model", action="store_true", help="fit each model of a pool apart")
    args = parser.parse_args()
    if not (args.shared / "recorded").is_dir():
        parser.error(f"{args.shared} has no folder named recorded")
    for name in args.pools:
        (share, points), groups = TARGETS[name], defaultdict(list)
        for model, row in read(args.shared / "recorded" / f"{name}.jsonl.gz"):
            groups[model if args.by_model else ""].append(row)
        measured = [measure(pool, share) for pool in groups.values()]
        rules = {rule: Replay.joined([each[rule] for each in measured]) for rule in measured[0]}
        whole, four = rules["vote of 16"], rules["vote of 4"]
        print(f"\n{name}, {len(whole.rows) // ORDERS:,} rows. Targets:", end=" ")
        print(f"{100 * whole.accuracy - 0.5:.2f} on {share}, and {100 * four.accuracy + points:.2f} on 0.25.\n")
        print("| rule | right, % | share of tokens | calibration error |\n|---|---|---|---|")
        for rule, ended in rules.items():
            tokens = ended.mean_tokens / whole.mean_tokens
            print(f"| {rule} | {100 * ended.accuracy:.2f} | {tokens:.3f} | {ended.calibration_error:.3f} |", flush=True)


if __name__ == "__main__":
    main()
