"""Solve one problem, showing the concept tree or the methodology sequence as it grows."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from metareason.cli import model_options, options
from metareason.cli.arguments import pairs
from metareason.runtime.errors import InputError

PURPOSE = "solve one problem"
_LARGEST_INPUT = 1_000_000
_JSON_FIELDS = {
    *("answer", "solution", "votes", "confidence", "calibrated", "best_guess"),
    *("stop_reason", "stopped", "usage", "paid"),
}
_PROBLEM_HELP = (
    "the problem's text or a JSON object of the program's inputs, or - to read it from standard input; "
    "put one such as -5+3 last, after --"
)
_INPUT_HELP = "an input of a program with a signature; repeat it for each"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", nargs="?", metavar="PROBLEM", help=_PROBLEM_HELP)
    parser.add_argument("--input", action="append", default=[], metavar="NAME=VALUE", help=_INPUT_HELP)
    options.add_program_options(parser)
    options.add_json_option(parser)
    parser.set_defaults(concurrency=32)  # The paper's presets have a dozen calls ready at once.


def execute(args: argparse.Namespace) -> None:
    import dspy

    from metareason.cli.display import GrowingTree, print_record
    from metareason.cli.solve_inputs import read_inputs
    from metareason.evaluate.problems import Caller, prepare_one
    from metareason.evaluate.solving import Solver
    from metareason.program_fields import fields_of, outputs_of
    from metareason.programs.core.program import check_problem
    from metareason.runtime.branches import at_most

    text, named = _standard_input() if args.problem == "-" else args.problem, pairs("--input", args.input)
    if text is None and not named:
        raise InputError("Give a PROBLEM, or --input NAME=VALUE. See `metareason solve --help`.")
    problem = check_problem("\n".join(named.values()) if text is None else text)
    program = options.build_program(args)
    fields = fields_of(program)
    if named and not fields:
        raise InputError(f'{args.program} takes only a PROBLEM. For --input, add --set signature="a, b -> c".')
    inputs = read_inputs(fields, text and problem, named) if fields else {"problem": problem}
    example = prepare_one(dspy.Example(inputs).with_inputs(*inputs), program)
    lm = model_options.build_model(args)
    with (
        GrowingTree(sys.stderr if args.json else sys.stdout) as tree,
        dspy.context(lm=lm, watch=tree.add),
        at_most(args.concurrency),
        redirect_stdout(sys.stderr),  # A user's own code may print.
    ):
        record = Solver(Caller(program))(example)
    if record.exception:
        raise record.exception
    outputs = outputs_of(fields, record)
    if args.json:
        steps = [step.model_dump(exclude_defaults=True) for step in record.steps]
        shown = record.model_dump(include=_JSON_FIELDS)
        print(json.dumps({**shown, "outputs": outputs, "steps": steps, "model": lm.model}))
    else:
        print_record(record, outputs, lm.model)


def _standard_input() -> str:
    content = sys.stdin.buffer.read(_LARGEST_INPUT + 1)
    if len(content) > _LARGEST_INPUT:
        raise InputError(f"Standard input is over the limit of {_LARGEST_INPUT:,} bytes.")
    try:
        return "\n".join(content.decode("utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise InputError(f"Standard input is not UTF-8 text (byte {error.start}).") from None
