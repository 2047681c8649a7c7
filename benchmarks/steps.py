"""Measure the arithmetic check and the Game of 24 step check on recorded model outputs.

Usage: python benchmarks/steps.py [--shared DIR]
"""

import argparse
import gzip
import json
import time
from collections import Counter
from pathlib import Path

from metareason.metrics.checks.game24 import check_move, expression_fault
from metareason.metrics.steps import check_step

LABELLED = ("bigbench_mistake_arithmetic", "mr_gsm8k_errors", "processbench")


def read(shared: Path, name: str) -> list[dict]:
    with gzip.open(shared / "recorded" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / (whole or 1):.2%})"


def labelled_steps(shared: Path) -> None:
    print("| data | first wrong steps refuted | clean steps refuted | CPU ms a step |\n|---|---|---|---|")
    for name in LABELLED:
        wrong, clean = [], []
        for row in read(shared, name):
            first = row["first_wrong_step"]
            clean += row["steps"][:first]
            wrong += [] if first is None else [row["steps"][first]]
        start = time.process_time()
        cells = [share(sum(check_step(step).holds is False for step in steps), len(steps)) for steps in (wrong, clean)]
        each = 1000 * (time.process_time() - start) / (len(wrong) + len(clean))
        print(f"| {name} | {' | '.join(cells)} | {each:.2f} |")


def verdict(numbers: list[int], path: list[str]) -> str:
    check = check_move(numbers, path[-1], path[:-1])
    if check.holds:
        return "legal" if "left" in path[-1] else "legal, with no list of numbers left"
    if check.reason.startswith("An earlier step"):
        return "follows an illegal step"
    return "unreadable" if check.reason.startswith("No move") else "illegal"


def game24(shared: Path) -> None:
    proposed: Counter[str] = Counter()
    kept: Counter[str] = Counter()
    for row in read(shared, "game24_gpt4_tot_steps"):
        if row["step"] < 3:
            numbers = [int(number) for number in row["problem"].split()]
            proposed.update(verdict(numbers, path.splitlines()) for path in row["candidates"])
            kept.update(verdict(numbers, path.splitlines()) for path in row["selected"])
    print(f"\n| verdict on {proposed.total()} proposals | proposals | kept by GPT-4's ratings |\n|---|---|---|")
    for name, count in proposed.most_common():
        print(f"| {name} | {count} | {kept[name]} |")

    agree = total = 0
    for row in read(shared, "game24_gpt4_answers"):
        numbers = [int(number) for number in row["problem"].split()]
        for text, correct in zip(row["texts"], row["correct"], strict=True):
            answer = text.strip().rpartition("\n")[2]
            agree += (expression_fault(numbers, answer) is None) == bool(correct)
            total += 1
    print(f"\nFinal expressions judged as the published labels judge them: {share(agree, total)}")


def shared_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    default = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--shared", type=Path, default=default, metavar="DIR", help="default: ../shared")
    shared = parser.parse_args().shared
    if not (shared / "recorded").is_dir():
        parser.error(f"{shared} has no folder named recorded")
    return shared


def main() -> None:
    shared = shared_folder(__doc__)
    labelled_steps(shared)
    game24(shared)


if __name__ == "__main__":
    main()
