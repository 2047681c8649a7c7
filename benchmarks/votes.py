"""Measure when a vote stops sampling, beside Adaptive-Consistency, on recorded answers in their recorded order.

Usage: python benchmarks/votes.py [--shared DIR]
"""

import argparse
import gzip
import json
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from metareason.metrics import equivalent, vote

CAP = 40
Answers = list[str | None]
Rule = Callable[[Answers], tuple[str | None, bool]]  # The leading answer, and whether to stop.


def ours(answers: Answers) -> tuple[str | None, bool]:
    count = vote(answers)
    return count.winner, count.settled


def beta_rule(counts: Counter) -> tuple[str | None, bool]:
    """The default rule of Aggarwal et al. (2023): stop when P(p > 1/2) is 0.95 under Beta(first + 1, second + 1).

    For whole counts their integral is this binomial sum.
    """
    (leader, first), (_, second) = [*counts.most_common(2), (None, 0), (None, 0)][:2]
    n = first + second + 1
    return leader, sum(math.comb(n, k) for k in range(first + 1)) / 2**n >= 0.95


RULES: dict[str, Rule] = {
    "settled": ours,
    "Adaptive-Consistency": lambda answers: beta_rule(Counter(answers)),  # Their package counts strings.
    "its rule on our groups": lambda answers: beta_rule(Counter(vote(answers).tally)),
}


def sample(rule: Rule, answers: Answers) -> tuple[str | None, int]:
    for used in range(1, len(answers) + 1):
        winner, stop = rule(answers[:used])
        if stop:
            break
    return winner, used


def milliseconds(answers: Answers) -> float:
    start = time.perf_counter()
    vote(answers)
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--shared", type=Path, default=default, metavar="DIR", help="see docs/results.md")
    shared = parser.parse_args().shared
    if not (shared / "recorded").is_dir():
        parser.error(f"{shared} has no folder named recorded")
    print(f"| data | rule | mean samples | right on stopping | right with all {CAP} |\n|---|---|---|---|---|")
    repeats = []
    for name in ("math500_votes", "aime_votes"):
        with gzip.open(shared / "recorded" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
            rows = [(row["gold"], row["answers"][:CAP]) for row in map(json.loads, lines)]
        for label, rule in RULES.items():
            used = early = full = 0
            for gold, answers in rows:
                winner, samples = sample(rule, answers)
                used += samples
                early += equivalent(gold, winner)
                full += equivalent(gold, rule(answers)[0])
                if rule is ours:
                    repeats.append(milliseconds(answers))
            shares = " | ".join(f"{right} ({right / len(rows):.2%})" for right in (early, full))
            print(f"| {name}, {len(rows)} votes | {label} | {used / len(rows):.2f} | {shares} |", flush=True)
    median, slow = statistics.median(repeats), statistics.quantiles(repeats, n=100)[-1]
    print(f"\nA repeated vote on {CAP} answers: median {median:.3f} ms, 99th percentile {slow:.3f} ms.")


if __name__ == "__main__":
    main()
