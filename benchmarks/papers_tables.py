"""The tables of `papers.py`, from its records."""

import math
from collections import Counter, defaultdict
from itertools import product
from statistics import fmean

from kept import Row

from metareason.evaluate.statistics import clustered_difference

BASELINES = ("cot", "cot-sc", "workflow", "react", "random moves")
REPEATING = "com, every methodology repeated"  # Its records are of a release whose every prompt held them all.
METHODS = ("mdtoc", "com", REPEATING)


def by_problem(rows: list[Row], arm: str) -> dict[str, list[Row]]:
    draws = defaultdict(list)
    for row in rows:
        if row["arm"] == arm:
            draws[row["id"]].append(row)
    return draws


def mean_result(draws: list[Row]) -> dict[str, float]:
    """What an arm made of one problem."""
    result = {key: fmean(row.get(key, 0) for row in draws) for key in ("right", "f1", "tokens", "calls")}
    return result | {"no answer": all(row["answer"] is None for row in draws)}


def price(rows: list[Row], arm: str) -> float:
    """The mean tokens of a first draw. Later samples are drawn only for unsolved problems, so they would bias it."""
    return fmean([row["tokens"] for row in rows if (row["arm"], row["draw"]) == (arm, 0)] or [0])


def samples_to_match(rows: list[Row]) -> int:
    """As many samples as MDToC's mean tokens buy, rounded up. It is 1 until both have a price."""
    search, sample = price(rows, "mdtoc"), price(rows, "cot-sc")
    return math.ceil(search / sample) if search and sample else 1


def vote_results(rows: list[Row]) -> dict[str, dict[str, float]]:
    """The votes of `cot-sc` that are decided. The checker drops every wrong expression, so one right sample wins."""
    samples, results = samples_to_match(rows), {}
    tokens = samples * price(rows, "cot-sc")
    for problem, drawn in by_problem(rows, "cot-sc").items():
        draws = [row for row in drawn if row["draw"] < samples]
        right = any(row["right"] for row in draws)
        if right or len(draws) == samples:
            whole = {"right": right, "calls": samples, "tokens": tokens}
            results[problem] = mean_result(draws) | whole
    return results


def results_of(rows: list[Row], arm: str) -> dict[str, dict[str, float]]:
    if arm == "cot-sc":
        return vote_results(rows)
    return {problem: mean_result(draws) for problem, draws in by_problem(rows, arm).items()}


def difference(ours: dict[str, dict[str, float]], theirs: dict[str, dict[str, float]], score: str) -> str:
    """The paired difference in points and its 95% interval, over the problems that both arms have finished."""
    both = sorted(ours.keys() & theirs.keys())
    if not both:
        return ""
    scores = ([arm[problem][score] for problem in both] for arm in (ours, theirs))
    gain, low, high = (100 * value for value in clustered_difference(*scores, both))
    return f"{gain:+.0f} ({low:+.0f} to {high:+.0f})"


def token_ratio(ours: dict[str, dict[str, float]], theirs: dict[str, dict[str, float]]) -> str:
    """The mean tokens of two arms and their ratio, over the problems that both have finished."""
    both = ours.keys() & theirs.keys()
    if not both:
        return ""
    spent, rival = (fmean(arm[problem]["tokens"] for problem in both) for arm in (ours, theirs))
    return f"{spent:,.0f} against {rival:,.0f}, a ratio of {spent / rival:.2f}"


def print_table(benchmark: str, rows: list[Row]) -> None:
    """One line an arm, then the papers' methods against each of the others, then what their roles did."""
    arms = {arm: results for arm in sorted({row["arm"] for row in rows}) if (results := results_of(rows, arm))}
    score = "f1" if benchmark == "hotpotqa" else "right"
    print("| program | right | F1 | no answer | calls | tokens |\n|---|---|---|---|---|---|")
    for arm, results in arms.items():
        total = {key: sum(each[key] for each in results.values()) for key in next(iter(results.values()))}
        cells = [
            f"{total['right']:.3g} of {len(results)}",
            f"{total['f1'] / len(results):.2f}" if score == "f1" else "",
            f"{total['no answer']:.0f}",
            f"{total['calls'] / len(results):.1f}",
            f"{total['tokens'] / len(results):,.0f}",
        ]
        print(f"| {arm} | {' | '.join(cells)} |")
    print()
    for method, rival in product(arms, arms):
        if method in METHODS and rival in BASELINES:
            print(f"{method} less {rival}, in points: {difference(arms[method], arms[rival], score)}")
    if "com" in arms and REPEATING in arms:
        print(f"com less {REPEATING}, in points: {difference(arms['com'], arms[REPEATING], score)}")
        print(f"com against {REPEATING}, in tokens: {token_ratio(arms['com'], arms[REPEATING])}")
    for arm in sorted(arms):
        if counts := sum((Counter(row["roles"]) for row in rows if row["arm"] == arm), Counter()):
            print(f"{arm}:", ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items())))


def print_tables(rows: list[Row]) -> None:
    groups = defaultdict(list)
    for row in rows:
        groups[row["benchmark"], row["split"], row["model"]].append(row)
    for (benchmark, split, model), own in sorted(groups.items()):
        print(f"\n{benchmark}, {split} problems, {model}. Calls and tokens are those of a mean problem.\n")
        print_table(benchmark, own)
