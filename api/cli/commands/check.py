"""Find the first wrong step of a solution, or of each in a table. Code checks arithmetic and algebra, with no model."""

import argparse
import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metareason.cli import model_options, options, plain
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    from metareason.data.rows import Row, Table
    from metareason.metrics.solutions import CheckedSolution

PURPOSE = "find the first wrong step of solutions that others wrote"

_TEXT_FILES = ("", ".txt", ".text", ".md", ".tex")
_SOLUTION_NAMES = ("steps", "solution", "working", "response", "completion", "text", "answer")
_STATED_PROBLEM = re.compile(
    r"\s*(?:problem|question):(.*?)(?:\n\s*solution:|\n[ \t]*\n(?:\s*solution:)?)", re.I | re.S
)
_COLUMNS = ("verdict", "first_wrong", "reason", "judged_by", "step_verdicts")

Solution = tuple[str, list[str]]  # A problem, and the steps.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="one solution in a .txt, .md or .tex file, or a table of them")
    add = parser.add_argument_group("solutions").add_argument
    add("--out", metavar="FILE", help="write the table with the verdicts beside its rows")
    add("--problem", metavar="TEXT", help="the problem, if the file does not give it")
    add("--problem-column", metavar="NAME", help="the column of the problems, if its name is unusual")
    add("--solution-column", metavar="NAME", help="the column of the solutions, if its name is unusual")
    add("--context-column", action="append", default=[], metavar="NAME", help="a further column of the problem")
    add("--strict", action="store_true", help="with --model, have it judge also the steps whose equations hold")
    model_options.add_model_options(parser)
    options.add_json_option(parser)
    parser.set_defaults(model=None)
    parser.epilog = (
        f"Without --model, none is loaded. A table gains the columns {', '.join(_COLUMNS)}. Code finds a step proved, "
        "refuted or not checked, and a model finds it accepted or rejected."
    )


def execute(args: argparse.Namespace) -> int:
    from metareason.data.rows import suffix_of
    from metareason.data.writing import check_output

    if not args.model and (args.strict or args.api_base or args.role_model):
        raise InputError("--strict, --api-base and --role-model need --model.")
    source = Path(args.file).expanduser()
    out = Path(args.out).expanduser() if args.out else None
    if not source.is_file():
        raise InputError(f"There is no file named {source}.")
    if out:
        check_output(source, out)
        _check_is_new(out)
    check = _check_text if suffix_of(source) in _TEXT_FILES else _check_table
    failures = check(source, out, args)
    if failures:
        print(plain(f"metareason: The model left steps unjudged. {failures[0]}"), file=sys.stderr)
    return 1 if failures else 0


def _check_is_new(out: Path) -> None:
    if out.exists() and out.stat().st_size:
        raise InputError(f"{out} exists, and check overwrites no file. Move it, or give --out another name.")


def _write(table: "Table", out: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    from metareason.data.writing import write_table

    _check_is_new(out)  # It may have been made while the model worked.
    write_table(table, out, columns)


def _check_text(source: Path, out: Path | None, args: argparse.Namespace) -> list[str]:
    from metareason.data.rows import Row, Table
    from metareason.data.tables import read_text
    from metareason.metrics.solutions import read_steps

    if args.context_column:
        raise InputError(f"--context-column needs a table, and {source} is one solution. Give it all in --problem.")
    text = "\n".join(read_text(source).splitlines())
    if "\0" in text:
        raise InputError(f"{source} is not a text file.")
    stated = _STATED_PROBLEM.match(text[:20_000])
    problem = args.problem or (stated[1].strip() if stated else "")
    (checked,), failures = _check([(problem, read_steps(text[stated.end() if stated else 0 :]))], args)
    if out:  # A row for each step.
        rows = [Row.of("", number, [("step", step.text)]) for number, step in enumerate(checked.steps, 1)]
        columns = {name: [getattr(step, name) for step in checked.steps] for name in ("verdict", "judged_by", "reason")}
        _write(Table(source.with_name(f"{source.name}.json"), ["step"], rows, rows), out, columns)
    if args.json:
        print(json.dumps(_as_json(checked)))
        return failures
    for number, (step, verdict) in enumerate(zip(checked.steps, _step_verdicts(checked), strict=True), 1):
        print(plain(f"{number:>3}  {verdict:<17}  {' '.join(step.text.split())[:90]}"))
    print(plain(_finding(checked)))
    return failures


def _check_table(source: Path, out: Path | None, args: argparse.Namespace) -> list[str]:
    from metareason.data.tables import read_table

    table = read_table(source, [args.solution_column] if args.solution_column else _SOLUTION_NAMES)
    read = _solutions(table, args)
    checked, failures = _check([each for each in read if not isinstance(each, InputError)], args)
    remaining = iter(checked)
    results = [each if isinstance(each, InputError) else next(remaining) for each in read]
    if out:
        _write(table, out, dict(zip(_COLUMNS, zip(*map(_cells, results), strict=True), strict=True)))
    wrong, skipped = sum(each.first_wrong is not None for each in checked), len(results) - len(checked)
    if args.json:
        rows = [{"row": row.number, **_as_json(result)} for row, result in zip(table.rows, results, strict=True)]
        print(json.dumps({"n": len(rows), "wrong": wrong, "skipped": skipped, "out": out and str(out), "rows": rows}))
        return failures
    for row, result in zip(table.rows, results, strict=True):
        if isinstance(result, InputError):
            print(plain(f"Skipped. {result}"))
        elif result.first_wrong is not None and not out:
            print(plain(f"{row.where}: {_finding(result)}"))
    print(f"{wrong:,} of {len(checked):,} solutions have a wrong step. Any others may be wrong in ways not checked.")
    if out:
        print(plain(f"The verdicts are in {out}."))
    return failures


def _solutions(table: "Table", args: argparse.Namespace) -> list[Solution | InputError]:
    """Each row's solution, or why it has none. Raises if no row has one."""
    from metareason.data.cells import columns_of, find_column, listing
    from metareason.data.own import ID_NAMES, PROBLEM_NAMES, Question

    if not table.rows:
        raise InputError(f"{table.path} has no rows.")
    columns = columns_of(table.rows)
    problems = find_column(table.path, columns, args.problem_column, PROBLEM_NAMES)
    solutions = find_column(table.path, columns, args.solution_column, _SOLUTION_NAMES)
    if solutions is None:
        raise InputError(f"{table.path} has no solutions. Name their column with --solution-column: {listing(columns)}")
    question = Question.with_context(table.path, columns, problems or "", args.context_column)
    question.note_unused(table.path, table.rows, used=(solutions, *ID_NAMES), by="the check")
    read: list[Solution | InputError] = []
    for row in table.rows:
        try:
            read.append((question.text(row, default=args.problem or ""), _steps(row, solutions)))
        except InputError as error:
            read.append(error)
    if all(isinstance(each, InputError) for each in read):
        raise InputError(f"{table.path} has no solution that can be checked. {read[0]}")
    return read


def _steps(row: "Row", column: str) -> list[str]:
    """A cell holds one text or a list, which a spreadsheet can only give as JSON."""
    from metareason.data.cells import cell_text
    from metareason.metrics.solutions import read_steps

    text = cell_text(row, column, any_type=isinstance(row.cells.get(column), list))
    try:
        listed = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        listed = None
    try:
        return read_steps(listed if isinstance(listed, list) else text)
    except InputError as error:
        raise InputError(f"{row.where}: {error}") from None


def _check(solutions: list[Solution], args: argparse.Namespace) -> tuple[list["CheckedSolution"], list[str]]:
    """The verdicts, and each failure of the model to give one."""
    from metareason.metrics import check_solution

    if args.model and not all(problem for problem, _ in solutions):
        raise InputError("A model needs the problem of each solution. Give --problem or --problem-column.")
    if not args.model:
        return [check_solution(*solution) for solution in solutions], []

    import dspy

    from metareason.evaluate.loop import in_order
    from metareason.evaluate.problems import Caller
    from metareason.evaluate.solving import Solver
    from metareason.programs.solution_review import SolutionReview
    from metareason.runtime.branches import at_most

    own = model_options.role_models(args).get("evaluator")
    lm = model_options.build_model(args, own) if own else model_options.build_model(args)
    examples = [dspy.Example(problem=problem, working=steps).with_inputs("working") for problem, steps in solutions]
    with dspy.context(lm=lm), at_most(args.concurrency):
        records = in_order(Solver(Caller(SolutionReview(args.strict))), examples, args.concurrency)
    reviews = []
    for record in filter(None, records):
        if record.exception:
            raise record.exception
        reviews.append(record.prediction)
    return [review.checked for review in reviews], [failure for review in reviews for failure in review.failures]


def _step_verdicts(checked: "CheckedSolution") -> list[str]:
    return [f"{step.verdict} by {step.judged_by}" if step.judged_by else step.verdict for step in checked.steps]


def _finding(checked: "CheckedSolution") -> str:
    if checked.first_wrong is None:
        return checked.reason
    return f"Step {checked.first_wrong + 1} is {_step_verdicts(checked)[checked.first_wrong]}. {checked.reason}"


def _verdict(checked: "CheckedSolution") -> str:
    if checked.first_wrong is not None:
        return "wrong"
    return "no fault found" if any(step.judged_by for step in checked.steps) else "not checked"


def _cells(result: "CheckedSolution | InputError") -> tuple[Any, ...]:
    """A row's cell in each of `_COLUMNS`."""
    if isinstance(result, InputError):
        return "skipped", None, str(result), None, None
    judge = None if result.first_wrong is None else result.steps[result.first_wrong].judged_by
    return _verdict(result), result.first_wrong, result.reason, judge, ", ".join(_step_verdicts(result))


def _as_json(result: "CheckedSolution | InputError") -> dict[str, Any]:
    steps = () if isinstance(result, InputError) else result.steps
    fields = dict(zip(_COLUMNS[:-1], _cells(result), strict=False))
    return {**fields, "steps": [{**vars(step), "judged_by": step.judged_by} for step in steps]}
