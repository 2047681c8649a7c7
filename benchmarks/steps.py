"""Measure the checks of arithmetic and algebra, and the Game of 24 step check on recorded model outputs.

Usage: python benchmarks/steps.py [--shared DIR]
"""

import argparse
import gzip
import json
import zlib
from collections import Counter
from pathlib import Path

from metareason.metrics import MathTask
from metareason.metrics.steps import check_equations
from metareason.metrics.steps.game24 import check_move, expression_fault

LABELLED = ("bigbench_mistake_arithmetic", "mr_gsm8k_errors", "processbench")


def read(shared: Path, name: str) -> list[dict]:
    with gzip.open(shared / "recorded" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / (whole or 1):.2%})"


def is_held_out(row: dict) -> bool:
    """A third of the problems, which were not read while the algebra checks were written."""
    return zlib.crc32(row["problem_id"].encode()) % 3 == 0


def labelled_steps(shared: Path) -> None:
    print("| data | checks | first wrong steps refuted | clean steps refuted |\n|---|---|---|---|")
    task = MathTask()
    for name in LABELLED:
        found: dict[str, list[tuple[bool, bool]]] = {"arithmetic": [], "all": [], "all, held-out third": []}
        for row in read(shared, name):
            first, steps = row["first_wrong_step"], row["steps"]
            for index, step in enumerate(steps[: None if first is None else first + 1]):
                refuted = task.check_step(step, [row["problem"], *steps[:index]]).holds is False
                found["arithmetic"].append((index == first, check_equations(step).holds is False))
                found["all"].append((index == first, refuted))
                if is_held_out(row):
                    found["all, held-out third"].append((index == first, refuted))
        for checks, pairs in found.items():
            groups = ([refuted for is_wrong, refuted in pairs if is_wrong == wrong] for wrong in (True, False))
            print(
                f"| {name} | {checks} | {' | '.join(share(sum(group), len(group)) for group in groups)} |", flush=True
            )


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
    parser.add_argument("--shared", type=Path, default=default, metavar="DIR", help="see docs/results.md")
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
