"""Published samples of capable models, as pools of attempts."""

import argparse
import gzip
import json
import math
from collections import defaultdict
from pathlib import Path

from metareason.metrics import MathTask, equivalent
from metareason.optimize.pool import Row
from metareason.programs.core.attempts import Attempt, normalized

ORDERS, ATTEMPTS = 20, 16


def add_shared_option(parser: argparse.ArgumentParser) -> None:
    default = str(Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("--shared", type=_with_recorded, default=default, metavar="DIR", help="see docs/results.md")


def _with_recorded(name: str) -> Path:
    if not Path(name, "recorded").is_dir():
        raise argparse.ArgumentTypeError(f"{name} has no folder named recorded")
    return Path(name)


def read_pools(shared: Path, name: str, by_model: bool = False) -> list[list[Row]]:
    """A file's rows as one pool, or as one for each model. Answers are grouped and graded as a run's would be."""
    pools = defaultdict(list)
    with gzip.open(shared / "recorded" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            samples = zip(row["answers"], row["tokens"], strict=True)
            attempts = [Attempt("sample", answer, tokens, {"length": math.log1p(tokens)}) for answer, tokens in samples]
            attempts = normalized(attempts, MathTask())
            golds = {row["gold"], row.get("source_gold", row["gold"])}
            answers = {each.answer for each in attempts if each.answer}
            right = [answer for answer in answers if answer in golds or equivalent(row["gold"], answer)]
            pools[row["model"] if by_model else ""].append(Row(row["problem_id"], attempts, right))
    return list(pools.values())
