"""Rerun a paper's table on your own model. A pilot first measures its cost, and the same command resumes."""

import argparse
import functools
import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from metareason.cli import model_options, options
from metareason.cli.arguments import positive
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    import dspy

    from metareason.evaluate.estimate import Estimate
    from metareason.evaluate.papers import Cell, PaperTable
    from metareason.evaluate.sweep import Point
    from metareason.evaluate.totals import Summary

PURPOSE = "rerun a paper's table on your own model"


def configure(parser: argparse.ArgumentParser) -> None:
    tables = ["mdtoc", "mdtoc-models", "mdtoc-sizes", "mdtoc-searches", "com", "com-ablations"]
    parser.add_argument("table", choices=tables, help="which paper's table")
    add = parser.add_argument_group("run").add_argument
    add("--out", metavar="DIR", help="the folder that gets a run folder for each cell")
    add("--estimate", action="store_true", help="run the pilot, print the likely cost and stop")
    add("--pilot", type=positive(int), default=2, metavar="N", help="the pilot's problems in each cell (default: 2)")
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
    from metareason.evaluate.papers import TABLES, with_settings

    if not (args.estimate or (args.out or "").strip()):
        raise InputError("Give --out DIR to run the table, or --estimate to see only its likely cost.")
    table = TABLES[args.table]
    cells = with_settings(table.select(args.benchmark, args.row), options.read_settings(args.set))
    if args.table == "mdtoc-models" and not (args.role_model or args.estimate or args.row):
        raise InputError("This table compares one model with several. Give some roles theirs with --role-model.")
    with tempfile.TemporaryDirectory() as spare:
        out = Path(args.out or spare).expanduser()
        points = _points(table, cells, out, args)
        is_finished = all(len(point.finished()) >= len(point.examples) for point in points)
        pilot = f"A pilot of up to {args.pilot} problems in each of {len(points)} cells will measure the cost."
        if not (args.yes or args.estimate or is_finished or _confirmed(f"{pilot} Start it?")):
            return 1
        estimates, code = _estimates(points, Path(spare), args)

    model = points[0].lm.model
    described = [_describe(*each) for each in zip(cells, points, estimates, strict=True)]
    summary = {"table": args.table, "model": model, "estimate": _total(estimates), "cells": described}
    _print_estimate(f"{table.title}, on {model}", summary, sys.stderr if args.json else sys.stdout)
    if not args.estimate:
        if not (args.yes or is_finished or _confirmed("Run the whole table?")):
            return 1
        code = _run(points, described, out, args)
    if args.json:
        print(json.dumps(summary))
    return code


def _points(table: "PaperTable", cells: Sequence["Cell"], out: Path, args: argparse.Namespace) -> list["Point"]:
    """Load all the data and build every program, so that a fault in either is met before anything is spent."""
    from metareason.data import load
    from metareason.evaluate.sweep import Point
    from metareason.programs.baselines.few_shot import choose_examples
    from metareason.programs.storage.catalog import PROGRAMS

    split = functools.cache(lambda data, name: load(data, name, args.data_dir))
    programs = []
    for cell in cells:
        settings = dict(cell.settings)
        if cell.program == "few-shot" and "examples" not in settings:
            settings["examples"] = choose_examples(split(cell.data, "train"), split(cell.data, "test")) or None
        programs.append(PROGRAMS[cell.program](**settings))
    folders = [out / cell.data / cell.row for cell in cells]
    problems = [
        options.take(split(cell.data, "test"), args, folder) for cell, folder in zip(cells, folders, strict=True)
    ]
    lm = _as_in_paper(model_options.build_model(args), table.sampling)
    has_roles = [cell.program == table.method and not cell.one_model for cell in cells]
    _assign_role_models(list(compress(programs, has_roles)), table.sampling, args)

    points = []
    for cell, program, examples, folder in zip(cells, programs, problems, folders, strict=True):
        how = {"seed": args.seed, "concurrency": args.concurrency, "data_name": cell.data, "progress": True}
        points.append(Point(program, examples, lm, folder, how))
        points[-1].check()
    return points


def _as_in_paper(lm: "dspy.LM", sampling: Mapping[str, float]) -> "dspy.LM":
    """The model with the paper's sampling, unless the user chose a temperature or the model accepts none."""
    from metareason.runtime.models.building import with_sampling

    return with_sampling(lm, sampling) if sampling else lm


def _assign_role_models(
    programs: Sequence["dspy.Module"], sampling: Mapping[str, float], args: argparse.Namespace
) -> None:
    from metareason.programs.core.role import assign_models, roles, roles_named

    names = model_options.role_models(args)
    if names and not programs:
        raise InputError("--role-model applies to the paper's own method, and none of its rows is selected.")
    # An ablation lacks one of the method's roles.
    known = [{name for role in roles(program) for name in (role.name, role.group)} for program in programs]
    for role in names:
        if not any(role in each for each in known):
            roles_named(programs[0], role)
    models = {role: _as_in_paper(model_options.build_model(args, name), sampling) for role, name in names.items()}
    for program, each in zip(programs, known, strict=True):
        assign_models(program, {role: lm for role, lm in models.items() if role in each})


def _estimates(points: Sequence["Point"], spare: Path, args: argparse.Namespace) -> tuple[list["Estimate"], int]:
    """Run a pilot of each point that needs one. Returns the estimates, and the pilots' exit code."""
    from metareason.cli.run_summary import run_in_turn
    from metareason.evaluate.estimate import estimate, pilot_of

    pilots = [pilot_of(point, args.pilot, spare / str(place)) for place, point in enumerate(points)]
    needed = [pilot for pilot, point in zip(pilots, points, strict=True) if pilot is not point]
    spent = [point for pilot, point in zip(pilots, points, strict=True) if pilot is point]
    _, code = run_in_turn(needed, ["a pilot"] * len(needed), dict(args.budget), beside=spent)
    return [estimate(point, pilot) for point, pilot in zip(points, pilots, strict=True)], code


def _confirmed(question: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was run, since there is no terminal to ask on. Add --yes to start.")
    sys.stdout.flush()
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    print("metareason: nothing was run.", file=sys.stderr)
    return False


def _run(points: Sequence["Point"], cells: list[dict[str, Any]], out: Path, args: argparse.Namespace) -> int:
    """Run the points, add each one's figures to its cell, and print the table. Returns the exit code."""
    from metareason.cli.run_summary import run_in_turn

    labels = [f"{cell['row']} on {cell['benchmark']}" for cell in cells]
    summaries, code = run_in_turn(points, labels, dict(args.budget))
    for cell, summary in zip(cells, summaries, strict=False):
        cell["result"] = _figures(summary)
    if summaries and not args.json:
        _print_results(cells[: len(summaries)], out)
    return code


def _describe(cell: "Cell", point: "Point", estimate: "Estimate") -> dict[str, Any]:
    return {
        "benchmark": cell.data,
        "row": cell.row,
        "n": len(point.examples),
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


def _figures(summary: "Summary") -> dict[str, Any]:
    names = ("accuracy", "correct", "scored", "errors", "unfinished", "scores", "interval")
    figures = {name: getattr(summary, name) for name in names}
    return figures | {"usage": summary.usage.model_dump(), "folder": str(summary.folder)}


def _print_estimate(title: str, summary: Mapping[str, Any], file: TextIO) -> None:
    from metareason.cli.run_summary import columns

    def figures(estimate: Mapping[str, Any]) -> list[str]:
        cost = "unknown" if estimate["cost"] is None else f"${estimate['cost']:,.2f}"
        tokens = "{:,} to {:,}".format(*estimate["tokens_range"])
        dollars = "${:,.2f} to ${:,.2f}".format(*estimate["cost_range"]) if estimate["cost"] else ""
        return [*(f"{estimate[name]:,}" for name in ("problems", "calls", "tokens")), tokens, cost, dollars]

    rows = [["benchmark", "row", "problems left", "calls", "tokens", "range", "cost", "range", "from"]]
    for cell in summary["cells"]:
        solved = cell["estimate"]["measured_on"]
        basis = f"{solved:,} solved" if solved else "not measured, so not in the total"
        rows.append([cell["benchmark"], cell["row"], *figures(cell["estimate"]), basis])
    rows.append(["total", "", *figures(summary["estimate"]), ""])
    print(f"{title}. The likely cost:\n\n{columns(rows, names=2)}", file=file)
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
