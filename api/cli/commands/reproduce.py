"""Rerun a paper's table on your own model. The likely cost is printed first, and the same command resumes."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from metareason.cli import model_options, options
from metareason.cli.arguments import positive
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    import dspy

    from metareason.evaluate.estimate import Estimate
    from metareason.evaluate.papers import Cell
    from metareason.evaluate.reproduce import Job
    from metareason.evaluate.totals import Result
    from metareason.runtime.usage import Usage

PURPOSE = "rerun a paper's table on your own model"


def configure(parser: argparse.ArgumentParser) -> None:
    tables = ["mdtoc", "mdtoc-models", "mdtoc-sizes", "mdtoc-searches", "com", "com-ablations"]
    parser.add_argument("table", choices=tables, help="which paper's table")
    add = parser.add_argument_group("run").add_argument
    add("--out", metavar="DIR", help="the folder that gets a run folder for each cell")
    add("--estimate", action="store_true", help="print the likely cost and stop")
    add("--pilot", type=positive(int), metavar="N", help="first solve N problems of each cell, and estimate from them")
    add("--yes", action="store_true", help="start without asking")
    options.add_budget_option(add)
    add = parser.add_argument_group("cells").add_argument
    add("--benchmark", action="append", default=[], metavar="NAME", help="only this benchmark; may be repeated")
    add("--row", action="append", default=[], metavar="NAME", help="only this row, such as cot; may be repeated")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting, for each row that has it")
    options.add_sample_options(add)
    model_options.add_model_options(parser)
    options.add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    import dspy

    from metareason.evaluate.papers import TABLES
    from metareason.evaluate.reproduce import prepare_jobs, survey, with_settings
    from metareason.runtime.models.building import is_local

    if not (args.estimate or (args.out or "").strip()):
        raise InputError("Give --out DIR to run the table, or --estimate to see only its likely cost.")
    if args.pilot and not (args.out or "").strip():
        raise InputError("--pilot needs --out DIR, where the whole run then finds its records.")
    table, out = TABLES[args.table], Path(args.out).expanduser() if args.out else None
    selected = with_settings(table.select(args.benchmark, args.row), options.read_settings(args.set))
    if args.table == "mdtoc-models" and not (args.role_model or args.estimate or args.row):
        raise InputError("This table compares one model with several. Give some roles theirs with --role-model.")
    jobs = prepare_jobs(selected, args.data_dir, args.limit, args.seed)
    # Weights are gigabytes, and a first estimate does not need them.
    unloaded = (
        args.estimate and not args.pilot and is_local(args.model) and not args.api_base and not (out and out.exists())
    )
    lm = None if unloaded else _as_in_paper(model_options.build_model(args), table.sampling)
    if lm:
        _assign_role_models(
            [job for job in jobs if job.cell.program == table.method and not job.cell.one_model], table.sampling, args
        )

    with dspy.context(lm=lm):
        if out and args.pilot:
            _pilot(jobs, out, args)
        spent, estimates = zip(*(survey(job, out) for job in jobs), strict=True)
        model = lm.model if lm else args.model
        cells = [_describe(job.cell, len(job.problems), each) for job, each in zip(jobs, estimates, strict=True)]
        summary = {"table": args.table, "model": model, "estimate": _total(estimates), "cells": cells}
        _print_estimate(f"{table.title}, on {model}", summary, sys.stderr if args.json else sys.stdout)
        code = 0
        if out and not args.estimate:
            if not (args.yes or not summary["estimate"]["problems"] or _confirmed()):
                print("metareason: nothing was run.", file=sys.stderr)
                return 1
            code = _run(jobs, out, spent, cells, args)
    if args.json:
        print(json.dumps(summary))
    return code


def _as_in_paper(lm: "dspy.LM", sampling: Mapping[str, float]) -> "dspy.LM":
    """The model with the paper's sampling, unless the user chose a temperature or the model accepts none."""
    from metareason.runtime.models.building import with_sampling

    return with_sampling(lm, sampling) if sampling else lm


def _assign_role_models(jobs: Sequence["Job"], sampling: Mapping[str, float], args: argparse.Namespace) -> None:
    from metareason.programs.core.role import assign_models, roles, roles_named

    names = model_options.role_models(args)
    if names and not jobs:
        raise InputError("--role-model applies to the paper's own method, and none of its rows is selected.")
    # An ablation lacks one of the method's roles.
    known = [{name for role in roles(job.program) for name in (role.name, role.group)} for job in jobs]
    for role in names:
        if not any(role in each for each in known):
            roles_named(jobs[0].program, role)
    models = {role: _as_in_paper(model_options.build_model(args, name), sampling) for role, name in names.items()}
    for job, each in zip(jobs, known, strict=True):
        assign_models(job.program, {role: lm for role, lm in models.items() if role in each})


def _pilot(jobs: Sequence["Job"], out: Path, args: argparse.Namespace) -> None:
    from metareason.evaluate.reproduce import pilots, run_jobs, survey

    spent = {job.folder(out): survey(job, out)[0] for job in jobs}
    small = pilots(jobs, out, args.pilot)
    for result in run_jobs(small, out, [spent[job.folder(out)] for job in small], dict(args.budget), args.concurrency):
        print(f"Pilot of {result.folder}: {result.usage.tokens:,} tokens", file=sys.stderr)


def _confirmed() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was run, since there is no terminal to ask on. Add --yes to start.")
    sys.stdout.flush()
    print("Start? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _run(
    jobs: Sequence["Job"], out: Path, spent: Sequence["Usage"], cells: list[dict[str, Any]], args: argparse.Namespace
) -> int:
    """Run the jobs, add each result to its cell, and print the table. Returns the exit code."""
    from metareason.evaluate.reproduce import run_jobs

    results: list[Result] = []
    running = run_jobs(jobs, out, spent, dict(args.budget), args.concurrency)
    for number, cell in enumerate(cells, 1):
        print(f"\nCell {number} of {len(cells)}: {cell['row']} on {cell['benchmark']}", file=sys.stderr)
        if (result := next(running, None)) is None:
            break
        results.append(result)
        cell["result"] = _outcome(result)
        if result.stopped:
            break
    if results and not args.json:
        _print_results(cells[: len(results)], out)
    if errors := sum(result.errors for result in results):
        print(f"metareason: {errors:,} problems ended in an error. The same command tries them again.", file=sys.stderr)
    if stopped := len(results) < len(jobs) or results[-1].stopped:
        print("metareason: The budget is spent. Raise it, and the table resumes.", file=sys.stderr)
    return 1 if stopped or any(result.errors == result.n for result in results) else 0


def _describe(cell: "Cell", n: int, estimate: "Estimate") -> dict[str, Any]:
    return {
        "benchmark": cell.data,
        "row": cell.row,
        "n": n,
        "estimate": {**_total([estimate]), "measured_on": estimate.measured_on},
        "result": None,
    }


def _total(estimates: Sequence["Estimate"]) -> dict[str, Any]:
    """Its `cost` is None unless every cell with problems left has a price."""
    left = [each for each in estimates if each.left]
    costs = [each.usage.cost for each in left]
    return {
        "problems": sum(each.left for each in left),
        "calls": sum(each.usage.calls for each in left),
        "tokens": sum(each.usage.tokens for each in left),
        "cost": None if None in costs else sum(filter(None, costs)),
        "tokens_range": [round(sum(each.usage.tokens * each.factor**way for each in left)) for way in (-1, 1)],
        "cost_range": None
        if None in costs
        else [sum((each.usage.cost or 0) * each.factor**way for each in left) for way in (-1, 1)],
    }


def _outcome(result: "Result") -> dict[str, Any]:
    scored = result.correct + result.wrong + result.no_answer + result.ungradable
    counts = {name: getattr(result, name) for name in ("accuracy", "correct", "errors", "unfinished", "scores")}
    details = {"scored": scored, "interval": result.interval, "usage": result.usage.model_dump()}
    return {**counts, **details, "folder": str(result.folder)}


def _print_estimate(title: str, summary: Mapping[str, Any], file: TextIO) -> None:
    from metareason.cli.run_summary import columns

    def figures(estimate: Mapping[str, Any]) -> list[str]:
        cost = "unknown" if estimate["cost"] is None else f"${estimate['cost']:,.2f}"
        tokens = "{:,} to {:,}".format(*estimate["tokens_range"])
        dollars = "${:,.2f} to ${:,.2f}".format(*estimate["cost_range"]) if estimate["cost"] else ""
        return [*(f"{estimate[name]:,}" for name in ("problems", "calls", "tokens")), tokens, cost, dollars]

    rows = [["benchmark", "row", "problems left", "calls", "tokens", "range", "cost", "range", "from"]]
    for cell in summary["cells"]:
        basis = f"{cell['estimate']['measured_on']:,} finished" if cell["estimate"]["measured_on"] else "assumed"
        rows.append([cell["benchmark"], cell["row"], *figures(cell["estimate"]), basis])
    rows.append(["total", "", *figures(summary["estimate"]), ""])
    print(f"{title}. The likely cost:\n\n{columns(rows, names=2)}", file=file)
    if any(row[-1] == "assumed" for row in rows):
        print(
            "\nAssumed figures can be ten times off, and omit the thinking of a reasoning model. To measure them,"
            "\nadd --pilot 5 and --out DIR. --budget limits what is spent.",
            file=file,
        )
    file.flush()


def _print_results(cells: Sequence[Mapping[str, Any]], out: Path) -> None:
    from metareason.cli.run_summary import columns

    rows = [["benchmark", "row", "right", "accuracy", "95% interval", "F1", "tokens a problem", "missing"]]
    for cell in cells:
        result, usage = cell["result"], cell["result"]["usage"]
        tokens = (usage["prompt_tokens"] + usage["completion_tokens"]) / max(cell["n"] - result["unfinished"], 1)
        rows.append(
            [
                cell["benchmark"],
                cell["row"],
                f"{result['correct']:,} of {result['scored']:,}",
                "" if result["accuracy"] is None else f"{result['accuracy']:.1%}",
                "{:.1%} to {:.1%}".format(*result["interval"]),
                f"{result['scores']['f1']:.2f}" if "f1" in result["scores"] else "",
                f"{tokens:,.0f}",
                f"{result['errors'] + result['unfinished'] or ''}",
            ]
        )
    print(
        f"\n{columns(rows, names=2)}\n\nFor paired differences: metareason report {out / cells[0]['benchmark'] / '*'}"
    )
