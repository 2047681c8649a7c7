"""One problem at the paper's `math` preset against a loopback server of fixed latency, beside its longest chain.

Usage: python benchmarks/latency.py [--latency SECONDS]
"""

import argparse
import itertools
import random
import sys
import time
from pathlib import Path
from typing import Any

import metareason as mr
from metareason.programs.core.role import roles
from metareason.programs.core.steps import Step

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.scripted import chat_server

PROBLEM = "What is six times seven?"


def longest_chain(step: Step) -> int:
    """The most calls, one after another, that made this step and a path below it."""
    if step.kind == "calculation":  # A generator and an evaluator for each try; the fixer is not checked.
        own = 2 * len(step.rejected) + (1 if step.verdict == "fixer" else 2)
    else:
        own = 0 if step.kind == "concept" else 1  # Concepts come with their objective.
    return own + max(map(longest_chain, step.children), default=0)


def measure(latency: float, rejected: float) -> str:
    numbers, chance = itertools.count(), random.Random(0)

    def reply(body: dict[str, Any]) -> str:
        number = next(numbers)
        calculation = f"Calculation: {number} + 1 = {number + 1}"
        return {
            "planner": "Objective: the product\nConcepts:\n1. Multiply.\n2. Add.\n3. Count.",
            "sub_planner": "Sub concepts:\n1. In one step.\n2. In several.",
            "generator": f"{calculation}\nFinished: no",
            "evaluator": "Correct: no\nReason: It is no use." if chance.random() < rejected else "Correct: yes",
            "fixer": calculation,
            "solver": "The answer is: 42",
            "reviewer": "Answer: 42",
        }[body["model"]]

    with chat_server(reply, latency) as server:
        # The server tells roles apart by the name of their model.
        models = {role.name: mr.lm(role.name, api_base=server.url, cache=False) for role in roles(mr.MDToC())}
        program = mr.MDToC("math", faithful=True, models=models)
        start = time.perf_counter()
        result = program(problem=PROBLEM)
        seconds = time.perf_counter() - start
    chain = longest_chain(result.steps[0]) + result.usage.roles["reviewer"].calls
    return (
        f"{rejected:.0%} rejected: {len(server.requests)} calls, {server.most_in_flight} at once, in {seconds:.2f} s;"
        f" the longest chain has {chain} calls, or {chain * latency:.2f} s; ratio {seconds / (chain * latency):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--latency", type=float, default=0.3, help="the seconds that each reply takes")
    latency = parser.parse_args().latency
    measure(0.001, 0)  # DSPy loads its client at the first call.
    for rejected in (0, 0.2):
        print(measure(latency, rejected))


if __name__ == "__main__":
    main()
