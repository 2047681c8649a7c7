"""The two papers' methods against their baselines, on the benchmarks where the papers gain most.

Usage: python benchmarks/papers.py
       python benchmarks/papers.py game24|hotpotqa|math500 --model NAME [--arms NAME ...] [--problems N]
                                   [--split train] [--data-dir DIR] [--records FILE] [--traces FILE]

With no benchmark it prints the tables from the kept records, and needs no model or data. Each result is appended to the
records as it finishes, and is not asked for again. The records hold no text of a problem; the traces do.
"""

import argparse
from collections import Counter
from functools import wraps
from pathlib import Path
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError
from kept import FOLDER, Row, append, read, shuffled
from papers_tables import print_tables, samples_to_match
from random_moves import random_mover

import metareason as mr
from metareason.cli.model_options import add_model_options, build_model
from metareason.data import load
from metareason.evaluate.loop import as_finished
from metareason.evaluate.problems import Caller
from metareason.evaluate.records import Outcome, Record
from metareason.evaluate.report.figures import steps_of
from metareason.evaluate.solving import Solver
from metareason.metrics import Task
from metareason.programs.baselines import CoT, Workflow
from metareason.runtime.errors import BranchError

RECORDS = FOLDER / "papers.jsonl"
PROBLEMS = {"game24": 30, "hotpotqa": 30, "math500": 20}
ARMS = {
    "game24": ("mdtoc", "random moves", "cot-sc"),
    "hotpotqa": ("com", "cot", "workflow", "react"),
    "math500": ("cot", "mdtoc", "com"),
}
# On HotpotQA all sample as CoM's paper does. The limits on tokens end replies that go round in circles.
SAMPLING = {
    ("math500", "cot"): {"temperature": 0},
    **{("hotpotqa", arm): {"temperature": 0.2} for arm in ("com", "cot", "workflow")},
    ("hotpotqa", "react"): {"temperature": 0.2, "max_tokens": 512},
    **{("game24", arm): {"max_tokens": 1024} for arm in ("mdtoc", "cot-sc")},
}
TRAINING_RANKS = range(801, 901)  # Of the Game of 24. The hundred just before the test's are about as hard.
RANDOM_SEEDS = 10
UNSUBMITTED = "never submitted"


class ReAct(dspy.Module):
    """`dspy.ReAct`, with the task's search, its description of an answer, and as many rounds as CoM.

    A small model often fails to call `submit`. So that this does not decide the comparison, `cot` then answers from
    what the searches found.
    """

    def forward(self, problem: str, task: Task) -> dspy.Prediction:
        search, found = task.tools()["search"], []

        @wraps(search)
        def noting(*args: Any, **kwargs: Any) -> str:
            found.append(search(*args, **kwargs))
            return found[-1]

        signature = dspy.Signature("question -> answer", f"Answer the question. {task.answer_hint}")
        try:
            return dspy.Prediction(answer=dspy.ReAct(signature, [noting], max_iters=8)(question=problem).answer)
        except (AdapterParseError, BranchError, ValueError):
            passages = dict.fromkeys("\n\n".join(found).split("\n\n"))
            result = CoT()(problem="\n\n".join([*passages, problem]).strip(), task=task)
            return dspy.Prediction(answer=result.answer, stopped=UNSUBMITTED)


def program_of(arm: str, args: argparse.Namespace) -> dspy.Module:
    if arm in ("mdtoc", "random moves"):
        return mr.MDToC(preset="game24", backtracks=2) if args.benchmark == "game24" else mr.MDToC()
    if arm == "cot-sc":
        return mr.SelfConsistency(1)  # Its samples are drawn and kept one by one, and the table counts the vote.
    return {"cot": CoT, "com": mr.CoM, "workflow": Workflow, "react": ReAct}[arm]()


def roles_at_work(record: Record) -> Counter[str]:
    """What the evaluator, the checks and the selector did."""
    counts = Counter[str]()
    for step in steps_of(record):
        counts.update(f"rejected by {each.by}" for each in step.rejected)
        if step.kind == "calculation":
            counts[f"accepted by {step.verdict}"] += 1
        if step.overruled:
            counts["overruled"] += 1
    if selector := record.usage.roles.get("selector"):
        counts["selections"] = selector.calls - selector.unparsable
    if record.stopped == UNSUBMITTED:
        counts[UNSUBMITTED] = 1
    return counts


def row_of(record: Record) -> Row:
    return {
        "id": record.id,
        "answer": record.answer,
        "right": record.outcome is Outcome.RIGHT,
        **({"f1": round(record.scores["f1"], 4)} if "f1" in record.scores else {}),
        "tokens": record.usage.tokens,
        "calls": record.usage.calls,
        "cut_off": record.usage.cut_off,
        "roles": roles_at_work(record),
    }


def examples_of(args: argparse.Namespace) -> list[dspy.Example]:
    examples = load(args.benchmark, args.split, args.data_dir)
    if (args.benchmark, args.split) == ("game24", "train"):
        examples = [each for each in examples if int(each.id.removeprefix("game24-")) in TRAINING_RANKS]
    return shuffled(examples)[: args.problems or PROBLEMS[args.benchmark]]


def model_with(args: argparse.Namespace, **sampling: float) -> dspy.LM:
    return build_model(argparse.Namespace(**vars(args) | sampling))


def measure(args: argparse.Namespace) -> None:
    arms = args.arms or ARMS[args.benchmark]
    models = {arm: model_with(args, **SAMPLING.get((args.benchmark, arm), {})) for arm in arms}
    setting = {"model": models[arms[0]].model, "benchmark": args.benchmark, "split": args.split}
    kept = [row for row in read(args.records) if setting.items() <= row.items()]
    done = {(row["id"], row["arm"], row["draw"]) for row in kept}
    voted = {row["id"] for row in kept if row["arm"] == "cot-sc" and row["right"]}

    def solve(wanted: tuple[dspy.Example, str, int]) -> tuple[Row, Record | None]:
        example, arm, draw = wanted
        if arm == "cot-sc" and example.id in voted:  # No further sample can change that vote.
            return {}, None
        with dspy.context(lm=random_mover(draw) if arm == "random moves" else models[arm]):
            return {"arm": arm, "draw": draw}, Solver(Caller(program_of(arm, args)))(example, (draw, 0))

    draws = {"random moves": RANDOM_SEEDS, "cot-sc": samples_to_match(kept)}
    examples = examples_of(args)
    every = [(example, arm, draw) for arm in arms for draw in range(draws.get(arm, 1)) for example in examples]
    missing = [(example, arm, draw) for example, arm, draw in every if (example.id, arm, draw) not in done]
    for place, record in as_finished(solve, missing, args.concurrency):
        if record is None:
            continue
        if record.error:
            print(f"{record.id}, {place['arm']}: {record.error} Run again to retry it.", flush=True)
            continue
        if place["arm"] == "cot-sc" and record.outcome is Outcome.RIGHT:
            voted.add(record.id)
        append(args.records, [setting | place | row_of(record)])
        if args.traces:
            append(args.traces, [place | record.model_dump(mode="json")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", nargs="?", choices=ARMS)
    add_model_options(parser)
    parser.add_argument("--arms", nargs="+", metavar="NAME", help="only these programs")
    parser.add_argument("--split", choices=("test", "train"), default="test")
    parser.add_argument("--problems", type=int, help="the first N of the shuffled problems")
    parser.add_argument("--data-dir")
    parser.add_argument("--records", type=Path, default=RECORDS)
    parser.add_argument("--traces", type=Path, help="a file for every step of every result")
    args = parser.parse_args()
    if args.benchmark:
        measure(args)
    print_tables(read(args.records))


if __name__ == "__main__":
    main()
