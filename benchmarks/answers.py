"""Measure answer extraction and equality beside math-verify, on labelled cases and recorded model outputs.

Usage: python benchmarks/answers.py [--shared DIR] [--show]
"""

import argparse
import gzip
import json
import logging
import time
from collections.abc import Callable
from pathlib import Path

import math_verify

from metareason.metrics import MathTask, equivalent, extract_answer

SOLUTIONS = ("gsm8k_chat", "math500_gpt4", "gsm8k_gpt3", "math_qwen_8samples")
Row = tuple[str, str, bool]  # The gold answer, the text to judge, and its label.


def solutions(shared: Path, name: str) -> list[Row]:
    with gzip.open(shared / "recorded" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    if "texts" in rows[0]:
        return [(row["gold"], *sample) for row in rows for sample in zip(row["texts"], row["correct"], strict=True)]
    return [(row["gold"], row["text"], row["correct"]) for row in rows if row["correct"] is not None]


def ours(gold: str, text: str) -> bool:
    return equivalent(gold, extract_answer(text))


def peer(gold: str, text: str) -> bool:
    # math-verify reads a bare answer properly only inside a box.
    return math_verify.verify(math_verify.parse(rf"\boxed{{{gold}}}"), math_verify.parse(text))


def peer_on_short_answer(gold: str, answer: str) -> bool:
    return peer(gold, rf"\boxed{{{answer}}}")


def measure(name: str, grader: str, judge: Callable[[str, str], bool], rows: list[Row], show: bool) -> None:
    start = time.perf_counter()
    missed = [(gold, text, label) for gold, text, label in rows if judge(gold, text) != bool(label)]
    each = 1000 * (time.perf_counter() - start) / len(rows)
    agreed, accepted = len(rows) - len(missed), sum(not label for _, _, label in missed)
    cells = f"{agreed} of {len(rows)} ({agreed / len(rows):.2%}) | {accepted} | {len(missed) - accepted}"
    print(f"| {name} | {grader} | {cells} | {each:.2f} |", flush=True)
    for gold, text, label in missed if show else []:
        print(f"    labelled {bool(label)}, gold {gold!r}, text ending {text[-150:]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--shared", type=Path, default=default, metavar="DIR", help="default: ../shared")
    parser.add_argument("--show", action="store_true", help="list the rows on which metareason and the label differ")
    args = parser.parse_args()
    if not (args.shared / "recorded").is_dir():
        parser.error(f"{args.shared} has no folder named recorded")
    logging.getLogger("math_verify").setLevel(logging.CRITICAL)

    start = time.perf_counter()
    verdict = MathTask().grade("5", "5^{5^{5^{5^5}}}")
    print(f"A tower of powers is {verdict} after {time.perf_counter() - start:.2f} s, with the worker's start.\n")

    print("| data | grader | agrees with the label | accepts, label wrong | rejects, label right | ms a row |")
    print("|---|---|---|---|---|---|")
    lines = (args.shared / "cases" / "grading.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [(row["gold"], row["answer"], row["equal"]) for row in map(json.loads, lines)]
    measure("grading cases", "metareason", equivalent, cases, args.show)
    measure("grading cases", "math-verify", peer_on_short_answer, cases, False)
    for name in SOLUTIONS:
        rows = solutions(args.shared, name)
        measure(name, "metareason", ours, rows, args.show)
        measure(name, "math-verify", peer, rows, False)


if __name__ == "__main__":
    main()
