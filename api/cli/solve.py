"""Solve one problem, showing the concept tree or the methodology sequence as it grows."""

import argparse
import json
import sys

from metareason.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help="the problem's text, or - to read it from standard input")
    options.add_program_options(parser)
    options.add_json_option(parser)


def execute(args: argparse.Namespace) -> None:
    import dspy

    from metareason.cli.display import GrowingTree, print_result
    from metareason.programs.base import check_problem
    from metareason.programs.results import result_to_json
    from metareason.runtime.branches import at_most

    problem = check_problem(sys.stdin.read() if args.problem == "-" else args.problem)
    program, lm = options.build_program(args), options.build_model(args)
    with GrowingTree(sys.stderr if args.json else sys.stdout) as tree:
        with dspy.context(lm=lm, watch=tree.add), at_most(args.concurrency):
            result = program(problem=problem)
    if args.json:
        print(json.dumps({**result_to_json(result), "model": lm.model}))
    else:
        print_result(result, lm.model)
