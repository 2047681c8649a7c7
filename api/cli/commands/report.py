"""Report on runs: accuracy with its interval, what it cost, and the paired differences between runs."""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from metareason.cli.outputs import Output, check_outputs
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    from metareason.evaluate.report.comparison import Report

PURPOSE = "compare runs, and see each problem's working"
# How our own files begin. No other is written over.
_PAGE_OPENING = re.compile(rb"(?s)\s*<!doctype html>.*<title>[^<]*metareason report")
_PLOT_OPENING = re.compile(rb"\s*<svg [^>]*>\s*<title>Accuracy against")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="runs, or folders of runs; each is set against those before",
    )
    add("--html", type=Path, metavar="FILE", help="write a page with every problem's working; it needs no network")
    add("--svg", type=Path, metavar="FILE", help="write the plot of accuracy against tokens")
    add("--against", choices=["tokens", "dollars"], default="tokens", help="that plot's axis (default: tokens)")
    add("--shared", action="store_true", help="count only the problems that every run has finished")
    add("--json", action="store_true", help="print one JSON object instead of the tables")


def execute(args: argparse.Namespace) -> None:
    from metareason.evaluate.reading import read_run
    from metareason.evaluate.report.cautions import cautions_of
    from metareason.evaluate.report.comparison import compare
    from metareason.evaluate.report.page import page
    from metareason.evaluate.report.plot import plot

    _check_outputs(args)
    folders = {os.path.realpath(folder): folder for given in args.folders for folder in _runs_in(given)}
    report = compare([read_run(folder) for folder in folders.values()], args.shared)
    if args.svg:
        if not (picture := plot(report, args.against)):
            price = ", and a known price" if args.against == "dollars" else ""
            raise InputError(f"There is nothing to plot: no run has a scored problem without an error{price}.")
        _write(args.svg, [picture, "\n"])
    if args.html:
        _write(args.html, page(report))
    if args.json:
        print(json.dumps({**report.to_json(), "cautions": cautions_of(report)}))
    else:
        _print_tables(report)


def _runs_in(given: Path) -> list[Path]:
    """A run's folder, or the runs in a folder such as `sweep` writes."""
    from metareason.evaluate.records import HEADER_FILE
    from metareason.evaluate.report.figures import natural_order

    folder = given.expanduser()
    inside = [] if os.path.isfile(folder / HEADER_FILE) else [file.parent for file in folder.glob(f"*/{HEADER_FILE}")]
    return sorted(inside, key=lambda run: natural_order(run.name)) or [folder]


def _check_outputs(args: argparse.Namespace) -> None:
    from metareason.evaluate.records import HEADER_FILE, RECORDS_FILE

    page = Output(args.html, "a report", lambda path: _opens_with(path, _PAGE_OPENING))
    plot = Output(args.svg, "a report's plot", lambda path: _opens_with(path, _PLOT_OPENING))
    check_outputs({"--html": page, "--svg": plot})
    for path in filter(None, (args.html, args.svg)):
        if path.name in (HEADER_FILE, RECORDS_FILE):
            raise InputError(f"{path} has the name of a run's own file. Name the file to write, such as report.html.")


def _opens_with(path: Path, opening: re.Pattern[bytes]) -> bool:
    with path.open("rb") as file:
        return bool(opening.match(file.read(2000)))


def _write(path: Path, pieces: Iterable[str]) -> None:
    """Replace the file only once all of it is written."""
    from metareason.runtime.files import whole_file

    target = path.expanduser().resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(target, "utf-8") as file:
            file.writelines(pieces)
    except OSError as error:
        raise OSError(f"{path} cannot be written: {error.strerror}.") from None
    print(f"Wrote {path}.", file=sys.stderr)


def _print_tables(report: "Report") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from metareason.cli.display import plain
    from metareason.evaluate.report.cautions import cautions_of
    from metareason.evaluate.report.tables import tables_of

    # In a file or a pipe, a row stays on one line.
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 1000)

    def text(words: str, style: str = "") -> Text:
        return Text(plain(words).encode(console.encoding, "replace").decode(console.encoding), style)

    for table in tables_of(report):
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for place, column in enumerate(table.columns):
            grid.add_column(text(column), justify="left" if place < table.names else "right", overflow="fold")
        for row in table.rows:
            grid.add_row(*map(text, row.cells))
        console.print(text(table.title, "bold"), grid, *([text(table.note, "dim")] if table.note else []))
        console.print()
    for caution in cautions_of(report):
        console.print(text(caution, "yellow"))
