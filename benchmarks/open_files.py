"""The open files of a long run with the reply cache on, against a loopback server in the same process.

Usage: python benchmarks/open_files.py [--problems N] [--concurrency N] [--limit FILES]
"""

import argparse
import itertools
import os
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import diskcache
import dspy

import metareason as mr
from metareason.programs.storage.catalog import PROGRAMS

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.scripted import chat_server

PARTS = 5
EVERY = 10  # Requests between two counts.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--limit", type=int, default=256, help="as ulimit -n sets it")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (args.limit, args.limit))
    requests, counts = itertools.count(), []

    def reply(body: dict[str, Any]) -> str:
        if next(requests) % EVERY == 0:
            counts.append(len(os.listdir("/dev/fd")))
        return r"\boxed{42}"

    problems = [{"problem": f"What is 42 + {number} - {number}?", "answer": "42"} for number in range(args.problems)]
    with tempfile.TemporaryDirectory() as folder, chat_server(reply) as server:
        dspy.configure_cache(disk_cache_dir=f"{folder}/cache")
        dspy.configure(lm=mr.lm("m", api_base=server.url))
        result = mr.run(PROGRAMS["cot"](), problems, f"{folder}/run", concurrency=args.concurrency, progress=False)
        cached = len(diskcache.Cache(f"{folder}/cache/metareason")) - 1  # One entry describes the server.
    size = -(-len(counts) // PARTS)
    most = [max(counts[start : start + size]) for start in range(0, len(counts), size)]
    print(f"{result.correct:,} of {args.problems:,} right, and {cached:,} entries in the cache")
    print(f"The most open files in each of {len(most)} parts of the run, the server's included: {most}")


if __name__ == "__main__":
    main()
