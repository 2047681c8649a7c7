"""`auto`, before and after `--optimizer spending`, against `cot-sc` and greedy `cot` on MATH-500.

Usage: python benchmarks/auto.py
       python benchmarks/auto.py --draw --model NAME [--attempts N] [--data-dir DIR] [--records FILE]

It fits and scores by replaying the kept attempts, and needs no model or data. `--draw` first makes those that the
records lack. They hold no text of a problem.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import dspy
from auto_table import BASELINES, finished, print_table
from kept import FOLDER, Row, append, read, shuffled

import metareason as mr
from metareason.cli.model_options import add_model_options, build_model
from metareason.data import load
from metareason.evaluate.loop import as_finished
from metareason.evaluate.problems import Caller
from metareason.evaluate.records import Outcome
from metareason.evaluate.solving import Solver
from metareason.programs.baselines import CoT
from metareason.programs.core.attempts import Attempt

RECORDS = FOLDER / "auto.jsonl"
PROBLEMS = {"train": 20, "test": 60}
# With the three that it shares with `auto`, `cot-sc` has its default of five samples.
WAYS = ("sample", "reread", "free", "sample", "sample", "program", "cot-sc", "cot-sc")


class Wanted(NamedTuple):
    """One attempt to draw."""

    way: str
    draw: int
    split: str
    example: dspy.Example


def problems_of(split: str, data_dir: str | None) -> list[dspy.Example]:
    return shuffled(load("math500", split, data_dir))


def programs_for(way: str) -> dict[str, dspy.Module]:
    """A sample is also kept as `cot-sc` has it, with no checks or repair: the cache serves both."""
    if way in BASELINES:
        return {way: CoT() if way == "cot" else mr.SelfConsistency(1)}
    return {way: mr.Auto(1, ways=[way])} | (programs_for("cot-sc") if way == "sample" else {})


def draw_missing(wanted: list[Wanted], args: argparse.Namespace) -> None:
    model, greedy = build_model(args), build_model(argparse.Namespace(**vars(args) | {"temperature": 0}))
    kept = [row for row in read(args.records) if row["model"] == model.model]
    done = {(row["id"], row["attempt"]["way"], row["draw"]) for row in kept}

    def make(each: Wanted) -> list[Row]:
        rows = []
        for way, program in programs_for(each.way).items():
            with dspy.context(lm=greedy if way == "cot" else model):
                record = Solver(Caller(program))(each.example, (each.draw, 0))
            if record.exception:
                raise record.exception
            attempt = Attempt(way, record.answer, record.usage.tokens)
            if way not in BASELINES:
                [attempt] = record.prediction.attempts
            fields = {name: getattr(attempt, name) for name in ("way", "answer", "tokens", "signals", "withdrawn")}
            right = [attempt.answer] if record.outcome is Outcome.RIGHT else []
            place = {"model": model.model, "split": each.split, "id": record.id, "draw": each.draw}
            rows.append(place | {"attempt": fields, "right": right})
        return rows

    missing = [each for each in wanted if (each.example.id, each.way, each.draw) not in done]
    for rows in as_finished(make, missing, args.concurrency):
        append(args.records, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draw", action="store_true", help="make the attempts that the records lack")
    add_model_options(parser)
    parser.add_argument("--attempts", type=int, help="draw only the first N attempts at each problem")
    parser.add_argument("--data-dir")
    parser.add_argument("--records", type=Path, default=RECORDS)
    args = parser.parse_args()
    if args.draw:
        problems = {split: problems_of(split, args.data_dir)[:count] for split, count in PROBLEMS.items()}
        wanted = [Wanted("cot", 0, "test", example) for example in problems["test"]]
        for draw, way in enumerate(WAYS[: args.attempts]):
            wanted += [Wanted(way, draw, split, example) for split in problems for example in problems[split]]
        draw_missing(wanted, args)
    records = read(args.records)
    for model in sorted({each["model"] for each in records}):
        print(f"\n{model}")
        print_table(finished([each for each in records if each["model"] == model], PROBLEMS))


if __name__ == "__main__":
    main()
