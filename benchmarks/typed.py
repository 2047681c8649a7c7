"""`Auto(signature)` beside `dspy.ChainOfThought`, on a classification and on an extraction into a Pydantic model.

Usage: python benchmarks/typed.py
       python benchmarks/typed.py banking77|orders --model NAME [--arms NAME ...] [--problems N] [--split train]
                                  [--banking77 DIR] [--records FILE] [--traces FILE]

With no benchmark it prints the table from the kept records, and needs no model or data. Each result is appended to the
records as it finishes, and is not asked for again. The records hold no text of a problem; the traces do.

`banking77` has 50 rows of 10 intents, all drawn by seed from DIR/test.jsonl.gz, whose rows have `id`, `text` and
`intent`. `orders` has 50 short documents that `orders.py` writes. An order is right only if every field is.
"""

import argparse
import gzip
import json
import random
from pathlib import Path
from statistics import fmean
from typing import Literal

import dspy
from kept import FOLDER, Row, append, read
from orders import ReadOrder, write_orders

import metareason as mr
from metareason.cli.model_options import add_model_options, build_model
from metareason.evaluate.loop import as_finished
from metareason.evaluate.statistics import paired_difference
from metareason.runtime.budget import Meter
from metareason.runtime.errors import CutOffError
from metareason.runtime.metering import every_call_metered

RECORDS = FOLDER / "typed.jsonl"
BENCHMARKS = ("banking77", "orders")
OURS, STOCK = "auto", "chain-of-thought"
PROBLEMS, INTENTS = 50, 10
# The limit on tokens ends replies that go round in circles.
SAMPLING = {OURS: {"max_tokens": 512}, STOCK: {"max_tokens": 512, "temperature": 0}}

Benchmark = tuple[type[dspy.Signature], list[dspy.Example]]


def banking77(folder: Path, split: str) -> Benchmark:
    with gzip.open(folder / f"{split}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = sorted(map(json.loads, lines), key=lambda row: row["id"])
    intents = sorted(random.Random(0).sample(sorted({row["intent"] for row in rows}), INTENTS))
    chosen = random.Random(0).sample([row for row in rows if row["intent"] in intents], PROBLEMS)
    fields = {"text": (str, dspy.InputField()), "intent": (Literal[tuple(intents)], dspy.OutputField())}
    signature = dspy.Signature(fields, "Classify the intent of a bank customer's message.")
    return signature, [dspy.Example(**row).with_inputs("text") for row in chosen]


def measure(args: argparse.Namespace) -> None:
    if args.benchmark == "banking77":
        signature, examples = banking77(args.banking77, args.split)
    else:
        signature, examples = ReadOrder, write_orders(args.split, PROBLEMS)
    [output] = signature.output_fields
    models = {arm: build_model(argparse.Namespace(**vars(args) | SAMPLING[arm])) for arm in args.arms}
    setting = {"model": models[args.arms[0]].model, "benchmark": args.benchmark, "split": args.split}
    done = {(row["id"], row["arm"]) for row in read(args.records) if setting.items() <= row.items()}

    def solve(wanted: tuple[dspy.Example, str]) -> tuple[Row, Row]:
        example, arm = wanted
        program = mr.Auto(signature=signature) if arm == OURS else dspy.ChainOfThought(signature)
        with dspy.context(lm=models[arm]), every_call_metered(), Meter().running() as meter:
            try:
                prediction = program(**example.inputs())
            except (dspy.AdapterParseError, CutOffError) as error:
                prediction = dspy.Prediction(error=str(error))
        row = {
            "arm": arm,
            "id": example.id,
            "answered": prediction.get(output) is not None,
            "right": prediction.get(output) == example[output],
            "calls": meter.usage.calls,
            "prompt_tokens": meter.usage.prompt_tokens,
            "completion_tokens": meter.usage.completion_tokens,
        }
        return setting | row, row | {"example": str(example), "prediction": str(prediction)}

    every = [(example, arm) for arm in args.arms for example in examples[: args.problems]]
    missing = [(example, arm) for example, arm in every if (example.id, arm) not in done]
    for row, trace in as_finished(solve, missing, args.concurrency):
        append(args.records, [row])
        if args.traces:
            append(args.traces, [trace])


def gain(rows: list[Row], stock: list[Row]) -> str:
    """The points gained over the stock program on the problems that both have finished, with the paired interval."""
    was_right = {row["id"]: row["right"] for row in stock}
    pairs = [(row["right"], was_right[row["id"]]) for row in rows if row["id"] in was_right]
    if not pairs:
        return ""
    difference, low, high = (100 * each for each in paired_difference(*zip(*pairs, strict=True)))
    return f"{difference:+.0f} ({low:+.0f} to {high:+.0f})"


def print_table(records: list[Row]) -> None:
    print("| benchmark | program | right | points gained | no answer | calls a row | tokens read | tokens written |")
    print("|---|---|---|---|---|---|---|---|")
    for benchmark in BENCHMARKS:
        arms = {arm: [row for row in records if (row["benchmark"], row["arm"]) == (benchmark, arm)] for arm in SAMPLING}
        for arm, rows in arms.items():
            if not rows:
                continue
            cells = [
                f"{sum(row['right'] for row in rows)} of {len(rows)}",
                gain(rows, arms[STOCK]) if arm == OURS else "",
                str(sum(not row["answered"] for row in rows)),
                f"{fmean(row['calls'] for row in rows):.2f}",
                f"{fmean(row['prompt_tokens'] for row in rows):.0f}",
                f"{fmean(row['completion_tokens'] for row in rows):.0f}",
            ]
            print(f"| {benchmark} | {arm} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", nargs="?", choices=BENCHMARKS)
    add_model_options(parser)
    parser.add_argument("--arms", nargs="+", choices=SAMPLING, default=list(SAMPLING), help="only these programs")
    parser.add_argument("--split", choices=("test", "train"), default="test")
    parser.add_argument("--problems", type=int, help="only the first N problems")
    parser.add_argument("--banking77", type=Path, metavar="DIR", help="the folder of that data set's files")
    parser.add_argument("--records", type=Path, default=RECORDS)
    parser.add_argument("--traces", type=Path, help="a file for every example and prediction")
    args = parser.parse_args()
    if args.benchmark == "banking77" and not args.banking77:
        parser.error("give the data's folder with --banking77")
    if args.benchmark:
        measure(args)
    records = read(args.records)
    for model, split in sorted({(row["model"], row["split"]) for row in records}):
        print(f"\n{model}, {split} rows")
        print_table([row for row in records if (row["model"], row["split"]) == (model, split)])


if __name__ == "__main__":
    main()
