"""Replay recorded programs in the sandbox, and time its calls against a fresh interpreter that imports SymPy.

Usage: python benchmarks/sandbox.py [--shared DIR] [--pairs N]
"""

import argparse
import gzip
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from metareason.runtime import run_python
from metareason.runtime.sandbox import can_run_code, confinement

# The interpreter that is timed for comparison is not confined, so it gets only programs written here.
TIMED = ("print(6 * 7)", "x = sympy.Symbol('x')\nprint(sympy.solve(x**2 - 5*x + 6, x))")


def timed_call(code: str) -> tuple[str, float]:
    """The last line that a program prints, or its error, and the seconds that the call took."""
    start = time.perf_counter()
    result = run_python(code)
    seconds = time.perf_counter() - start
    return result.error or result.stdout.strip().rpartition("\n")[2].strip(), seconds


def timed_interpreter(code: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", f"import sympy\n{code}"], check=True, capture_output=True)
    return time.perf_counter() - start


def replay(file: Path) -> list[float]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if row["replay"] == "same"]
    times, same = [], 0
    for row in rows:
        line, seconds = timed_call(row["program"])
        times.append(seconds)
        if line == row["output"].strip():
            same += 1
        else:
            print(f"  {row['problem_id']}: recorded {row['output']!r}, got {line!r}")
    print(f"{file.name}: {same} of {len(rows)} give the recorded line; median {statistics.median(times) * 1e3:.1f} ms")
    return times


def compare(label: str, ours: list[float], fresh: list[float]) -> None:
    call, interpreter = statistics.median(ours), statistics.median(fresh)
    print(
        f"{label}: {call * 1e3:.1f} ms (n={len(ours)}) against {interpreter * 1e3:.0f} ms (n={len(fresh)}),"
        f" {interpreter / call:.1f} times faster"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared", metavar="DIR")
    parser.add_argument("--pairs", type=int, default=15, metavar="N", help="timings of each kind")
    options = parser.parse_args()
    files = sorted(options.shared.glob("recorded/programs_*.jsonl.gz"))
    if not files:
        parser.error(f"no recorded/programs_*.jsonl.gz in {options.shared}")
    if options.pairs < 1:
        parser.error("--pairs must be at least 1")
    if not can_run_code():
        sys.exit(1)
    print(f"confinement: {confinement()}; first call: {timed_call('1')[1]:.2f} s")
    times = [seconds for file in files for seconds in replay(file)]
    compare("recorded programs, against the import alone", times, [timed_interpreter("") for _ in range(options.pairs)])
    for code in TIMED:
        pairs = [(timed_call(code)[1], timed_interpreter(code)) for _ in range(options.pairs)]
        compare(code.splitlines()[-1], [ours for ours, _ in pairs], [fresh for _, fresh in pairs])


if __name__ == "__main__":
    main()
