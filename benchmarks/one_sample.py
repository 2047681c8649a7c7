"""One sample with and without the repair of its false equations, on MATH-500.

Usage: python benchmarks/one_sample.py
       python benchmarks/one_sample.py --draw --model NAME [--problems N] [--data-dir DIR] [--records FILE]

It reads the kept attempts, its own and those of `auto.py`, and needs no model or data. `--draw` first makes those that
the records lack, at problems that no other benchmark here has used.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import auto
from kept import FOLDER, Row, read

from metareason.cli.model_options import add_model_options
from metareason.evaluate.statistics import clustered_difference


def pairs_in(rows: list[Row]) -> list[tuple[Row, Row]]:
    """Each test sample as `auto` repaired it, and as it was written."""
    by_draw = defaultdict(dict)
    for row in rows:
        if row["split"] == "test":
            by_draw[row["id"], row["draw"]][row["attempt"]["way"]] = row
    return [(ways["sample"], ways["cot-sc"]) for ways in by_draw.values() if {"sample", "cot-sc"} <= ways.keys()]


def is_right(row: Row) -> bool:
    return row["attempt"]["answer"] in row["right"]


def print_line(name: str, pairs: list[tuple[Row, Row]]) -> None:
    """A problem counts once, however many samples it has."""
    by_problem = defaultdict(list)
    for pair in pairs:
        by_problem[pair[0]["id"]].append(pair)

    def means(side: int, value) -> list[float]:
        return [fmean(value(pair[side]) for pair in own) for own in by_problem.values()]

    repaired, plain = means(0, is_right), means(1, is_right)
    gain, low, high = (100 * value for value in clustered_difference(repaired, plain, list(by_problem)))
    tokens = [fmean(means(side, lambda row: row["attempt"]["tokens"])) for side in (1, 0)]
    refuted = sum(bool({"refuted", "repaired"} & after["attempt"]["signals"].keys()) for after, _ in pairs)
    changes = [is_right(after) - is_right(before) for after, before in pairs]
    cells = [
        f"{name}: {len(by_problem)} problems, {len(pairs)} samples",
        f"{100 * fmean(plain):.1f}, on {tokens[0]:,.0f}",
        f"{100 * fmean(repaired):.1f}, on {tokens[1]:,.0f}",
        f"{gain:+.1f} ({low:+.1f} to {high:+.1f})",
        f"{refuted}, {changes.count(1)}, {changes.count(-1)}",
    ]
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draw", action="store_true", help="make the attempts that the records lack")
    add_model_options(parser)
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--data-dir")
    parser.add_argument("--records", type=Path, default=FOLDER / "one_sample.jsonl")
    args = parser.parse_args()
    if args.draw:
        used = auto.PROBLEMS["test"]
        problems = auto.problems_of("test", args.data_dir)[used : used + args.problems]
        auto.draw_missing([auto.Wanted("sample", 0, "test", example) for example in problems], args)
    own, earlier = read(args.records), read(auto.RECORDS)
    for model in sorted({row["model"] for row in own}):
        new, old = (pairs_in([row for row in rows if row["model"] == model]) for rows in (own, earlier))
        print(f"\n{model}\n")
        print("| problems | right without repair, %, on tokens | with it | points gained | refuted, mended, spoiled |")
        print("|---|---|---|---|---|")
        for name, pairs in {"its own": new, "those of `auto.py`": old, "together": new + old}.items():
            if pairs:
                print_line(name, pairs)


if __name__ == "__main__":
    main()
