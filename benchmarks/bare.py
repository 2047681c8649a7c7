"""`cot` against the bare model, which is asked only the problem and for a boxed answer. Both are greedy.

Usage: python benchmarks/bare.py [--model NAME] [--model-option KEY=VALUE] [--thinking LEVEL] [--problems N]
                                 [--data-dir DIR] [--label TEXT] [--records FILE]
       python benchmarks/bare.py --table

Each result is appended to the records as it finishes, and is not asked for again. `--table` needs no model or data.
A thinking model may loop when greedy, so with thinking on both arms keep its own sampling.
"""

import argparse
import json
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import dspy

from metareason.cli.model_options import add_model_options, build_model
from metareason.data import load
from metareason.metrics.answers.equality import Grade
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.errors import MetareasonError

RECORDS = Path(__file__).parent / "records" / "bare.jsonl"
REQUEST = "Work step by step, and put the final answer in \\boxed{}."
Record = dict[str, Any]


def bare(lm: dspy.LM, example: dspy.Example) -> Record:
    own = lm.copy()  # So that its history holds this request alone.
    own(f"{example.problem}\n\n{REQUEST}")
    response = own.history[-1]["response"]
    cut_off = response.finish_reason == "length"
    answer = None if cut_off else example.task.extract(response.text or "")
    return {"answer": answer, "tokens": response.usage.input_tokens + response.usage.output_tokens, "cut_off": cut_off}


def cot(lm: dspy.LM, example: dspy.Example) -> Record:
    with dspy.context(lm=lm):
        result = PROGRAMS["cot"]()(**example.inputs())
    return {"answer": result.answer, "tokens": result.usage.tokens, "cut_off": result.usage.cut_off > 0}


ARMS = {"bare": bare, "cot": cot}


def read(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()] if path.exists() else []


def measure(args: argparse.Namespace) -> None:
    if args.temperature is None and args.thinking in (None, "off"):
        args.temperature = 0
    lm = build_model(args)
    chosen = {"thinking": args.thinking, "max_tokens": args.max_tokens, "temperature": args.temperature or None}
    words = [lm.model, *(f"{key}={value}" for key, value in chosen.items() if value), *args.model_option, args.label]
    setting = " ".join(words).strip()
    examples = load("math500", "train", args.data_dir)
    random.Random(0).shuffle(examples)
    done = {(record["id"], record["arm"]) for record in read(args.records) if record["setting"] == setting}
    args.records.parent.mkdir(parents=True, exist_ok=True)
    pool = ThreadPoolExecutor(args.concurrency)
    asked = {
        pool.submit(ask, lm, example): (example, arm)
        for example in examples[: args.problems]
        for arm, ask in ARMS.items()
        if (example.id, arm) not in done
    }
    try:
        for future in as_completed(asked):
            example, arm = asked[future]
            try:
                result = future.result()
            except (MetareasonError, dspy.LMError) as error:
                print(f"{example.id}, {arm}: {error} Run again to retry it.", flush=True)
                continue
            right = example.task.grade(example.answer, result["answer"]) == Grade.RIGHT
            line = json.dumps({"setting": setting, "id": example.id, "arm": arm, "right": right, **result})
            with args.records.open("a", encoding="utf-8") as file:
                print(line, file=file)
            print(line, flush=True)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def print_table(records: list[Record]) -> None:
    """One row an arm, over the problems that both arms have finished."""
    settings: dict[str, dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    for record in records:
        settings[record["setting"]][record["id"]][record["arm"]] = record
    print("| model | arm | right | right alone | cut off | no answer | tokens a problem |\n" + "|---" * 7 + "|")
    for setting, problems in settings.items():
        pairs = [pair for pair in problems.values() if len(pair) == len(ARMS)]
        for arm in ARMS if pairs else ():
            own = [pair[arm] for pair in pairs]
            cells = [
                f"{sum(record['right'] for record in own)} of {len(own)}",
                sum(pair[arm]["right"] and pair["bare"]["right"] != pair["cot"]["right"] for pair in pairs),
                sum(record["cut_off"] for record in own),
                sum(record["answer"] is None for record in own),
                f"{sum(record['tokens'] for record in own) / len(own):,.0f}",
            ]
            print(f"| {setting} | {arm} | {' | '.join(map(str, cells))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_model_options(parser)
    parser.add_argument("--problems", type=int, default=24, help="the first N of the shuffled MATH training problems")
    parser.add_argument("--data-dir")
    parser.add_argument("--label", default="", help="keeps these results apart from others of the same model")
    parser.add_argument("--records", type=Path, default=RECORDS)
    parser.add_argument("--table", action="store_true", help="only print the table")
    args = parser.parse_args()
    if not args.table:
        measure(args)
    print_table(read(args.records))


if __name__ == "__main__":
    main()
