"""The tables of `compiling.py`."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from kept import Row

from metareason.evaluate.report.confidence import accuracy_of_surest
from metareason.evaluate.statistics import clustered_difference

HEADINGS = [
    "program",
    "right",
    "with a factor of 100 forgiven",
    "tokens",
    "surer half, %",
    "ours less this",
    "compiling",
]


def print_tables(rows: list[Row], arms: Mapping[str, Sequence[str]]) -> None:
    """A table for each model and benchmark. Its first arm is ours, and is compared with each of the others."""
    for model, benchmark in sorted({(row["model"], row["benchmark"]) for row in rows}):
        own = [row for row in rows if (row["model"], row["benchmark"]) == (model, benchmark)]
        ours = [row for row in own if row["arm"] == arms[benchmark][0] and "id" in row]
        print(f"\n{benchmark}, {model}\n\n| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
        for arm in arms[benchmark]:
            results = [row for row in own if row["arm"] == arm and "id" in row]
            compiled = [row for row in own if row["arm"] == arm and "id" not in row]
            if results or compiled:
                gain = "" if arm == arms[benchmark][0] else points_gained(ours, results)
                cells = [arm, *scores(results, benchmark), gain, "".join(map(compiling, compiled))]
                print(f"| {' | '.join(cells)} |")


def scores(results: list[Row], benchmark: str) -> list[str]:
    if not results:
        return [""] * 4
    count = len(results)
    right, forgiven = sum(row["right"] for row in results), sum(row["right"] or row["scaled"] for row in results)
    guesses = [(row["confidence"] or 0, row["right"]) for row in results]
    has_confidence = any(row["confidence"] for row in results)
    return [
        f"{right}/{count} = {right / count:.1%}",
        f"{forgiven / count:.1%}" if benchmark.startswith("formula") else "",
        f"{fmean(row['tokens'] for row in results):,.0f}",
        f"{100 * accuracy_of_surest(guesses, count / 2):.1f}" if has_confidence else "",
    ]


def points_gained(ours: list[Row], theirs: list[Row]) -> str:
    """On the rows that both have, with a 95% interval that is clustered by subject."""
    was_right = {row["id"]: row["right"] for row in theirs}
    both = [row for row in ours if row["id"] in was_right]
    if not both:
        return ""
    clusters = [row["subject"] or row["id"] for row in both]
    gap = clustered_difference([row["right"] for row in both], [was_right[row["id"]] for row in both], clusters)
    gain, low, high = (100 * value for value in gap)
    return f"{gain:+.1f} ({low:+.1f} to {high:+.1f})"


def compiling(row: Row) -> str:
    found = [f"{row['learner']}: {row['verdict']} on {row['held_out']}"] if row.get("learner") else []
    found += ["scored all the same"] if row.get("overruled") else []
    ended = ["gave up early"] if row.get("gave_up") else []
    return "; ".join([f"{row['rows']:,} rows, {row['tokens']:,} tokens", *found, *ended])
