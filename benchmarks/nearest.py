"""The processor time that the nearest examples take with many training rows: to learn, to save, to load and to find.

Usage: python benchmarks/nearest.py [ROWS]   (the default is 100000)
"""

import argparse
import random
import string
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dspy

import metareason as mr
from metareason.evaluate.problems import prepare
from metareason.optimize.demonstrations import learn_labelled
from metareason.optimize.options import Options
from metareason.optimize.training import Training

SEARCHES = 100


def tickets(count: int) -> list[dspy.Example]:
    """Each has 15 of 5,000 made-up words."""
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(5000)]
    rows = ({"ticket": " ".join(draw.choices(words, k=15)), "team": draw.choice(words[:77])} for _ in range(count))
    return [dspy.Example(row).with_inputs("ticket") for row in rows]


def timed(name: str, work: Callable[[], Any]) -> Any:
    started = time.process_time()
    result = work()
    print(f"{name}: {time.process_time() - started:.2f} s", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="?", type=int, default=100_000)
    rows, program = tickets(parser.parse_args().rows), mr.Auto("ticket -> team")
    train = timed("reading the examples", lambda: prepare(rows, program))
    learned = timed("learning", lambda: learn_labelled(program, Training(train, [], Options(), print)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "program.json"
        timed("saving", lambda: mr.save(*learned.candidates.values(), path))
        examples = timed(f"loading {path.stat().st_size / 1e6:.0f} MB", lambda: mr.load(path)).predictors()[0].examples
    timed("the first search", lambda: examples.nearest({"problem": rows[0].ticket}))
    timed(f"{SEARCHES} more", lambda: [examples.nearest({"problem": row.ticket}) for row in rows[:SEARCHES]])


if __name__ == "__main__":
    main()
