"""Our own processor time for each model call, beyond that of a bare `dspy.Predict`, on a model that replies at once.

Usage: python benchmarks/overhead.py [--rounds N]
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import dspy

import metareason as mr
from metareason.programs.storage.catalog import PROGRAMS

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.scripted import Call, scripted

PROBLEM = "A baker makes 7 trays of 12 rolls and sells 59 of the rolls. How many rolls are left?"
CALLS_A_ROUND = 100
_numbers = itertools.count(12)  # No two replies are the same, so that no memo of a check flatters the result.


def sentence() -> str:
    rolls = next(_numbers)
    return f"The baker makes 7 trays of {rolls} rolls each, which is 7 * {rolls} = {7 * rolls} rolls."


def working(call: Call) -> str:
    return "\n".join([sentence(), sentence(), sentence(), "The answer is: 25"])


SCRIPTS = {
    "other": lambda call: f"<working>{working(call)}</working><answer>25</answer>",
    "planner": "Objective: the rolls left\nConcepts:\n1. Multiply, then subtract.\n2. Count by trays.\n3. Work back.",
    "sub_planner": "Sub concepts:\n1. Find the rolls made first.\n2. Find the trays sold first.",
    "generator": lambda call: f"Calculation: {sentence()}\nFinished: no",
    "evaluator": "Correct: yes",
    "reviewer": "Answer: 25",
    "selector": [f"Reason: It is next.\nMethodology: {name}" for name in ("Analysis", "Validation", "Conclusion")],
    "default": working,
}


def milliseconds_a_call(program: Callable[..., dspy.Prediction]) -> float:
    calls, seconds = 0, 0.0
    while calls < CALLS_A_ROUND:
        lm = scripted(**SCRIPTS)
        with dspy.context(lm=lm):
            start = time.process_time()
            result = program(problem=PROBLEM)
            seconds += time.process_time() - start
        if result.answer != "25":
            sys.exit(f"The scripted replies no longer fit: {result}")
        calls += len(lm.engine.calls)
    return seconds / calls * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    programs = {
        "dspy.Predict": dspy.Predict("problem -> working, answer"),
        **{name: PROGRAMS[name]() for name in ("cot", "cot-sc", "mdtoc", "com", "auto")},
        "mdtoc, math, faithful": mr.MDToC("math", faithful=True),
    }
    # The first round warms up. Programs take turns, so that a busy moment falls on all alike.
    _, *times = [{name: milliseconds_a_call(each) for name, each in programs.items()} for _ in range(rounds + 1)]
    print(f"Milliseconds a call: medians of {rounds} rounds, each of at least {CALLS_A_ROUND} calls")
    for name in programs:
        whole = statistics.median(each[name] for each in times)
        ours = statistics.median(each[name] - each["dspy.Predict"] for each in times)
        print(f"{name:22} {whole:5.2f} in all, {ours:5.2f} ours")


if __name__ == "__main__":
    main()
