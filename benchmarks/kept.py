"""What the benchmarks that call a model share: their problems, and a file of rows that grows as they are solved."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dspy

from metareason.evaluate.sampling import sample

Row = dict[str, Any]
FOLDER = Path(__file__).parent / "records"


def shuffled(examples: list[dspy.Example]) -> list[dspy.Example]:
    """The order in which every benchmark takes a data set's problems."""
    return sample(examples, limit=None, seed=0)


def read(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()] if path.exists() else []


def append(path: Path, rows: Iterable[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(f"{json.dumps(row)}\n" for row in rows))
