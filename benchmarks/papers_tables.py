"""The tables of `papers.py`, from its records."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

from metareason.evaluate.statistics import clustered_difference

Row = dict[str, Any]
BASELINES = {"game24": "cot-sc", "hotpotqa": "cot", "math500": "cot"}


def result_of(arm: str, draws: list[Row]) -> dict[str, float]:
    """What an arm made of one problem."""
    result = {key: fmean(row.get(key, 0) for row in draws) for key in ("right", "f1", "tokens", "calls")}
    result["no answer"] = all(row["answer"] is None for row in draws)
    if arm == "cot-sc":  # Its vote drops every expression that the checker refuses, so one right sample wins it.
        result |= {"right": any(row["right"] for row in draws)}
        result |= {key: sum(row[key] for row in draws) for key in ("tokens", "calls")}
    return result


def print_table(benchmark: str, rows: list[Row]) -> None:
    """One line an arm. A difference is over the problems that both arms have finished."""
    draws: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        draws[row["arm"]][row["id"]].append(row)
    arms = {arm: {key: result_of(arm, own) for key, own in problems.items()} for arm, problems in draws.items()}
    score, baseline = "f1" if benchmark == "hotpotqa" else "right", BASELINES[benchmark]
    heads = ["program", "right", "F1", f"points above {baseline}", "no answer", "calls", "tokens"]
    print(f"| {' | '.join(heads)} |\n" + "|---" * len(heads) + "|")
    for arm, results in sorted(arms.items()):
        total = {key: sum(each[key] for each in results.values()) for key in next(iter(results.values()))}
        both = [key for key in results if key in arms.get(baseline, ()) and arm != baseline]
        ours, theirs = ([arms[name][key][score] for key in both] for name in (arm, baseline))
        gain, low, high = (100 * value for value in clustered_difference(ours, theirs, both))
        cells = [
            f"{total['right']:.3g} of {len(results)}",
            f"{total['f1'] / len(results):.2f}" if score == "f1" else "",
            f"{gain:+.0f} ({low:+.0f} to {high:+.0f})" if both else "",
            f"{total['no answer']:.0f}",
            f"{total['calls'] / len(results):.1f}",
            f"{total['tokens'] / len(results):,.0f}",
        ]
        print(f"| {arm} | {' | '.join(cells)} |")
    for arm in sorted(arms):
        if counts := sum((Counter(row["roles"]) for row in rows if row["arm"] == arm), Counter()):
            print(f"\n{arm}:", ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items())))


def print_tables(rows: list[Row]) -> None:
    groups = defaultdict(list)
    for row in rows:
        groups[row["benchmark"], row["split"], row["model"]].append(row)
    for (benchmark, split, model), own in sorted(groups.items()):
        print(f"\n{benchmark}, {split} problems, {model}. Calls and tokens are those of a mean problem.\n")
        print_table(benchmark, own)
