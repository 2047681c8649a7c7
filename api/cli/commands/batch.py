"""Answer a table of problems, and write it back with answers, confidence and working. The same command resumes."""

import argparse
import json
import sys
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metareason.cli import model_options, options, plain
from metareason.cli.arguments import positive
from metareason.runtime.errors import InputError, RunStopped

if TYPE_CHECKING:
    import dspy

    from metareason.cli.batch_folder import BatchFolder
    from metareason.cli.batch_rows import Problem
    from metareason.data.fields import Fields
    from metareason.data.rows import Table
    from metareason.evaluate.records import Record
    from metareason.runtime.usage import Usage

PURPOSE = "answer a table of problems, and write it back"

_OUR_COLUMNS = ("confidence", "working", "note")
_STATES = ("answered", "no_answer", "errors", "unfinished", "skipped")


@dataclass(frozen=True)
class _RowAnswer:
    """What became of one row: one of `_STATES`, its outputs by name, and its cell in each of `_OUR_COLUMNS`."""

    state: str
    outputs: dict[str, Any] = field(default_factory=dict)
    confidence: float | None = None
    working: str | None = None
    note: str | None = None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, JSON, JSONL, Parquet or xlsx table")
    add = parser.add_argument_group("table").add_argument
    add("--out", required=True, metavar="FILE", help="the table to write, in the format that its name says")
    add("--problem-column", metavar="NAME", help="the column of the problems, if its name is unusual")
    add("--context-column", action="append", default=[], metavar="NAME", help="a further column to show the model")
    add("--limit", type=positive(int), metavar="N", help="answer only the first N problems")
    options.add_budget_option(add)
    options.add_program_options(parser)
    options.add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    from metareason.cli.batch_folder import BatchFolder
    from metareason.cli.batch_rows import Problem, read_problems
    from metareason.cli.run_summary import mostly_errors
    from metareason.data.own import Columns
    from metareason.data.writing import check_output
    from metareason.program_fields import fields_of

    source, out = Path(args.file).expanduser(), Path(args.out).expanduser()
    check_output(source, out)
    folder = BatchFolder(out)
    folder.check_output_is_ours()
    program = options.build_program(args)
    table, rows = read_problems(source, Columns(args.problem_column, context=tuple(args.context_column)), program)
    problems = list({row.text: row for row in rows if isinstance(row, Problem)}.values())
    try:
        paid, stopped = _answer(program, problems[: args.limit], folder, args)
    except (KeyboardInterrupt, RunStopped):
        if folder.records():
            _write(table, rows, folder, fields_of(program))
            print(plain(f"metareason: {out} has the answers so far. The same command resumes."), file=sys.stderr)
        raise
    results, names = _write(table, rows, folder, fields_of(program))
    counts = Counter(result.state for result in results)
    if args.json:
        files = {"out": str(out), "folder": str(folder.path), "columns": names}
        totals = {"n": len(results), **{state: counts[state] for state in _STATES}}
        print(json.dumps({**files, **totals, "paid": paid.model_dump(), "stopped": stopped}))
    else:
        print(plain(_summary(counts, paid, out, list(names.values()))))
    if counts["errors"]:
        row, first = next(pair for pair in zip(table.rows, results, strict=True) if pair[1].state == "errors")
        said = f"{counts['errors']:,} of {len(results):,} rows ended in an error. The same command tries them again."
        print(plain(f"metareason: {said} The first is {row.where}. {first.note}"), file=sys.stderr)
    if stopped:
        print(f"metareason: {stopped} Raise it, and the same command resumes.", file=sys.stderr)
    done = counts["answered"] + counts["no_answer"]
    return 1 if stopped or not done or mostly_errors(counts["errors"], done + counts["errors"]) else 0


def _answer(
    program: "dspy.Module", problems: list["Problem"], folder: "BatchFolder", args: argparse.Namespace
) -> tuple["Usage", str | None]:
    """Answer those that are not answered yet. Returns what was paid, and why the budget stopped it, if it did."""
    import dspy

    from metareason.evaluate import run
    from metareason.runtime.usage import Usage

    with dspy.context(lm=model_options.build_model(args)), redirect_stdout(sys.stderr):
        path, examples = folder.next_run(program, problems)
        if not examples:
            return Usage(), None
        result = run(
            program,
            examples,
            path,
            concurrency=args.concurrency,
            budget=dict(args.budget),
            data_name=Path(args.file).name,
            progress=True,
        )
    return result.paid, result.stopped


def _write(
    table: "Table", rows: list["Problem | InputError"], folder: "BatchFolder", fields: "Fields | None"
) -> tuple[list[_RowAnswer], dict[str, str]]:
    """Write the output. Returns each row's result, and the name that each new column got in the table."""
    from metareason.data.writing import free_names, write_table

    records = folder.records()
    results = [
        _RowAnswer("skipped", note=f"Skipped: {row}")
        if isinstance(row, InputError)
        else _row_answer(records.get(row.text), fields)
        for row in rows
    ]
    declared = fields.outputs if fields and fields.declared else ()
    outputs = dict.fromkeys([*declared, *(name for result in results for name in result.outputs)] or ["answer"])
    columns = {name: [result.outputs.get(name) for result in results] for name in outputs}
    for ours, name in zip(_OUR_COLUMNS, free_names(_OUR_COLUMNS, taken=outputs), strict=True):
        columns[name] = [getattr(result, ours) for result in results]
    folder.check_output_is_ours()  # It may have been edited while the model worked.
    names = write_table(table, folder.out, columns)
    folder.note_output()
    return results, dict(zip(columns, names, strict=True))


def _row_answer(record: "Record | None", fields: "Fields | None") -> _RowAnswer:
    from metareason.program_fields import is_answered, outputs_of

    if record is None:
        return _RowAnswer("unfinished", note="Not answered yet.")
    if record.error is not None:
        return _RowAnswer("errors", note=f"Error: {record.error}")
    confidence = None if record.confidence is None else round(record.confidence, 4)
    if is_answered(fields, record):
        outputs = outputs_of(fields, record)
        if len(outputs) > 1 and outputs.get("reasoning") == record.solution:
            del outputs["reasoning"]  # It is the working.
        return _RowAnswer("answered", outputs, confidence, record.solution or None)
    if record.best_guess is not None:
        note = f"Not confident enough. The best guess is {record.best_guess}"
    else:
        note = f"No answer: {record.stopped or 'the model gave none'}"
    return _RowAnswer("no_answer", {}, confidence, record.solution or None, note)


def _summary(counts: Counter[str], paid: "Usage", out: Path, names: list[str]) -> str:
    from metareason.cli.display import describe_usage

    words = {"no_answer": "without an answer", "errors": "with an error"}
    rows = ", ".join(f"{counts[state]:,} {words.get(state, state)}" for state in _STATES if counts[state])
    return f"Rows: {rows}\nPaid now: {describe_usage(paid)}\nWritten: {out}, with the new columns {', '.join(names)}"
