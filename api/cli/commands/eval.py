"""Score a program on a benchmark or a file. Each problem is recorded as it finishes, and the same command resumes."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from metareason.cli import model_options, options
from metareason.cli.arguments import positive

if TYPE_CHECKING:
    import dspy

    from metareason.evaluate.totals import Result

PURPOSE = "score a program on a benchmark or a file"


def configure(parser: argparse.ArgumentParser, out: str = "the run folder, which also gets a results.csv") -> None:
    options.add_data_options(parser, "test")
    add = parser.add_argument_group("run").add_argument
    add("--out", required=True, metavar="DIR", help=out)
    add("--epochs", type=positive(int), default=1, metavar="N", help="solve each problem N times, with fresh samples")
    options.add_budget_option(add)
    options.add_metric_option(add)
    add("--judge", metavar="NAME", help="a model for the answers that code cannot grade")
    add("--ray", nargs="?", const=True, default=False, metavar="ADDRESS", help="run on Ray: locally, or on a cluster")
    options.add_program_options(parser)
    options.add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    from metareason.cli.run_summary import report_trouble, result_to_json, summary

    result = prepare_run(args, options.load_examples(args))(dict(args.budget))
    print(json.dumps(result_to_json(result)) if args.json else summary(result))
    return report_trouble(result)


def prepare_run(
    args: argparse.Namespace, examples: Sequence["dspy.Example"], server: str | None = None
) -> Callable[[Mapping[str, float]], "Result"]:
    """Build all that the options name. The function that is returned runs it under a budget.

    `server` replaces --api-base for the main model alone.
    """
    import dspy

    from metareason.evaluate import run

    program, metric = options.build_program(args, examples), options.load_metric(args)
    judge = model_options.build_model(args, args.judge) if args.judge else None
    lm = model_options.build_model(argparse.Namespace(**vars(args) | {"api_base": server or args.api_base}))

    def start(budget: Mapping[str, float]) -> "Result":
        # Ray and a user's code print on standard output, which must hold only the result.
        with dspy.context(lm=lm), redirect_stdout(sys.stderr):
            return run(
                program,
                examples,
                args.out,
                metric=metric,
                epochs=args.epochs,
                concurrency=args.concurrency,
                budget=budget,
                judge=judge,
                ray=args.ray,
                data_name=os.path.basename(args.data) if os.path.isfile(args.data) else args.data,
                progress=True,
            )

    return start
