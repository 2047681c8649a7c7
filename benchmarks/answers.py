"""Measure answer extraction and equality beside math-verify, on labelled cases and recorded model outputs.

Usage: python benchmarks/answers.py [--shared DIR] [--show]
"""

import argparse
import gzip
import json
import logging
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import math_verify

from metareason.metrics import Grade, MathTask, equivalent, extract_answer

SOLUTIONS = ("gsm8k_chat", "math500_gpt4", "gsm8k_gpt3", "math_qwen_8samples")
Row = tuple[str, str, bool]  # The gold answer, the text to judge, and its label.


def read_rows(path: Path) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def solutions(shared: Path, name: str) -> list[Row]:
    rows = read_rows(shared / "recorded" / f"{name}.jsonl.gz")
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


def count_grades(name: str, answers: list[tuple[str, str | None]]) -> None:
    grades = Counter(MathTask().grade(gold, answer) for gold, answer in answers)
    print(f"{name}: of {len(answers)},", ", ".join(f"{grades[grade]} {grade}" for grade in Grade), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--shared", type=Path, default=default, metavar="DIR", help="see docs/results.md")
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
    cases = [(row["gold"], row["answer"], row["equal"]) for row in read_rows(args.shared / "cases" / "grading.jsonl")]
    hard = read_rows(args.shared / "recorded" / "hardverify.jsonl.gz")
    short_answers = {
        "grading cases": cases,
        "hardverify, right": [(row["gold"], row["right"], True) for row in hard],
        "hardverify, wrong": [(row["gold"], row["wrong"], False) for row in hard],
    }
    for name, rows in short_answers.items():
        measure(name, "metareason", equivalent, rows, args.show)
        measure(name, "math-verify", peer_on_short_answer, rows, False)
    replies = [(row["gold"], row["text"], row["equal"]) for row in read_rows(args.shared / "cases" / "replies.jsonl")]
    measure("reply cases", "metareason", ours, replies, args.show)
    measure("reply cases", "math-verify", peer, replies, False)
    for name in SOLUTIONS:
        rows = solutions(args.shared, name)
        measure(name, "metareason", ours, rows, args.show)
        measure(name, "math-verify", peer, rows, False)

    print()
    count_grades("hardverify, right", [(row["gold"], row["right"]) for row in hard])
    olympiad = read_rows(args.shared / "recorded" / "omni_frontier.jsonl.gz")
    count_grades("omni_frontier", [(row["gold"], extract_answer(row["text"])) for row in olympiad])
    print(f"omni_frontier: math-verify accepts {sum(peer(row['gold'], row['text']) for row in olympiad)}")


if __name__ == "__main__":
    main()
