"""`cot` against the bare model, which is asked only the problem and for a boxed answer. Both are greedy.

Usage: python benchmarks/bare.py [--model NAME] [--model-option KEY=VALUE] [--thinking LEVEL] [--problems N]
                                 [--data-dir DIR] [--label TEXT] [--records FILE]
       python benchmarks/bare.py --table

Each result is appended to the records as it finishes, and is not asked for again. `--table` needs no model or data.
A thinking model may loop when greedy, so with thinking on both arms keep its own sampling.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import dspy
from kept import FOLDER, Row, append, read, shuffled

from metareason.cli.model_options import add_model_options, build_model
from metareason.data import load
from metareason.evaluate.loop import as_finished
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.errors import MetareasonError

RECORDS = FOLDER / "bare.jsonl"
REQUEST = "Work step by step, and put the final answer in \\boxed{}."


def bare(lm: dspy.LM, example: dspy.Example) -> Row:
    own = lm.copy()  # So that its history holds this request alone.
    own(f"{example.problem}\n\n{REQUEST}")
    response = own.history[-1]["response"]
    cut_off = response.finish_reason == "length"
    answer = None if cut_off else example.task.extract(response.text or "")
    return {"answer": answer, "tokens": response.usage.input_tokens + response.usage.output_tokens, "cut_off": cut_off}


def cot(lm: dspy.LM, example: dspy.Example) -> Row:
    with dspy.context(lm=lm):
        result = PROGRAMS["cot"]()(**example.inputs())
    return {"answer": result.answer, "tokens": result.usage.tokens, "cut_off": result.usage.cut_off > 0}


ARMS = {"bare": bare, "cot": cot}


def measure(args: argparse.Namespace) -> None:
    if args.temperature is None and args.thinking in (None, "off"):
        args.temperature = 0
    lm = build_model(args)
    chosen = {"thinking": args.thinking, "max_tokens": args.max_tokens, "temperature": args.temperature or None}
    words = [lm.model, *(f"{key}={value}" for key, value in chosen.items() if value), *args.model_option, args.label]
    setting = " ".join(words).strip()
    examples = shuffled(load("math500", "train", args.data_dir))[: args.problems]
    done = {(record["id"], record["arm"]) for record in read(args.records) if record["setting"] == setting}

    def solve(wanted: tuple[dspy.Example, str]) -> list[Row]:
        example, arm = wanted
        try:
            result = ARMS[arm](lm, example)
        except (MetareasonError, dspy.LMError) as error:
            print(f"{example.id}, {arm}: {error} Run again to retry it.", flush=True)
            return []
        right = bool(example.task.grade(example.answer, result["answer"]))
        return [{"setting": setting, "id": example.id, "arm": arm, "right": right, **result}]

    missing = [(example, arm) for example in examples for arm in ARMS if (example.id, arm) not in done]
    for rows in as_finished(solve, missing, args.concurrency):
        append(args.records, rows)


def print_table(records: list[Row]) -> None:
    """One row an arm, over the problems that both arms have finished."""
    settings: dict[str, dict[str, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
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
