"""Solve one problem, showing the concept tree or the methodology sequence as it grows."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from metareason.cli import model_options, options
from metareason.runtime.errors import InputError

PURPOSE = "solve one problem"
_LARGEST_INPUT = 1_000_000
_JSON_FIELDS = {
    *("answer", "solution", "votes", "confidence", "calibrated", "best_guess"),
    *("stop_reason", "stopped", "usage", "paid"),
}
_PROBLEM_HELP = "the problem's text, or - to read it from standard input; put one such as -5+3 last, after --"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help=_PROBLEM_HELP)
    options.add_program_options(parser)
    options.add_json_option(parser)
    parser.set_defaults(concurrency=32)  # The paper's presets have a dozen calls ready at once.


def execute(args: argparse.Namespace) -> None:
    import dspy

    from metareason.cli.display import GrowingTree, print_record
    from metareason.evaluate.problems import Caller, prepare_one
    from metareason.evaluate.solving import Solver
    from metareason.programs.core.program import check_problem
    from metareason.runtime.branches import at_most

    problem = check_problem(_standard_input() if args.problem == "-" else args.problem)
    program, lm = options.build_program(args), model_options.build_model(args)
    with (
        GrowingTree(sys.stderr if args.json else sys.stdout) as tree,
        dspy.context(lm=lm, watch=tree.add),
        at_most(args.concurrency),
        redirect_stdout(sys.stderr),  # A user's own code may print.
    ):
        record = Solver(Caller(program))(prepare_one({"problem": problem}))
    if record.exception:
        raise record.exception
    if args.json:
        steps = [step.model_dump(exclude_defaults=True) for step in record.steps]
        print(json.dumps({**record.model_dump(include=_JSON_FIELDS), "steps": steps, "model": lm.model}))
    else:
        print_record(record, lm.model)


def _standard_input() -> str:
    content = sys.stdin.buffer.read(_LARGEST_INPUT + 1)
    if len(content) > _LARGEST_INPUT:
        raise InputError(f"Standard input is over the limit of {_LARGEST_INPUT:,} bytes.")
    try:
        return "\n".join(content.decode("utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise InputError(f"Standard input is not UTF-8 text (byte {error.start}).") from None
