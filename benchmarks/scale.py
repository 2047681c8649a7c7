"""Measure a run's time per problem and its memory as the number of problems grows, with a model that replies at once.

Usage: python benchmarks/scale.py [--no-cache] [N ...]   (Linux; the default is 1000 10000)
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import dspy
from dspy import lm15

import metareason as mr
from metareason.metrics import MathTask
from metareason.programs.baselines import CoT

# About as long as a GSM8K problem and its solution.
STORY = "A shop packs its pencils in boxes, and every box holds the same number of them. " * 3
WORKING = "Each box holds the same number, so we multiply the boxes by the pencils in one box. " * 5


class Instant:
    """An engine that keeps nothing."""

    def complete(self, request: lm15.Request) -> lm15.Response:
        boxes = int(re.findall(r"(\d+) boxes of 7", request.messages[-1].text)[-1])
        reply = lm15.Message.assistant(rf"{WORKING}{boxes} * 7 = {boxes * 7}. So \boxed{{{boxes * 7}}}")
        return lm15.Response(None, request.model, reply, "stop", lm15.Usage(input_tokens=80, output_tokens=100))


def problems(first: int, n: int) -> list[dspy.Example]:
    return [
        dspy.Example(id=str(i), problem=f"{STORY}How many are {i} boxes of 7?", answer=str(7 * i), task=MathTask())
        for i in range(first, first + n)
    ]


def megabytes(field: str) -> float:
    """This process's resident memory: `VmRSS` now, or `VmHWM` at its peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def measure(n: int, cache: bool) -> None:
    lm = dspy.LM("instant/model", engine=Instant(), cache=cache)
    with tempfile.TemporaryDirectory() as scratch, dspy.context(lm=lm):
        dspy.configure_cache(disk_cache_dir=f"{scratch}/cache")
        mr.run(CoT(), problems(n, 50), out=f"{scratch}/warm-up")
        empty = megabytes("VmRSS")
        examples = problems(0, n)
        loaded, seconds = megabytes("VmRSS"), []
        for _ in ("run", "resume"):
            start = time.perf_counter()
            result = mr.run(CoT(), examples, out=f"{scratch}/run")
            seconds.append(time.perf_counter() - start)
        on_disk = Path(scratch, "run", "records.jsonl").stat().st_size / 1e6
    print(
        f"{n:,} problems, {result.correct:,} right: {seconds[0] / n * 1000:.2f} ms each, "
        f"reopened in {seconds[1]:.2f} s; "
        f"the problems take {loaded - empty:.1f} MB, the run {megabytes('VmHWM') - loaded:.1f} MB more at its peak, "
        f"and the records {on_disk:.1f} MB on disk"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 10_000], metavar="N")
    parser.add_argument("--no-cache", action="store_true")
    args = parser.parse_args()
    for n in args.sizes:  # A fresh process each, so that one's peak does not hide the next.
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(n, not args.no_cache))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(process.exitcode)


if __name__ == "__main__":
    main()
