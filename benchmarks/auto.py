"""`auto`, before and after `--optimizer spending`, against `cot-sc` and greedy `cot` on MATH-500.

Usage: python benchmarks/auto.py
       python benchmarks/auto.py --draw --model NAME [--attempts N] [--data-dir DIR] [--records FILE]

It fits and scores by replaying the kept attempts, and needs no model or data. `--draw` first makes those that the
records lack. They hold no text of a problem.
"""

import argparse
import json
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dspy
from auto_table import BASELINES, finished, print_table
from papers import append, model_with, read

import metareason as mr
from metareason.cli.model_options import add_model_options, build_model
from metareason.data import load
from metareason.metrics import accuracy
from metareason.programs.baselines import CoT
from metareason.programs.core.attempts import Attempt
from metareason.runtime.scope import within

RECORDS = Path(__file__).parent / "records" / "auto.jsonl"
PROBLEMS = {"train": 20, "test": 60}
# With the three that it shares with `auto`, `cot-sc` has its default of five samples.
WAYS = ("sample", "reread", "free", "sample", "sample", "program", "cot-sc", "cot-sc")


def attempts_of(way: str, draw: int, example: dspy.Example) -> Iterator[Attempt]:
    """One attempt. A sample is also kept as `cot-sc` has it, with no checks or repair: the cache serves both."""
    inputs = {"problem": example.problem, "task": example.task}
    with within(branch=(draw,) if draw else ()):
        if way not in BASELINES:
            yield from mr.Auto(1, ways=[way])(**inputs).attempts
        if way in (*BASELINES, "sample"):
            name, program = ("cot", CoT()) if way == "cot" else ("cot-sc", mr.SelfConsistency(1))
            result = program(**inputs)
            yield Attempt(name, result.answer, result.usage.tokens)


def graded(attempt: Attempt, example: dspy.Example) -> dict[str, Any]:
    answers = filter(None, (attempt.answer, attempt.withdrawn))
    right = [answer for answer in answers if accuracy(example, dspy.Prediction(answer=answer))]
    return {"attempt": asdict(attempt), "right": right}


def draw_missing(args: argparse.Namespace) -> None:
    model, greedy = build_model(args), model_with(args, temperature=0)
    kept = [row for row in read(args.records) if row["model"] == model.model]
    done = {(row["id"], row["attempt"]["way"], row["draw"]) for row in kept}
    problems = []
    for split, count in PROBLEMS.items():
        examples = load("math500", split, args.data_dir)
        random.Random(0).shuffle(examples)
        problems += [(split, example) for example in examples[:count]]

    def make(way: str, draw: int, split: str, example: dspy.Example) -> list[dict[str, Any]]:
        with dspy.context(lm=greedy if way == "cot" else model):
            place = {"model": model.model, "split": split, "id": example.id, "draw": draw}
            return [place | graded(attempt, example) for attempt in attempts_of(way, draw, example)]

    pool = ThreadPoolExecutor(args.concurrency)
    asked = [
        pool.submit(make, way, draw, split, example)
        for draw, way in [(0, "cot"), *enumerate(WAYS[: args.attempts])]
        for split, example in problems
        if (example.id, way, draw) not in done and (way, split) != ("cot", "train")
    ]
    try:
        for future in as_completed(asked):
            append(args.records, "\n".join(map(json.dumps, future.result())))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draw", action="store_true", help="make the attempts that the records lack")
    add_model_options(parser)
    parser.add_argument("--attempts", type=int, help="draw only the first N attempts at each problem")
    parser.add_argument("--data-dir")
    parser.add_argument("--records", type=Path, default=RECORDS)
    args = parser.parse_args()
    if args.draw:
        draw_missing(args)
    records = read(args.records)
    for model in sorted({each["model"] for each in records}):
        print(f"\n{model}")
        print_table(finished([each for each in records if each["model"] == model], PROBLEMS))


if __name__ == "__main__":
    main()
