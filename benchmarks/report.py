"""How long the page takes to write, to open and to answer, for a run with a concept tree on every problem.

Usage: python benchmarks/report.py [PROBLEMS]. It needs Chromium on the path.
"""

import contextlib
import io
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import sync_playwright

from metareason import cli
from metareason.evaluate.records import HEADER_FILE, RECORDS_FILE, Header, Record
from metareason.programs.core.steps import Step


def tree(number: int) -> Step:
    """An objective and three concepts of ten calculations, each with a formula that no other has."""
    concepts = []
    for concept in range(3):
        tip = Step(kind="solution", text="That is all of it.", answer="1")
        for depth in range(10):
            text = rf"Dividing both sides gives $x_{concept} = \frac{{{number} + y^2}}{{{depth + 1}}}$, as needed."
            tip = Step(kind="calculation", text=text, verdict="code", children=[tip])
        concepts.append(Step(kind="concept", text="Solve for the unknown.", children=[tip]))
    return Step(kind="objective", text="Find the value.", children=concepts)


def seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def main(n: int, folder: Path) -> None:
    (folder / HEADER_FILE).write_text(Header(program="mdtoc", n=n, fingerprint="").model_dump_json())
    with (folder / RECORDS_FILE).open("w") as records:
        for i in range(n):
            record = Record(index=i, id=str(i), problem=f"Solve $x^2 = {i}$.", outcome="right", steps=[tree(i)])
            records.write(record.model_dump_json() + "\n")
    file = folder / "report.html"
    with contextlib.redirect_stdout(io.StringIO()):
        writing = seconds(cli.run, ["report", str(folder), "--html", str(file)])
    print(f"{n:,} problems: {file.stat().st_size / 1e6:.1f} MB, written in {writing:.1f} s")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def search(number: int) -> None:
            page.fill("[name=text]", str(number))
            page.locator("#list").bounding_box()

        def show(number: int) -> None:
            page.evaluate(f"location.hash = 'problem-{number}'")
            page.get_by_text(f"Problem {number} ·").wait_for()

        print(f"opened in {seconds(page.goto, file.as_uri()):.2f} s")
        for action in (search, show):
            median = statistics.median(seconds(action, number) for number in range(1, 10))
            print(f"{action.__name__}: {median * 1000:.0f} ms (median of 9)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1000, Path(scratch))
