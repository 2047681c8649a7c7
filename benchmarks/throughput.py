"""Compare a run's throughput with the ideal, against a loopback server that takes a fixed time for every reply.

Usage: python benchmarks/throughput.py [--requests N] [--concurrency N] [--latency SECONDS]
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import dspy

import metareason as mr
from metareason.programs.baselines import CoT, SelfConsistency

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.scripted import chat_server


def serve(latency: float, pipe: Connection) -> None:
    """In a process of its own, so that the server takes no turns from the run. Reports its counts when asked."""
    with chat_server(r"There are 6 * 7 = 42 in all. So \boxed{42}", latency) as server:
        pipe.send(server.url)
        while pipe.recv():
            pipe.send((len(server.requests), server.most_in_flight))
            server.requests, server.most_in_flight = [], 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=960)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--latency", type=float, default=0.5)
    args = parser.parse_args()
    pipe, other_end = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(args.latency, other_end), daemon=True).start()
    dspy.configure(lm=mr.lm("scripted", api_base=pipe.recv()))

    with tempfile.TemporaryDirectory() as scratch:
        dspy.configure_cache(disk_cache_dir=f"{scratch}/cache")
        # The first call imports the HTTP client, which is no part of the rate.
        for name, program, n in [
            ("warm-up", CoT(), 1),
            ("cot", CoT(), args.requests),
            ("cot-sc", SelfConsistency(samples=5), args.requests // 5),
        ]:
            examples = [{"problem": f"{name} {i}: how many are 6 rows of 7?", "answer": "42"} for i in range(n)]
            start = time.perf_counter()
            result = mr.run(program, examples, out=f"{scratch}/{name}", concurrency=args.concurrency)
            seconds = time.perf_counter() - start
            pipe.send(True)
            requests, most = pipe.recv()
            if name != "warm-up":
                ideal = requests * args.latency / args.concurrency
                print(
                    f"{name}: {result.correct} of {n} right, {requests} requests, at most {most} in flight, "
                    f"{seconds:.1f} s, {ideal / seconds:.1%} of the ideal throughput"
                )


if __name__ == "__main__":
    main()
